//! The directory, files and environment of one run of a service's process.
//!
//! Everything passes through files that the `AUX_SERVICE_*` variables name, so that neither side
//! needs the other to be up.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_containers::ServiceLaunch;

use super::process::{Exit, Process};
use crate::context::AuxContext;
use crate::dirs::{ServiceDir, make_dir, remove_tree};
use crate::manifest::{HealthCheck, Spec};
use crate::service::Audience;
use crate::user::ServiceUser;

const MAX_ERROR_BYTES: u64 = 1 << 20;
const MAX_ERROR_CHARS: usize = 500;
/// The rest of the daemon's environment stays with it.
const INHERITED: [&str; 6] = ["PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "HADOOP_HOME"];

/// What differs between the kinds that have a process.
pub(super) struct Launcher {
    pub audience: Audience,
    pub readiness: HealthCheck,
    /// Called while the older version still runs. It may block.
    pub plan: fn(&AuxContext, &Spec, &ServiceUser) -> Result<LaunchPlan>,
}

#[derive(Default)]
pub(super) struct LaunchPlan {
    pub command: Vec<OsString>,
    /// Must exit with 0 before the older version is stopped.
    pub check_command: Option<Vec<OsString>>,
    /// More fields for the file that `AUX_SERVICE_CONFIG` names.
    pub settings: Map<String, Value>,
}

pub(super) fn in_shell(line: &str) -> Vec<OsString> {
    vec!["/bin/sh".into(), "-c".into(), line.into()]
}

pub(super) struct Run {
    pub context: Arc<AuxContext>,
    pub spec: Spec,
    pub launcher: Launcher,
    pub service_dir: ServiceDir,
    dir: PathBuf,
    /// Looked up at its first use, so that adopting a process does not depend on a directory server.
    user: OnceCell<ServiceUser>,
}

impl Run {
    pub fn new(context: Arc<AuxContext>, spec: Spec, number: u64, launcher: Launcher) -> Self {
        let service_dir = context.dir_of(&spec.name);
        Self {
            dir: service_dir.run(number),
            user: OnceCell::new(),
            context,
            spec,
            launcher,
            service_dir,
        }
    }

    pub async fn user(&self) -> Result<ServiceUser> {
        self.user
            .get_or_try_init(|| ServiceUser::find(self.context.config.user.as_deref()))
            .await
            .cloned()
    }

    fn work_dir(&self) -> PathBuf {
        self.dir.join("work")
    }

    pub fn ready_file(&self) -> PathBuf {
        self.work_dir().join("ready")
    }

    fn error_file(&self) -> PathBuf {
        self.work_dir().join("error")
    }

    fn config_file(&self) -> PathBuf {
        self.dir.join("config.json")
    }

    /// Makes the run's directories and its config file. It blocks.
    pub fn prepare(&self, user: &ServiceUser) -> Result<LaunchPlan> {
        if let Some(dir) = user.closed_ancestor(&self.service_dir.files(&self.spec)) {
            bail!(
                "user {} may not enter {}; chmod o+x it, or set aux_services.dir",
                user.name,
                dir.display()
            );
        }
        remove_tree(&self.dir)?;
        make_dir(&self.dir, 0o755, None)?;
        make_dir(&self.work_dir(), 0o700, Some(user))?;
        make_dir(&self.service_dir.events_dir(), 0o755, None)?;
        let plan = (self.launcher.plan)(&self.context, &self.spec, user)?;
        let mut config =
            json!({"name": self.spec.name, "version": self.spec.version, "properties": self.spec.properties});
        for (key, value) in &plan.settings {
            config[key] = value.clone();
        }
        user.write_private(&self.config_file(), config.to_string().as_bytes())
            .with_context(|| format!("cannot write {}", self.config_file().display()))?;
        Ok(plan)
    }

    fn environment(&self, user: &ServiceUser) -> Vec<(OsString, OsString)> {
        let mut variables: BTreeMap<&str, OsString> =
            [("PATH", "/usr/local/bin:/usr/bin:/bin".into())].into();
        variables.extend(
            INHERITED
                .into_iter()
                .filter_map(|key| Some((key, std::env::var_os(key)?))),
        );
        variables.extend(
            self.context
                .hadoop_conf_dir
                .iter()
                .map(|dir| ("HADOOP_CONF_DIR", dir.into())),
        );
        variables.extend([
            ("USER", user.name.clone().into()),
            ("HOME", self.work_dir().into()),
        ]);
        let configured = self.context.config.env.iter().chain(&self.spec.env);
        variables.extend(configured.map(|(key, value)| (key.as_str(), value.into())));
        variables.extend([
            ("AUX_SERVICE_NAME", self.spec.name.as_str().into()),
            (
                "AUX_SERVICE_VERSION",
                self.spec.version.clone().unwrap_or_default().into(),
            ),
            ("AUX_SERVICE_CONFIG", self.config_file().into()),
            ("AUX_SERVICE_FILES", self.service_dir.files(&self.spec).into()),
            ("AUX_SERVICE_RECOVERY_DIR", self.service_dir.recovery().into()),
            ("AUX_SERVICE_EVENTS", self.service_dir.events().into()),
            ("AUX_SERVICE_READY_FILE", self.ready_file().into()),
            ("AUX_SERVICE_ERROR_FILE", self.error_file().into()),
        ]);
        variables
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect()
    }

    pub async fn launch(&self, process: &Process, command: Vec<OsString>, log: PathBuf) -> Result<()> {
        let user = self.user().await?;
        let launch = ServiceLaunch {
            id: process.id.clone(),
            user: user.other_gid.map(|_| user.name.clone()),
            command,
            env: self.environment(&user),
            workdir: self.work_dir(),
            log,
            log_bytes: self.context.config.max_log_size.0,
            limits: self.spec.parse_limits().map_err(|error| anyhow!(error))?,
        };
        process.launch(launch).await
    }

    pub async fn read_report(&self, path: PathBuf, limit: u64) -> Result<Vec<u8>> {
        let user = self.user().await?;
        off_thread(move || user.read_report(&path, limit)).await
    }

    /// The log is only pointed to. Status is in every view, and a program may log anything.
    pub async fn explain(&self, exit: Exit) -> anyhow::Error {
        // Without the service's own words, the exit still says what happened.
        let words = self
            .read_report(self.error_file(), MAX_ERROR_BYTES)
            .await
            .unwrap_or_default();
        let words = String::from_utf8_lossy(&words)
            .trim()
            .replace(char::is_control, " ");
        let words: String = words.chars().take(MAX_ERROR_CHARS).collect();
        let cause = if words.is_empty() { exit.description } else { words };
        anyhow!("{cause} (see {})", self.service_dir.log().display())
    }
}
