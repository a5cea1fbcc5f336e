//! Starts, watches and stops a service that has a process of its own.

use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::sync::watch;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;

use super::health::Health;
use super::process::Process;
use super::run::{Launcher, Run};
use crate::context::AuxContext;
use crate::event::Event;
use crate::events::EventsFile;
use crate::instance::{Instance, ServiceProcess};
use crate::manifest::Spec;
use crate::service::{Audience, AuxService};

/// It goes into the environment of every container on the node.
const MAX_METADATA_BYTES: u64 = 16 << 10;

pub(super) struct ExternalService {
    run: Arc<Run>,
    process: Process,
    check: Process,
    health: Health,
    command: Mutex<Vec<OsString>>,
    events: Arc<EventsFile>,
    metadata: Mutex<Vec<u8>>,
}

impl ExternalService {
    pub fn instance(context: &Arc<AuxContext>, spec: &Spec, run: u64, launcher: Launcher) -> Instance {
        let run = Arc::new(Run::new(context.clone(), spec.clone(), run, launcher));
        let service = Arc::new(Self {
            process: Process::new(context.clone(), &spec.name, ""),
            check: Process::new(context.clone(), &spec.name, "-check"),
            command: Mutex::default(),
            events: EventsFile::new(context.dir_of(&spec.name).events()),
            metadata: Mutex::default(),
            health: Health::new(run.clone()),
            run,
        });
        Instance {
            service: service.clone(),
            process: Some(service),
        }
    }
}

#[async_trait]
impl ServiceProcess for ExternalService {
    fn adopt(&self) -> bool {
        self.process.adopt()
    }

    fn open_events(&self) {
        let run = self.run.clone();
        self.events.open(&self.run.context.host.tasks, move || {
            let run = run.clone();
            async move { run.user().await }
        });
    }

    fn pid(&self) -> Option<u32> {
        self.process.pid()
    }

    async fn flush_events(&self) {
        self.events.flush().await;
    }

    fn events_error(&self) -> watch::Receiver<Option<String>> {
        self.events.error.subscribe()
    }
}

#[async_trait]
impl AuxService for ExternalService {
    fn audience(&self) -> Audience {
        self.run.launcher.audience
    }

    async fn init(&self) -> Result<()> {
        let user = self.run.user().await?;
        let run = self.run.clone();
        let plan = off_thread(move || run.prepare(&user)).await?;
        *lock(&self.command) = plan.command;
        if let Some(command) = plan.check_command {
            self.run
                .launch(&self.check, command, self.run.service_dir.log())
                .await?;
            let exit = self.check.exit().await;
            if !exit.is_success {
                return Err(self.run.explain(exit).await);
            }
        }
        Ok(())
    }

    fn on_event(&self, event: &Event) {
        self.events.add(event);
    }

    async fn start(&self) -> Result<()> {
        self.open_events();
        let is_adopted = self.process.pid().is_some();
        if !is_adopted {
            self.events.settle().await;
            let events_error = self.events.error.borrow().clone();
            if let Some(error) = events_error {
                bail!(error);
            }
            self.health.expect_free_port().await?;
            let command = lock(&self.command).clone();
            self.run
                .launch(&self.process, command, self.run.service_dir.log())
                .await?;
        }
        let ready_file = self.run.ready_file();
        tokio::select! {
            biased;
            exit = self.process.exit() => return Err(self.run.explain(exit).await),
            ready = self.health.wait_until_ready() => ready?,
        }
        let metadata = self.run.read_report(ready_file, MAX_METADATA_BYTES).await?;
        *lock(&self.metadata) = metadata;
        Ok(())
    }

    fn metadata(&self) -> Vec<u8> {
        lock(&self.metadata).clone()
    }

    async fn failure(&self) -> anyhow::Error {
        tokio::select! {
            biased;
            exit = self.process.exit() => self.run.explain(exit).await,
            error = self.health.failure() => error,
        }
    }

    async fn stop(&self) {
        self.events.flush().await;
        self.events.close();
        self.check.stop().await;
        self.health.stop().await;
        self.process.stop().await;
        self.events.settle().await;
    }
}
