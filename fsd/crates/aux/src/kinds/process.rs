//! A service's process: a container, so that it has limits and a bounded log, and outlives the agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;
use yarn_sysfs_base::task::to_completion;
use yarn_sysfs_client::wire::containers::{ContainerKind, ContainerState};
use yarn_sysfs_containers::{Containers, ServiceLaunch};

use crate::context::AuxContext;
use crate::manifest::ServiceName;

/// The runs of a service share one container id, so each acts only on a process that is its own.
pub(crate) struct Process {
    context: Arc<AuxContext>,
    pub id: String,
    /// 0 until there is one.
    pid: Arc<AtomicU32>,
    launching: Arc<Mutex<()>>,
}

pub(crate) struct Exit {
    pub is_success: bool,
    pub description: String,
}

impl Process {
    pub fn new(context: Arc<AuxContext>, name: &ServiceName, suffix: &str) -> Self {
        Self {
            context,
            id: format!("aux-{name}{suffix}"),
            pid: Arc::default(),
            launching: Arc::default(),
        }
    }

    pub fn pid(&self) -> Option<u32> {
        Some(self.pid.load(Ordering::Relaxed)).filter(|pid| *pid != 0)
    }

    /// Returns whether a process that an earlier agent launched still runs.
    pub fn adopt(&self) -> bool {
        let pid = running_pid(&self.context.host.containers, &self.id);
        self.pid.store(pid.unwrap_or(0), Ordering::Relaxed);
        pid.is_some()
    }

    /// Runs to its end even if the caller gives up, so that [`stop`](Self::stop) finds the process.
    pub async fn launch(&self, launch: ServiceLaunch) -> Result<()> {
        let containers = self.context.host.containers.clone();
        let pid = self.pid.clone();
        let launching = self.launching.clone().lock_owned().await;
        to_completion(async move {
            let _launching = launching;
            // An agent that died in the middle of a launch may have left a process that nobody adopted.
            if running_pid(&containers, &launch.id).is_some() {
                containers.stop(&launch.id, Duration::ZERO).await?;
            }
            pid.store(containers.launch(launch).await?.pid, Ordering::Relaxed);
            Ok(())
        })
        .await
    }

    pub async fn exit(&self) -> Exit {
        let ended = self.context.host.containers.wait(&self.id).await;
        let code = ended.as_ref().and_then(|container| container.exit_code);
        let description = match code {
            _ if ended.is_some_and(|container| container.oom_killed) => "it ran out of memory".into(),
            Some(code) => format!("it exited with code {code}"),
            None => "it ended".into(),
        };
        Exit {
            is_success: code == Some(0),
            description,
        }
    }

    pub async fn stop(&self) {
        self.stop_within(self.context.config.stop_timeout).await;
    }

    pub async fn stop_within(&self, grace: Duration) {
        let _launched = self.launching.lock().await;
        if self.pid.swap(0, Ordering::Relaxed) != 0
            && let Err(error) = self.context.host.containers.stop(&self.id, grace).await
        {
            tracing::warn!(
                container = self.id,
                error = format!("{error:#}"),
                "cannot stop a service's process"
            );
        }
    }
}

fn running_pid(containers: &Containers, id: &str) -> Option<u32> {
    let found = containers.get(id)?;
    (found.kind == ContainerKind::Service && found.state == ContainerState::Running).then_some(found.pid)
}
