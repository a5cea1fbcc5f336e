//! Gives a container the static `yarn-sysfs` and its socket. Both go in `/dev`, so that no image is written to.

use std::path::PathBuf;

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::DIR_VARIABLE;

use super::spec::Spec;

const BIN: &str = "/dev/yarn-sysfs/bin";
const SOCKET_DIR: &str = "/dev/yarn-sysfs/run";
const STATIC_NAME: &str = "yarn-sysfs-static";
/// What an engine gives a container that sets no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) fn add(spec: &mut Spec, dirs: &Dirs) -> Result<()> {
    // With `-v /dev:/dev`, the mount points would be made on the host.
    if spec.mount_at("/dev").is_none_or(|dev| dev["type"] != "tmpfs") {
        return Ok(());
    }
    let has_daemons_socket = spec.variable(DIR_VARIABLE).is_some_and(|dir| dir != SOCKET_DIR)
        || ["/run", "/run/yarn-sysfs", "/run/yarn-sysfs/api.sock"]
            .into_iter()
            .any(|path| spec.mount_at(path).is_some_and(|mount| mount["type"] != "tmpfs"));
    // A daemon whose directory is full serves without that socket.
    if !has_daemons_socket && dirs.inside().is_dir() {
        spec.bind(&dirs.inside(), SOCKET_DIR, &["noexec"])?;
        spec.set_variable(DIR_VARIABLE, SOCKET_DIR)?;
    }
    if let Some(program) = static_program() {
        spec.bind(&program, &format!("{BIN}/yarn-sysfs"), &[])?;
        extend_path(spec, &["process", "env"])?;
    }
    Ok(())
}

/// For the process file of an exec in `container`.
pub(super) fn add_to_exec(process: &mut Spec, container: &Spec) -> Result<()> {
    if container.mount_at(SOCKET_DIR).is_some() && process.variable_in(&["env"], DIR_VARIABLE).is_none() {
        process.set_variable_in(&["env"], DIR_VARIABLE, SOCKET_DIR)?;
    }
    if container.mount_at(&format!("{BIN}/yarn-sysfs")).is_some() {
        extend_path(process, &["env"])?;
    }
    Ok(())
}

/// It goes last, so that an image's own copy wins.
fn extend_path(spec: &mut Spec, env: &[&str]) -> Result<()> {
    let path = spec.variable_in(env, "PATH").unwrap_or(DEFAULT_PATH);
    if path.split(':').any(|dir| dir == BIN) {
        return Ok(());
    }
    spec.set_variable_in(env, "PATH", &format!("{path}:{BIN}"))
}

/// Beside this program, or where the package puts it.
fn static_program() -> Option<PathBuf> {
    let own = std::env::current_exe().ok()?;
    let packaged = own.parent()?.with_file_name("lib/yarn-sysfs").join(STATIC_NAME);
    [own.with_file_name(STATIC_NAME), packaged]
        .into_iter()
        .find(|path| path.is_file())
}
