//! The way to operations that need root: in this process, or through the setuid executor.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::{Authority, Error, Op};

const EXECUTOR: &str = "yarn-sysfs-executor";
const PACKAGE_DIR: &str = "/usr/lib/yarn-sysfs";

#[derive(Clone, Debug)]
pub struct Privileged {
    /// `None` means acting with this process's own privileges.
    pub executor: Option<PathBuf>,
}

impl Privileged {
    /// Root needs no executor. Anybody else gets the `configured` one, or an installed one that they may run.
    pub fn find(configured: Option<&Path>) -> Self {
        if rustix::process::geteuid().is_root() {
            return Self { executor: None };
        }
        let beside = std::env::current_exe().map(|program| program.with_file_name(EXECUTOR));
        let usable = |path: &PathBuf| {
            let setuid_root = path
                .metadata()
                .is_ok_and(|file| file.uid() == 0 && file.mode() & libc::S_ISUID != 0);
            setuid_root && access(path, Access::EXEC_OK).is_ok()
        };
        let installed = || beside.into_iter().chain([packaged_executor()]).find(usable);
        Self {
            executor: configured
                .map(|path| std::path::absolute(path).unwrap_or(path.into()))
                .or_else(installed),
        }
    }

    pub fn run_blocking(&self, ops: &[Op]) -> Result<Vec<OwnedFd>, Error> {
        match &self.executor {
            Some(program) => crate::invoke(program, ops),
            None => crate::execute(ops, &Authority::own()),
        }
    }
}

pub fn packaged_executor() -> PathBuf {
    Path::new(PACKAGE_DIR).join(EXECUTOR)
}

/// The executor follows no links. The last name is left alone, because it may be a dead mount.
pub fn without_links(path: &Path) -> io::Result<PathBuf> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return Err(io::Error::other(format!("{path:?} has no parent")));
    };
    match parent.canonicalize() {
        Ok(parent) => Ok(parent.join(name)),
        Err(error) => Err(io::Error::new(
            error.kind(),
            format!("cannot resolve {}: {error}", parent.display()),
        )),
    }
}
