//! Gives each service its goal, and a controller while it has one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::Tasks;

use super::backend::{Backend, Shared};
use super::record::ServiceRecord;
use super::state::ServiceController;
use crate::manifest::ServiceName;
use crate::plan::Goal;

type MakeBackend = dyn Fn(&ServiceName) -> Box<dyn Backend> + Send + Sync;

pub(crate) struct ControllerSet {
    shared: Shared,
    tasks: Tasks,
    make_backend: Box<MakeBackend>,
    goals: Mutex<BTreeMap<ServiceName, watch::Sender<Goal>>>,
}

impl ControllerSet {
    pub fn new(
        shared: Shared,
        tasks: Tasks,
        make_backend: impl Fn(&ServiceName) -> Box<dyn Backend> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared,
            tasks,
            make_backend: Box::new(make_backend),
            goals: Mutex::default(),
        })
    }

    pub fn names(&self) -> Vec<ServiceName> {
        lock(&self.goals).keys().cloned().collect()
    }

    pub fn set_goal(self: &Arc<Self>, name: ServiceName, goal: Goal) {
        let sender = lock(&self.goals).get(&name).cloned();
        match sender {
            Some(sender) if *sender.borrow() == goal => {}
            Some(sender) => {
                sender.send_replace(goal);
            }
            None => self.spawn(name, goal, ServiceRecord::default()),
        }
    }

    /// When this returns, the status hub has the service as it really is.
    pub fn spawn(self: &Arc<Self>, name: ServiceName, goal: Goal, record: ServiceRecord) {
        let (sender, goals) = watch::channel(goal);
        lock(&self.goals).insert(name.clone(), sender);
        let backend = (self.make_backend)(&name);
        let mut controller = ServiceController::new(name, self.shared.clone(), backend, goals, record);
        let inherited = controller.adopt();
        controller.report();
        let set = self.clone();
        self.tasks.spawn_finite("control a service", async move {
            controller.resume(inherited).await;
            loop {
                controller.run().await;
                if set.retire(&controller.name) {
                    return;
                }
            }
        });
    }

    /// Forgets a removed service, unless the manifest has asked for it again meanwhile.
    fn retire(&self, name: &ServiceName) -> bool {
        let mut goals = lock(&self.goals);
        if goals.get(name).is_some_and(|goal| *goal.borrow() != Goal::Leave) {
            return false;
        }
        goals.remove(name);
        self.shared.hub.remove_service(name);
        true
    }
}
