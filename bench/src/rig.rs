//! A daemon of the benchmark's own, in private mount and network namespaces.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use tempfile::TempDir;
use yarn_sysfs_client::{AppId, Client};

pub const HADOOP_TOOL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../hadoop/cluster");

/// Call it before starting a thread.
pub fn enter_private_namespaces() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).context("the benchmark needs root")?;
    mount(
        None::<&str>,
        "/",
        None::<&str>,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        None::<&str>,
    )?;
    ensure!(
        Command::new("ip")
            .args(["link", "set", "lo", "up"])
            .status()?
            .success(),
        "cannot bring up loopback"
    );
    Ok(())
}

/// On a real disk, as a daemon's state is, and open to every user.
pub fn scratch() -> Result<TempDir> {
    let dir = tempfile::Builder::new().prefix("ys-").tempdir_in("/var/tmp")?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755))?;
    Ok(dir)
}

pub fn wait_until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(60) {
        match probe() {
            Some(found) => return Ok(found),
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    bail!("gave up waiting for {what}")
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// A process that gets SIGTERM when this is dropped.
pub struct Process(pub Child);

impl Process {
    /// It stays a zombie until this is dropped, so its id cannot pass to another.
    pub fn kill_and_wait(&self) -> Result<()> {
        signal(self.0.id(), Signal::SIGKILL)?;
        let id = Id::Pid(Pid::from_raw(self.0.id() as i32));
        waitid(id, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::SIGTERM)
            .and_then(|()| signal(self.0.id(), Signal::SIGCONT))
            .ok();
        self.0.wait().ok();
    }
}

pub fn signal(pid: u32, sent: Signal) -> Result<()> {
    Ok(kill(Pid::from_raw(pid as i32), sent)?)
}

/// A mount that lasts until this is dropped.
pub struct Mount(TempDir);

impl Mount {
    pub fn tmpfs() -> Result<Self> {
        let dir = scratch()?;
        mount(
            Some("tmpfs"),
            dir.path(),
            Some("tmpfs"),
            MsFlags::empty(),
            None::<&str>,
        )?;
        Ok(Self(dir))
    }

    /// As a container has its view.
    pub fn bind(source: &Path) -> Result<Self> {
        let dir = scratch()?;
        mount(
            Some(source),
            dir.path(),
            None::<&str>,
            MsFlags::MS_BIND,
            None::<&str>,
        )?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        umount2(self.path(), MntFlags::MNT_DETACH).ok();
    }
}

pub struct Daemon {
    // Dropped before the directory that it runs in.
    _process: Process,
    pub binary: PathBuf,
    pub dir: PathBuf,
    pub client: Client,
    pub scratch: TempDir,
}

impl Daemon {
    /// `config` is TOML text. With a copy of the binary of its own, its PSS shares nothing with other daemons.
    pub fn start(binary: &Path, config: &str) -> Result<Self> {
        let scratch = scratch()?;
        let copy = scratch.path().join("yarn-sysfs");
        fs::copy(binary, &copy).with_context(|| format!("cannot copy {}", binary.display()))?;
        Self::start_in(scratch, &copy, config)
    }

    pub fn start_in(scratch: TempDir, binary: &Path, config: &str) -> Result<Self> {
        fs::write(scratch.path().join("config.toml"), config)?;
        let (dir, process) = (scratch.path().join("d"), Self::spawn(scratch.path(), binary)?);
        Ok(Self {
            _process: process,
            binary: binary.into(),
            client: Client::new(&dir),
            dir,
            scratch,
        })
    }

    /// Returns once it answers.
    fn spawn(scratch: &Path, binary: &Path) -> Result<Process> {
        let [dir, config, log] = ["d", "config.toml", "log"].map(|name| scratch.join(name));
        let mut command = Command::new(binary);
        command
            .arg("daemon")
            .arg("--dir")
            .arg(&dir)
            .arg("--config")
            .arg(config)
            .stderr(File::create(&log)?);
        let (process, client) = (Process(command.spawn()?), Client::new(&dir));
        wait_until("the daemon", || client.handshake().ok())
            .with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
        Ok(process)
    }

    /// Of all its processes.
    pub fn cpu_time(&self) -> Result<Duration> {
        self.pids()?.into_iter().map(cpu_time).sum()
    }

    pub fn view_path(&self, app: &AppId) -> PathBuf {
        self.dir.join(format!("fs/apps/{app}/sysfs"))
    }

    /// Adds the application if need be.
    pub fn view(&self, app: &AppId) -> Result<Mount> {
        Mount::bind(Path::new(&self.client.add_app(app, None)?.path))
    }

    pub fn pids(&self) -> Result<Vec<u32>> {
        Ok(self
            .client
            .status()?
            .processes
            .iter()
            .map(|process| process.pid)
            .collect())
    }

    pub fn pid(&self, role: &str) -> Result<u32> {
        let processes = self.client.status()?.processes;
        Ok(processes
            .iter()
            .find(|process| process.role == role)
            .context("no such process")?
            .pid)
    }

    /// In bytes: the PSS of every process, and the shared memory of the tree, which no process maps.
    pub fn memory(&self) -> Result<u64> {
        self.tree_memory_and(pss)
    }

    /// What the kernel cannot drop: anonymous memory and the tree. The rest of PSS is pages of files.
    pub fn unreclaimable_memory(&self) -> Result<u64> {
        self.tree_memory_and(|pid| Ok(proc_figure(pid, "smaps_rollup", "Pss_Anon:")? << 10))
    }

    fn tree_memory_and(&self, of_process: impl Fn(u32) -> Result<u64>) -> Result<u64> {
        let mut total = self.pids()?.into_iter().map(of_process).sum::<Result<u64>>()?;
        for descriptor in fs::read_dir(format!("/proc/{}/fd", self.pid("supervisor")?))? {
            let path = descriptor?.path();
            if fs::read_link(&path)?.to_string_lossy().starts_with("/memfd:") {
                total += fs::metadata(path)?.blocks() * 512;
            }
        }
        Ok(total)
    }
}

/// The first number on the line of a file in /proc that starts with `label`.
fn proc_figure(pid: u32, file: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let figure = text
        .lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    figure.with_context(|| format!("/proc/{pid}/{file} has no {label}"))
}

/// In bytes.
pub fn pss(pid: u32) -> Result<u64> {
    Ok(proc_figure(pid, "smaps_rollup", "Pss:")? << 10)
}

pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(Pid::from_raw(pid as i32))?
        .now()?
        .into())
}
