//! The installed package: its files, its group and its units.

use std::fs::{File, TryLockError};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use yarn_sysfs_agent::config::{Config, Flags, PACKAGE_CONFIG, Sources};

pub const ETC: &str = "/etc/yarn-sysfs";
pub const JAR: &str = "/usr/share/yarn-sysfs/yarn-sysfs-hadoop.jar";
pub const JAR_NAME: &str = "yarn-sysfs-hadoop.jar";
pub const KEY_FILE: &str = "/etc/yarn-sysfs/token";
pub const DROP_IN: &str = "/etc/systemd/system/yarn-sysfs.service.d/hadoop-setup.conf";
pub const UNIT: &str = "yarn-sysfs.service";
const CONTAINERS_UNIT: &str = "yarn-sysfs-containers.service";

/// Fails unless the command can run here. The result is a lock, which keeps a second command out until it is dropped.
pub fn lock() -> Result<File> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "run hadoop-setup as root; only --print works without"
    );
    for file in [PACKAGE_CONFIG, JAR] {
        File::open(file).with_context(|| format!("hadoop-setup needs the installed package: {file}"))?;
    }
    ensure!(
        std::path::Path::new("/run/systemd/system").is_dir(),
        "hadoop-setup needs systemd; without it, see docs/hadoop.md, and --print for the keys"
    );
    let dir = File::open(ETC)?;
    match dir.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another hadoop-setup is running"),
        locked => locked.with_context(|| format!("cannot lock {ETC}"))?,
    }
    Ok(dir)
}

pub fn sources() -> Result<Sources> {
    let flags = Flags {
        config: Some(PACKAGE_CONFIG.into()),
        ..Flags::default()
    };
    Sources::read(None, flags)
}

pub fn config() -> Result<Config> {
    sources()?.config()
}

/// Returns what the program printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned())).join(" ");
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(
        output.status.success(),
        "`{line}` failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub fn systemctl(arguments: &[&str]) -> Result<String> {
    output_of(Command::new("systemctl").args(arguments))
}

pub fn unit_property(name: &str) -> Result<String> {
    systemctl(&["show", "--property", name, "--value", UNIT])
}

/// Unlike a restart, this ends the services and unmounts the tree.
pub fn stop_daemon() -> Result<()> {
    systemctl(&["stop", UNIT, CONTAINERS_UNIT]).map(drop)
}

/// Unlike `usermod`, `gpasswd` also takes a user of a directory server. `action` is `--add` or `--delete`.
pub fn change_group(action: &str, user: &str, group: &str) -> Result<()> {
    output_of(Command::new("gpasswd").args([action, user, group])).map(drop)
}
