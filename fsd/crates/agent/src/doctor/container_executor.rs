//! Checks what the plug-in for LinuxContainerExecutor needs: Hadoop's setuid program, and leave to start it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{Group, geteuid};
use rustix::fs::{StatVfsMountFlags, statvfs};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::{POLICY_FILE, installed_launcher};
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::plugin::{CLASS_KEY, DIR_KEY, LAUNCHER_KEY, PLUGIN, SINGLE_USER_PLUGIN};

use super::Topic;

const LAUNCHER: Topic = Topic("launcher");

const GROUP_KEY: &str = "yarn.nodemanager.linux-container-executor.group";

/// Gives `None` where the NodeManager has no use for `container-executor`.
pub(super) fn check(hadoop_conf: Option<&Path>, dirs: &Dirs, in_daemon: bool) -> Option<Check> {
    // Site files that cannot be read are the YARN check's to report.
    let conf = HadoopConf::load_dir(hadoop_conf?).ok()?;
    let has_kerberos = conf.rpc_uses_kerberos();
    let use_plugin = format!("set {CLASS_KEY} to {PLUGIN}");
    match conf.get_trimmed(CLASS_KEY)?.as_str() {
        PLUGIN => Some(inspect(&conf, dirs, in_daemon).unwrap_or_else(|fault| fault)),
        SINGLE_USER_PLUGIN if has_kerberos => Some(LAUNCHER.warning(
            "every job runs as the NodeManager's user, despite Kerberos",
            use_plugin,
        )),
        SINGLE_USER_PLUGIN => check_dir(&conf, dirs).err(),
        class if class.ends_with("LinuxContainerExecutor") => Some(LAUNCHER.skipped(format!(
            "containers have no /hadoop/yarn/sysfs; to give them one, {use_plugin}"
        ))),
        _ => None,
    }
}

fn inspect(conf: &HadoopConf, dirs: &Dirs, in_daemon: bool) -> Result<Check, Check> {
    check_dir(conf, dirs)?;
    if in_daemon {
        check_user(conf)?;
    }
    // Hadoop's default path depends on the NodeManager's environment, which cannot be seen from here.
    let configured = conf
        .get_trimmed(LAUNCHER_KEY)
        .map(|path| check_program(path.as_ref(), conf))
        .transpose()?;
    let program = check_policy(configured.as_deref())?;
    check_program(&program, conf)?;
    check_setup(&program)?;
    let assumed = match configured {
        Some(_) => String::new(),
        None => format!("; {LAUNCHER_KEY} is unset, so the NodeManager may use another"),
    };
    Ok(LAUNCHER.ok(format!(
        "{} accepts its set-up, and the policy names it{assumed}",
        program.display()
    )))
}

fn check_dir(conf: &HadoopConf, dirs: &Dirs) -> Result<(), Check> {
    let theirs = Dirs::new(conf.get_trimmed(DIR_KEY).as_deref().map(Path::new)).runtime;
    let resolved = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    if resolved(&theirs) == resolved(&dirs.runtime) {
        return Ok(());
    }
    Err(LAUNCHER.failed(
        format!("the NodeManager looks for the daemon in {}", theirs.display()),
        format!("set {DIR_KEY} to {}", dirs.runtime.display()),
    ))
}

/// Only root and the daemon's own user may start YARN's containers.
fn check_user(conf: &HadoopConf) -> Result<(), Check> {
    // A NodeManager that has never started has no such directory to be known by.
    let local_dirs = conf.get_list("yarn.nodemanager.local-dirs");
    let owner = local_dirs
        .iter()
        .find_map(|dir| {
            Path::new(dir.trim_start_matches("file://"))
                .join("nmPrivate")
                .metadata()
                .ok()
        })
        .map(|status| status.uid());
    match owner {
        Some(uid) if uid != 0 && uid != geteuid().as_raw() => Err(LAUNCHER.failed(
            format!(
                "the NodeManager runs as uid {uid}, and the daemon as uid {}",
                geteuid()
            ),
            "run the daemon as the NodeManager's user",
        )),
        _ => Ok(()),
    }
}

/// Returns the program's path with no links.
fn check_program(path: &Path, conf: &HadoopConf) -> Result<PathBuf, Check> {
    let unreadable = |error: std::io::Error| {
        let fix = format!("install Hadoop's container-executor there, or correct {LAUNCHER_KEY}");
        LAUNCHER.failed(format!("{}: {error}", path.display()), fix)
    };
    let program = path.canonicalize().map_err(unreadable)?;
    let status = program.metadata().map_err(unreadable)?;
    let name = program.display();

    let group = conf.get_trimmed(GROUP_KEY);
    let gid = group.as_deref().map(find_group).transpose()?;
    // Setuid, and closed to everybody outside its group: container-executor insists on both.
    let has_mode = status.mode() & 0o4023 == 0o4000;
    if status.uid() != 0 || !has_mode || gid.is_some_and(|gid| gid != status.gid()) {
        let (uid, gid, mode) = (status.uid(), status.gid(), status.mode() & 0o7777);
        let group = group.as_deref().unwrap_or("hadoop");
        return Err(LAUNCHER.failed(
            format!("{name} has owner {uid}, group {gid} and mode {mode:04o}"),
            format!("run `sudo chown root:{group} {name} && sudo chmod 6050 {name}`"),
        ));
    }
    let filesystem = statvfs(&program).map_err(|errno| unreadable(errno.into()))?;
    if filesystem.f_flag.contains(StatVfsMountFlags::NOSUID) {
        return Err(LAUNCHER.failed(
            format!("{name} is on a filesystem that is mounted nosuid"),
            format!("move it to another, and correct {LAUNCHER_KEY}"),
        ));
    }
    Ok(program)
}

fn find_group(name: &str) -> Result<u32, Check> {
    let finding = match Group::from_name(name) {
        Ok(Some(group)) => return Ok(group.gid.as_raw()),
        Ok(None) => format!("there is no group {name:?}"),
        Err(errno) => format!("cannot look up the group {name:?}: {errno}"),
    };
    Err(LAUNCHER.failed(
        finding,
        format!("set {GROUP_KEY} to a group of the NodeManager's user"),
    ))
}

/// Returns the policy's launcher, which only root can change.
fn check_policy(configured: Option<&Path>) -> Result<PathBuf, Check> {
    let wanted = configured.unwrap_or(Path::new("/path/to/container-executor"));
    let name_it = format!("set launcher = {wanted:?} in {POLICY_FILE}");
    let no_view = "so no container that asks for a view can start";
    match installed_launcher() {
        Ok(Some(launcher)) if configured.is_none_or(|program| program == launcher) => Ok(launcher),
        Ok(Some(other)) => Err(LAUNCHER.failed(
            format!("the policy's launcher is {}, {no_view}", other.display()),
            name_it,
        )),
        Ok(None) => Err(LAUNCHER.failed(format!("the policy names no launcher, {no_view}"), name_it)),
        Err(error) => Err(LAUNCHER.failed(error, format!("correct that, and {name_it}"))),
    }
}

/// Lets the program judge its own `container-executor.cfg`, as the NodeManager does when it starts.
fn check_setup(program: &Path) -> Result<(), Check> {
    let name = program.display();
    let output = Command::new(program)
        .arg("--checksetup")
        .env_clear()
        .output()
        .map_err(|error| {
            let fix = "run the daemon as the NodeManager's user, with that user's groups";
            LAUNCHER.failed(format!("cannot run {name}: {error}"), fix)
        })?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim()
        .replace('\n', " ");
    Err(LAUNCHER.failed(
        format!("{name} --checksetup failed ({}): {said}", output.status),
        "correct container-executor.cfg; only root may be able to change it and the directories above it",
    ))
}
