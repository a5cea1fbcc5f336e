//! The script through which an engine calls the wrapper.
//!
//! An engine reaches a running container through the program that started it. So the script outlasts this
//! program, and then runs the wrapped runtime alone.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use yarn_sysfs_base::atomic_file;

use super::runtime::Runtime;
use super::settings::word;

/// The script that runs `wrapper`.
pub(super) fn text(wrapper: &Runtime) -> Result<String> {
    // Docker leaves a runtime's arguments to the shell too, so they mean the same here.
    let line = |runtime: &Runtime| -> Result<String> {
        let words = [&[word(&runtime.path)?], runtime.arguments()].concat();
        Ok(format!("exec {} \"$@\"", words.join(" ")))
    };
    Ok(format!(
        "#!/bin/sh\n\
         # Written by yarn-sysfs. Running containers need this file, even once yarn-sysfs has been removed.\n\
         [ ! -x {} ] || {}\n\
         {}\n",
        word(&wrapper.path)?,
        line(wrapper)?,
        line(&wrapper.inner())?
    ))
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    fs::create_dir_all(dir)
        .and_then(|()| atomic_file::rewrite(path, 0o755, text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
