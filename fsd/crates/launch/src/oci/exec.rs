//! Gives `docker exec` and health checks the variables that the container's first process got.
//!
//! An engine builds their environment from its own record, which never had them.

use std::path::Path;

use anyhow::Result;
use yarn_sysfs_tools::is_member_variable;

use super::log::Log;
use super::spec::{APP_VARIABLE, CONTAINER_VARIABLE, FILE_NAME, Spec};
use super::{hooks, tools};

/// `process` is the file that `exec --process` names.
pub(super) fn add_variables(process: &Path, log: &Log) -> Result<()> {
    // Podman keeps the process file one level below the bundle.
    let mut bundles = log.bundle().into_iter().chain(process.ancestors().nth(2));
    let Some(container) = bundles.find_map(|dir| Spec::read(&dir.join(FILE_NAME)).ok()) else {
        return Ok(());
    };
    if !hooks::are_in(&container) {
        return Ok(());
    }
    let mut process = Spec::read(process)?;
    let entries = container.list(&["process", "env"]).iter();
    for (name, value) in entries.filter_map(|entry| entry.as_str()?.split_once('=')) {
        if [APP_VARIABLE, CONTAINER_VARIABLE].contains(&name) || is_member_variable(name) {
            process.set_variable_in(&["env"], name, value)?;
        }
    }
    tools::add_to_exec(&mut process, &container)?;
    process.write()
}
