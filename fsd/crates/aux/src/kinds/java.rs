//! An unmodified Hadoop `AuxiliaryService`, hosted in a JVM of its own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Map, json};
use yarn_sysfs_base::accounts;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::external::ExternalService;
use super::kind::ServiceKind;
use super::run::{LaunchPlan, Launcher};
use crate::config::Config;
use crate::context::AuxContext;
use crate::dirs::make_dir;
use crate::instance::Instance;
use crate::manifest::{FileKind, HealthCheck, Spec};
use crate::service::{Audience, ServiceClasses};
use crate::user::ServiceUser;

const HOST_CLASS: &str = "io.github.yarnsysfs.auxservices.Host";
/// The property that gives one service's JVM more options, such as its heap size.
const OPTIONS_KEY: &str = "java.options";

pub(super) struct Java;

impl ServiceKind for Java {
    fn label(&self) -> AuxServiceKind {
        AuxServiceKind::Java
    }

    fn accepts(&self, spec: &Spec, _: &ServiceClasses) -> bool {
        spec.class().is_some()
    }

    fn create(&self, context: &Arc<AuxContext>, spec: &Spec, run: u64) -> Result<Instance> {
        let launcher = Launcher {
            audience: Audience::Named,
            readiness: HealthCheck::File,
            plan,
        };
        Ok(ExternalService::instance(context, spec, run, launcher))
    }
}

fn plan(context: &AuxContext, spec: &Spec, user: &ServiceUser) -> Result<LaunchPlan> {
    ensure!(
        !context.config.java_classpath.is_empty(),
        "class {} is not built in; to host it in a JVM, set aux_services.java_classpath",
        spec.class().unwrap_or_default()
    );
    let dir = context.dir_of(&spec.name);
    make_dir(&dir.metrics_dir(), 0o700, Some(user))?;
    let settings = Map::from_iter([
        (
            "classpath".into(),
            json!(service_classpath(spec, &dir.files(spec))),
        ),
        ("metrics_file".into(), json!(dir.metrics().to_string_lossy())),
        (
            "daemon_user".into(),
            json!(accounts::label_blocking(nix::unistd::geteuid().as_raw())),
        ),
    ]);
    let command = command(context, spec);
    let check_command = [command.as_slice(), &["check".into()]].concat();
    Ok(LaunchPlan {
        command,
        check_command: Some(check_command),
        settings,
    })
}

fn command(context: &AuxContext, spec: &Spec) -> Vec<OsString> {
    let config = &context.config;
    let from_home = || Some(variable(config, "JAVA_HOME")?.join("bin/java"));
    let java = config
        .java
        .clone()
        .or_else(from_home)
        .unwrap_or_else(|| "java".into());
    let classpath: Vec<&OsStr> = context
        .hadoop_conf_dir
        .iter()
        .chain(&config.java_classpath)
        .map(|entry| entry.as_os_str())
        .collect();
    let own_options = spec
        .properties
        .get(OPTIONS_KEY)
        .into_iter()
        .flat_map(|options| options.split_whitespace());

    // A JVM that limps on after running out of memory would never be restarted.
    let mut command = vec![java.into(), "-XX:+ExitOnOutOfMemoryError".into()];
    // It comes first, so that the operator's own options can override it.
    if let Some(dir) = native_library_dir(config) {
        command.push(
            [OsStr::new("-Djava.library.path="), dir.as_os_str()]
                .into_iter()
                .collect(),
        );
    }
    command.extend(
        config
            .java_options
            .iter()
            .map(String::as_str)
            .chain(own_options)
            .map(Into::into),
    );
    command.extend(["-cp".into(), classpath.join(OsStr::new(":")), HOST_CLASS.into()]);
    command
}

/// A directory named by `aux_services.env`, or else by the daemon's own environment.
fn variable(config: &Config, name: &str) -> Option<PathBuf> {
    let value = config
        .env
        .get(name)
        .map(OsString::from)
        .or_else(|| std::env::var_os(name))?;
    Some(value.into()).filter(|dir: &PathBuf| dir.is_absolute())
}

/// Where `libhadoop.so` is, in the Hadoop installation that the classpath or the environment names.
///
/// The shuffle handler reads ahead with it, and cannot serve a Kerberized cluster without it.
fn native_library_dir(config: &Config) -> Option<PathBuf> {
    let homes = config.java_classpath.iter().filter_map(|entry| {
        // Apache's tarball has its jars under `share/hadoop`. Vendors' packages have them at the top.
        match entry.ancestors().find(|dir| dir.ends_with("share/hadoop")) {
            Some(jars) => jars.ancestors().nth(2),
            None => entry.parent(),
        }
    });
    let named = ["HADOOP_COMMON_HOME", "HADOOP_HOME"]
        .into_iter()
        .filter_map(|name| variable(config, name));
    let mut dirs = homes
        .map(Path::to_owned)
        .chain(named)
        .map(|home| home.join("lib/native"));
    dirs.find(|dir| dir.join("libhadoop.so").is_file())
}

/// For the service's own class loader. An archive gives its directory, as in Hadoop, and the jars in that.
fn service_classpath(spec: &Spec, files_dir: &Path) -> Vec<String> {
    let mut entries: Vec<PathBuf> = spec.classpath.iter().map(Into::into).collect();
    for file in &spec.files {
        let path = files_dir.join(file.file_name());
        let jars = (file.kind == FileKind::Archive).then(|| path.join("*"));
        entries.extend([path].into_iter().chain(jars));
    }
    entries
        .iter()
        .map(|entry| entry.to_string_lossy().into_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_native_library_is_found_in_each_layout() {
        let home = tempfile::tempdir().unwrap();
        let native = home.path().join("lib/native");
        std::fs::create_dir_all(&native).unwrap();
        std::fs::write(native.join("libhadoop.so"), "").unwrap();
        for entry in ["share/hadoop/common/lib/*", "*", "hadoop-common.jar"] {
            let java_classpath = vec!["/nowhere/ours.jar".into(), home.path().join(entry)];
            let config = Config {
                java_classpath,
                ..Config::default()
            };
            assert_eq!(native_library_dir(&config).as_ref(), Some(&native), "{entry}");
        }
        let env = [("HADOOP_COMMON_HOME".into(), home.path().display().to_string())].into();
        assert_eq!(
            native_library_dir(&Config {
                env,
                ..Config::default()
            }),
            Some(native)
        );
    }
}
