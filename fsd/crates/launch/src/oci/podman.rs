//! Writes the script through which Podman calls the wrapper. Podman passes a runtime no arguments of ours.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::{Dirs, absolute};

use super::runtime::Runtime;
use super::script;
use super::settings::Settings;

/// Returns what to tell the operator.
pub fn register(script: &Path, settings: &Settings, dirs: &Dirs) -> Result<String> {
    let (script, shown) = (absolute(script), script.display());
    let exists = script
        .try_exists()
        .with_context(|| format!("cannot read {shown}"))?;
    ensure!(
        !exists || Runtime::in_script(&script).is_some(),
        "{shown} is another program; choose a --script"
    );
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

    let wrapper = Runtime::new(std::env::current_exe()?, &settings.arguments(&runtime, dirs)?);
    script::write(&script, &script::text(&wrapper)?)?;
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
