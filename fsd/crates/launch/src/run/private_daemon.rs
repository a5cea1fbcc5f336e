//! The daemon that `run` starts when the node has none.
//!
//! It lives on a tmpfs in `run`'s own mount namespace. A helper process starts it and takes it down
//! when `run` has gone, so nothing is left even if `run` is killed.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getegid, geteuid, setsid};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use tempfile::TempDir;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::ClientError;
use yarn_sysfs_client::wire::containers::{ContainerList, ContainerState};
use yarn_sysfs_executor::{enter_mount_namespace, enter_user_namespace};

use super::sys;

const READY: &str = "ready";
const LOG: &str = "daemon.log";

pub struct PrivateDaemon {
    pub dirs: Dirs,
    /// The caller's user and group, if `run` has become root of a user namespace.
    pub outer_ids: Option<(u32, u32)>,
    helper: Pid,
    /// The helper waits for this to close.
    lease: Option<PipeWriter>,
}

impl PrivateDaemon {
    pub fn start(as_another_user: bool) -> Result<Self> {
        Self::try_start(as_another_user).context("no daemon is running, and a private one cannot start")
    }

    fn try_start(as_another_user: bool) -> Result<Self> {
        let outer_ids = (!geteuid().is_root()).then(|| (geteuid().as_raw(), getegid().as_raw()));
        File::options().read(true).write(true).open("/dev/fuse").context(
            "load the fuse module and open /dev/fuse to this user (chmod 666 /dev/fuse), or run as root: /dev/fuse",
        )?;
        // Asked first: in a chroot, the answer is wrong once this process has another mount namespace.
        let program = std::env::current_exe()?;
        if outer_ids.is_some() {
            ensure!(
                !as_another_user,
                "--user needs root, or a daemon with yarn-sysfs-executor"
            );
            enter_user_namespace(0, 0)?;
        }
        enter_mount_namespace()?;
        let dir = temporary_dir()?;
        let dirs = Dirs::new(Some(&dir.path().canonicalize()?));
        let ((released, lease), (report, reporter)) = (io::pipe()?, io::pipe()?);
        let Some(helper) = sys::fork()? else {
            drop((lease, report));
            keep(&program, &dirs, released, reporter);
            unmount(&dirs.runtime, UnmountFlags::DETACH).ok();
            drop(dir);
            std::process::exit(0);
        };
        drop((released, reporter, dir.keep()));
        let daemon = Self {
            dirs,
            outer_ids,
            helper,
            lease: Some(lease),
        };
        let said = io::read_to_string(report)?;
        ensure!(said == READY, "{said}");
        Ok(daemon)
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        self.lease = None;
        waitpid(self.helper, None).ok();
    }
}

/// On a host whose root is read-only, `/tmp` may be too.
fn temporary_dir() -> Result<TempDir> {
    let make_in = |parent: &Path| tempfile::Builder::new().prefix("yarn-sysfs-").tempdir_in(parent);
    let usual = std::env::temp_dir();
    make_in(&usual)
        .or_else(|error| {
            ["/run", "/dev/shm"]
                .iter()
                .find_map(|parent| make_in(parent.as_ref()).ok())
                .ok_or(error)
        })
        .with_context(|| {
            format!(
                "set TMPDIR to a writable directory: cannot make one in {}",
                usual.display()
            )
        })
}

fn keep(program: &Path, dirs: &Dirs, mut released: PipeReader, mut reporter: PipeWriter) {
    use std::io::Write;
    let mut daemon = match spawn(program, dirs) {
        Ok(daemon) => daemon,
        Err(error) => return drop(write!(reporter, "{error:#}")),
    };
    reporter.write_all(READY.as_bytes()).ok();
    drop(reporter);
    io::copy(&mut released, &mut io::sink()).ok();

    // The cgroups would outlive the daemon, so every container has to end first.
    let client = dirs.client();
    let containers = client
        .get::<ContainerList>("/v1/containers")
        .unwrap_or_default()
        .containers;
    for container in containers
        .iter()
        .filter(|container| container.state == ContainerState::Running)
    {
        client.stop_container(&container.id, Some(0)).ok();
    }
    kill(Pid::from_raw(daemon.id() as i32), Signal::SIGTERM).ok();
    daemon.wait().ok();
}

/// Returns once the daemon answers.
fn spawn(program: &Path, dirs: &Dirs) -> Result<std::process::Child> {
    // Out of reach of Ctrl-C, and holding none of the caller's pipes.
    setsid()?;
    super::child::silence()?;
    mount(
        "yarn-sysfs",
        &dirs.runtime,
        "tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        c"mode=755",
    )
    .context("cannot mount a tmpfs")?;
    let log = dirs.runtime.join(LOG);
    let mut command = Command::new(program);
    // With no environment, none of the node daemon's settings apply.
    command
        .arg0("yarn-sysfs")
        .arg("daemon")
        .arg("--dir")
        .arg(&dirs.runtime)
        .env_clear()
        .current_dir("/");
    let mut daemon = command.stdin(Stdio::null()).stderr(File::create(&log)?).spawn()?;
    let client = dirs.client();
    loop {
        let answer = client.handshake();
        if daemon.try_wait()?.is_some() {
            bail!(
                "{}",
                fs::read_to_string(&log)?
                    .trim()
                    .trim_start_matches("yarn-sysfs: ")
            );
        }
        match answer {
            Ok(_) => return Ok(daemon),
            Err(ClientError::NotRunning { .. }) => std::thread::sleep(Duration::from_millis(2)),
            Err(error) => {
                kill(Pid::from_raw(daemon.id() as i32), Signal::SIGTERM).ok();
                daemon.wait()?;
                bail!("{error}: {}", fs::read_to_string(&log)?.trim());
            }
        }
    }
}
