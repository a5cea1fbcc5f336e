//! A node with no disk and no processes, on which a test can fail or hold any step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use tokio::sync::watch;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::backend::Backend;
use super::record::ServiceRecord;
use crate::instance::{Instance, ServiceProcess};
use crate::manifest::Spec;
use crate::service::AuxService;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Fail,
    Panic,
    /// Until the fault is taken away.
    Hang,
}

/// Steps have names such as `start 2`, where 2 is the version.
#[derive(Default)]
pub(super) struct World {
    pub steps: Vec<String>,
    pub faults: BTreeMap<String, Fault>,
    /// The version whose process runs.
    pub process: Option<String>,
    /// The versions whose files are there.
    pub files: BTreeSet<String>,
    pub downloads: usize,
}

#[derive(Clone, Default)]
pub(super) struct FakeNode {
    pub world: watch::Sender<World>,
    pub stored: Arc<Mutex<Option<ServiceRecord>>>,
}

impl FakeNode {
    pub async fn until(&self, is_so: impl Fn(&World) -> bool) {
        let mut world = self.world.subscribe();
        let waited = tokio::time::timeout(Duration::from_secs(60), world.wait_for(is_so))
            .await
            .is_ok();
        assert!(waited, "it never happened: {:?}", self.world.borrow().steps);
    }

    async fn step(&self, name: String) -> Result<()> {
        self.world.send_modify(|world| world.steps.push(name.clone()));
        self.until(|world| world.faults.get(&name) != Some(&Fault::Hang))
            .await;
        let fault = self.world.borrow().faults.get(&name).copied();
        match fault {
            Some(Fault::Fail) => bail!("{name} failed"),
            Some(Fault::Panic) => panic!("{name} panicked"),
            _ => Ok(()),
        }
    }
}

fn version(spec: &Spec) -> String {
    spec.version.clone().unwrap_or_default()
}

#[async_trait]
impl Backend for FakeNode {
    fn kind(&self, _: &Spec) -> AuxServiceKind {
        AuxServiceKind::Program
    }

    fn warning(&self, _: &Spec) -> Option<String> {
        None
    }

    async fn prepare(&self, spec: &Spec, _: Option<&Spec>) -> Result<()> {
        self.step(format!("fetch {}", version(spec))).await?;
        self.world
            .send_modify(|world| world.downloads += usize::from(world.files.insert(version(spec))));
        Ok(())
    }

    fn create(&self, spec: &Spec, _: u64) -> Result<Instance> {
        let run = Arc::new(FakeRun {
            node: self.clone(),
            version: version(spec),
            events: watch::Sender::new(None),
        });
        Ok(Instance {
            service: run.clone(),
            process: Some(run),
        })
    }

    async fn stop_orphan(&self) {
        self.world.send_modify(|world| world.process = None);
    }

    async fn tidy(&self, versions: &[&Spec], _: Option<u64>) {
        self.world.send_modify(|world| {
            world
                .files
                .retain(|kept| versions.iter().any(|it| version(it) == *kept))
        });
    }

    async fn save(&self, record: &ServiceRecord) -> Result<()> {
        if self.world.borrow().faults.contains_key("save") {
            bail!("no space left");
        }
        *lock(&self.stored) = Some(record.clone());
        Ok(())
    }

    async fn remove(&self) {
        self.step("remove".into()).await.unwrap();
        *lock(&self.stored) = None;
    }

    fn follow_events(&self) {}
}

struct FakeRun {
    node: FakeNode,
    version: String,
    events: watch::Sender<Option<String>>,
}

impl FakeRun {
    fn runs_in(&self, world: &World) -> bool {
        world.process.as_ref() == Some(&self.version)
    }
}

#[async_trait]
impl AuxService for FakeRun {
    async fn init(&self) -> Result<()> {
        self.node.step(format!("check {}", self.version)).await
    }

    async fn start(&self) -> Result<()> {
        if !self.adopt() {
            let mut other = None;
            self.node
                .world
                .send_modify(|world| other = world.process.replace(self.version.clone()));
            assert_eq!(other, None, "two versions ran at once");
        }
        self.node.step(format!("start {}", self.version)).await
    }

    fn metadata(&self) -> Vec<u8> {
        b"port".into()
    }

    async fn failure(&self) -> anyhow::Error {
        self.node.until(|world| !self.runs_in(world)).await;
        anyhow!("it died")
    }

    async fn stop(&self) {
        if self.adopt() {
            self.node.step(format!("stop {}", self.version)).await.unwrap();
            self.node.world.send_modify(|world| world.process = None);
        }
    }
}

#[async_trait]
impl ServiceProcess for FakeRun {
    fn adopt(&self) -> bool {
        self.runs_in(&self.node.world.borrow())
    }

    fn open_events(&self) {}

    fn pid(&self) -> Option<u32> {
        None
    }

    async fn flush_events(&self) {}

    fn events_error(&self) -> watch::Receiver<Option<String>> {
        self.events.subscribe()
    }
}
