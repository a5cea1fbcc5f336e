//! Writes the script through which Podman calls the wrapper. Podman passes a runtime no arguments of ours.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::{Dirs, absolute};

use super::files::replace_file;
use super::settings::{COMMAND, Settings, word};

/// Returns what to tell the operator.
pub fn register(script: &Path, settings: &Settings, dirs: &Dirs) -> Result<String> {
    let (script, shown) = (absolute(script), script.display());
    let is_ours = |text: &[u8]| String::from_utf8_lossy(text).contains(&format!(" {COMMAND} "));
    match std::fs::read(&script) {
        Ok(old) => {
            ensure!(
                old.starts_with(b"#!") && is_ours(&old),
                "{shown} is another program; choose a --script"
            )
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        Err(error) => return Err(error).with_context(|| format!("cannot read {shown}")),
    }
    let runtime = match &settings.runtime {
        Some(chosen) => find_program(chosen)?,
        None => {
            default_runtime().context("name the runtime with --runtime: cannot ask Podman for its own")?
        }
    };
    ensure!(
        runtime != script,
        "Podman's default runtime is {shown} itself; name the real one with --runtime"
    );

    let program = word(&std::env::current_exe()?)?;
    let arguments = settings.arguments(&runtime, dirs)?.join(" ");
    replace_file(
        &script,
        0o755,
        format!("#!/bin/sh\nexec {program} {arguments} \"$@\"\n").as_bytes(),
    )?;
    Ok(format!(
        "`podman --runtime {} run` gives views, and runs {}",
        script.display(),
        runtime.display()
    ))
}

/// Podman calls a runtime without PATH for some commands, so the script needs its full path.
fn find_program(name: &Path) -> Result<PathBuf> {
    let candidates = match std::env::var_os("PATH") {
        Some(path) if name.components().count() == 1 => {
            std::env::split_paths(&path).map(|dir| dir.join(name)).collect()
        }
        _ => vec![name.to_owned()],
    };
    let found = candidates.iter().find(|file| file.is_file());
    found
        .map(|file| absolute(file))
        .with_context(|| format!("there is no program {}", name.display()))
}

fn default_runtime() -> Result<PathBuf> {
    let output = Command::new("podman")
        .args(["info", "--format", "{{.Host.OCIRuntime.Path}}"])
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    find_program(String::from_utf8(output.stdout)?.trim().as_ref())
}
