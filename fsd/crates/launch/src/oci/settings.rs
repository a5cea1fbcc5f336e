//! The wrapper's own flags, and the command line that repeats them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use yarn_sysfs_base::dirs::{Dirs, absolute};

use super::engine;

pub(super) const COMMAND: &str = "oci-runtime";
pub(super) const DEFAULT_RUNTIME: &str = "runc";

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The runtime that does the work, such as crun [default: the engine's default runtime, or else runc]
    #[arg(long, value_name = "PROGRAM")]
    pub runtime: Option<PathBuf>,
    /// Give a view to every container that YARN starts, asked for or not
    #[arg(long)]
    pub every_yarn_container: bool,
    /// Docker's socket [default: /var/run/docker.sock]
    #[arg(long, value_name = "PATH")]
    engine_socket: Option<PathBuf>,
}

impl Settings {
    pub(super) fn engine_socket(&self) -> PathBuf {
        self.engine_socket
            .clone()
            .unwrap_or_else(|| engine::DEFAULT_SOCKET.into())
    }

    /// The arguments that make this program wrap `runtime`, up to and including the `--`.
    pub(super) fn arguments(&self, runtime: &Path, dirs: &Dirs) -> Result<Vec<String>> {
        let mut arguments = vec![COMMAND.to_owned()];
        if !dirs.is_default() {
            arguments.extend(["--dir".into(), word(&dirs.runtime)?]);
        }
        if runtime != Path::new(DEFAULT_RUNTIME) {
            let is_path = runtime.components().count() > 1;
            let runtime = if is_path {
                absolute(runtime)
            } else {
                runtime.into()
            };
            arguments.extend(["--runtime".into(), word(&runtime)?]);
        }
        if self.every_yarn_container {
            arguments.push("--every-yarn-container".into());
        }
        if let Some(socket) = &self.engine_socket {
            arguments.extend(["--engine-socket".into(), word(&absolute(socket))?]);
        }
        arguments.push("--".into());
        Ok(arguments)
    }
}

/// A path that is safe in a shell script without quotes, which is how Docker writes it.
pub(super) fn word(path: &Path) -> Result<String> {
    let is_plain = |word: &&str| {
        word.chars()
            .all(|c| c.is_alphanumeric() || "/._-+@:,".contains(c))
    };
    let word = path.to_str().filter(is_plain).map(Into::into);
    word.with_context(|| {
        format!("the engine would let a shell read {path:?}; use a path of letters, digits and / . _ - only")
    })
}
