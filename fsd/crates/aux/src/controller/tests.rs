use std::sync::Arc;
use std::time::Duration;

use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::wire::aux_services::AuxServiceState::{self, Draining, Failed, Running, Starting};
use yarn_sysfs_client::wire::aux_services::AuxServiceStatus;

use super::backend::{Shared, Timeouts};
use super::fake::{FakeNode, Fault};
use super::set::ControllerSet;
use crate::event::Event;
use crate::manifest::{ServiceName, Spec, Target};
use crate::plan::Goal;

const LONG: Duration = Duration::from_secs(600);

/// One agent, with one service.
struct Agent {
    node: FakeNode,
    shared: Shared,
    set: Arc<ControllerSet>,
}

fn name() -> ServiceName {
    "a".to_owned().try_into().unwrap()
}

fn spread(version: &str, delay: Duration) -> Goal {
    Goal::Run(
        Target {
            spec: Spec {
                version: Some(version.into()),
                ..Spec::new(name())
            },
            delay,
            spread: delay,
        }
        .into(),
    )
}

fn run(version: &str) -> Goal {
    spread(version, Duration::ZERO)
}

/// Dropping the runtime ends the agent wherever it is, as a kill does.
fn with_agent(node: &FakeNode, goal: Goal, test: impl AsyncFnOnce(Agent)) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(async {
        let timeouts = Timeouts {
            start: LONG,
            stop: LONG,
            drain: LONG,
        };
        let shared = Shared {
            timeouts,
            router: Arc::default(),
            hub: Arc::default(),
        };
        let tasks = Tasks::default();
        let backend = node.clone();
        let set = ControllerSet::new(shared.clone(), tasks.clone(), move |_| Box::new(backend.clone()));
        let record = lock(&node.stored).clone().unwrap_or_default();
        set.spawn(name(), goal, record);
        tokio::select! {
            () = test(Agent { node: node.clone(), shared, set }) => {}
            failure = tasks.failure() => panic!("{failure}"),
        }
    });
}

fn with_version_1(test: impl AsyncFnOnce(Agent)) -> FakeNode {
    let node = FakeNode::default();
    with_agent(&node, run("1"), async |agent| {
        agent.wait(Running, "1", "").await;
        agent.node.world.send_modify(|world| world.steps.clear());
        test(agent).await;
    });
    node
}

impl Agent {
    fn want(&self, goal: Goal) {
        self.set.set_goal(name(), goal);
    }

    fn inject(&self, step: &str, fault: Fault) {
        self.node
            .world
            .send_modify(|world| world.faults.extend([(step.to_owned(), fault)]));
    }

    fn heal(&self) {
        self.node.world.send_modify(|world| world.faults.clear());
    }

    fn kill_process(&self) {
        self.node.world.send_modify(|world| world.process = None);
    }

    fn count(&self, step: &str) -> usize {
        self.node
            .world
            .borrow()
            .steps
            .iter()
            .filter(|taken| *taken == step)
            .count()
    }

    async fn reach(&self, step: &str, times: usize) {
        self.node
            .until(|world| world.steps.iter().filter(|taken| *taken == step).count() >= times)
            .await;
    }

    fn status(&self) -> Option<AuxServiceStatus> {
        self.shared.hub.status().services.pop()
    }

    async fn until(&self, is_so: impl Fn(Option<&AuxServiceStatus>) -> bool) {
        let mut hub = self.shared.hub.subscribe();
        let matched = hub.wait_for(|snapshot| is_so(snapshot.status.services.first()));
        assert!(
            tokio::time::timeout(Duration::from_secs(60), matched)
                .await
                .is_ok(),
            "{:?}",
            self.status()
        );
    }

    /// An empty `error` stands for none.
    async fn wait(&self, state: AuxServiceState, version: &str, error: &str) {
        let fits = |status: &AuxServiceStatus| {
            let has_error = status
                .error
                .as_ref()
                .map_or(error.is_empty(), |it| !error.is_empty() && it.contains(error));
            status.state == state && status.version.as_deref() == Some(version) && has_error
        };
        self.until(|status| status.is_some_and(fits)).await;
    }

    fn has_relay(&self) -> bool {
        self.shared.hub.snapshot().relays.contains_key(&name())
    }

    fn tell(&self, event: &str) {
        let event: Event =
            serde_json::from_value(serde_json::json!({"event": event, "app": "x", "user": "u"})).unwrap();
        self.shared.router.route(event, None);
    }
}

#[test]
fn an_upgrade_checks_before_it_stops_and_keeps_the_relay_at_every_step() {
    with_version_1(async |agent| {
        let steps = ["fetch 2", "check 2", "stop 1", "start 2"];
        steps.iter().for_each(|step| agent.inject(step, Fault::Hang));
        agent.want(run("2"));
        for step in steps {
            agent.reach(step, 1).await;
            assert!(agent.has_relay(), "{step}");
            agent
                .node
                .world
                .send_modify(|world| world.faults.retain(|held, _| held != step));
        }
        agent.wait(Running, "2", "").await;
        assert_eq!(agent.node.world.borrow().steps, steps);
    });
}

#[test]
fn a_fault_before_the_stop_never_touches_the_old_version_and_is_retried() {
    let rows = [
        ("fetch 2", Fault::Fail, "fetch 2 failed"),
        ("check 2", Fault::Fail, "check 2 failed"),
        ("check 2", Fault::Panic, "it panicked"),
        ("save", Fault::Fail, "until the state disk works: no space left"),
    ];
    for (step, fault, error) in rows {
        with_version_1(async |agent| {
            agent.inject(step, fault);
            agent.want(run("2"));
            agent.wait(Running, "1", error).await;
            agent.reach("fetch 2", 2).await;
            assert_eq!(agent.count("stop 1"), 0, "{step}");
            agent.heal();
            agent.wait(Running, "2", "").await;
            assert_eq!(agent.node.world.borrow().downloads, 2, "{step}");
        });
    }
}

#[test]
fn a_version_that_does_not_start_interrupts_the_old_one_once_across_agents() {
    let node = with_version_1(async |agent| {
        agent.inject("start 2", Fault::Fail);
        agent.want(run("2"));
        agent.wait(Running, "1", "start 2 failed").await;
    });
    with_agent(&node, run("2"), async |agent| {
        agent.kill_process();
        agent
            .until(|status| status.is_some_and(|it| it.restarts == 1))
            .await;
        agent.wait(Running, "1", "start 2 failed").await;
        assert_eq!(agent.count("start 2"), 1);
    });
}

#[test]
fn a_stalled_download_blocks_neither_a_restart_nor_a_later_edit() {
    with_version_1(async |agent| {
        agent.inject("fetch 2", Fault::Hang);
        agent.want(run("2"));
        agent.reach("fetch 2", 1).await;
        agent.kill_process();
        agent.reach("start 1", 1).await;
        agent.want(run("3"));
        agent.wait(Running, "3", "").await;
        assert_eq!(agent.count("start 2"), 0);
    });
}

#[test]
fn a_service_restarts_on_a_full_disk_and_keeps_its_relay_while_down() {
    with_version_1(async |agent| {
        agent.inject("save", Fault::Fail);
        agent.kill_process();
        agent.wait(Failed, "1", "it died").await;
        assert!(agent.has_relay());
        agent.wait(Running, "1", "").await;
    });
}

#[test]
fn an_unclear_manifest_stops_nothing() {
    with_version_1(async |agent| {
        agent.want(Goal::Refused("bad entry".into()));
        agent.wait(Running, "1", "bad entry").await;
        agent.want(Goal::Hold("not known".into()));
        agent
            .until(|status| status.is_some_and(|it| it.warning.as_deref() == Some("not known")))
            .await;
        assert!(agent.node.world.borrow().steps.is_empty() && agent.has_relay());
    });
}

#[test]
fn the_next_agents_first_report_is_true() {
    let node = with_version_1(async |_| {});
    with_agent(&node, Goal::Hold("not loaded".into()), async |agent| {
        assert!(agent.status().unwrap().state == Running && agent.has_relay());
    });
    node.world.send_modify(|world| world.process = None);
    with_agent(&node, run("1"), async |agent| {
        assert!(agent.status().unwrap().state == Failed && agent.has_relay());
        agent.wait(Running, "1", "").await;
    });
}

#[test]
fn an_agent_killed_at_any_step_of_an_upgrade_leaves_one_start_of_the_new_version() {
    for step in ["fetch 2", "check 2", "stop 1", "start 2"] {
        let node = with_version_1(async |agent| {
            agent.inject(step, Fault::Hang);
            agent.want(run("2"));
            agent.reach(step, 1).await;
        });
        with_agent(&node, run("2"), async |agent| {
            assert_eq!(
                agent.status().unwrap().state,
                if step == "start 2" { Starting } else { Running }
            );
            agent.heal();
            agent.wait(Running, "2", "").await;
            assert_eq!(agent.count("stop 2"), 0, "{step}");
        });
    }
}

#[test]
fn a_drain_waits_for_applications_and_a_name_that_returns_during_its_removal_runs_again() {
    with_version_1(async |agent| {
        agent.tell("application_started");
        agent.want(Goal::Leave);
        agent.wait(Draining, "1", "").await;
        agent.inject("remove", Fault::Hang);
        assert_eq!(agent.count("stop 1"), 0);
        agent.tell("application_ended");
        agent.reach("remove", 1).await;
        agent.want(run("2"));
        agent.heal();
        agent.wait(Running, "2", "").await;
        agent.want(Goal::Leave);
        agent.until(|status| status.is_none()).await;
        assert!(!agent.has_relay() && agent.set.names().is_empty());
    });
}

#[test]
fn a_spread_counts_from_the_first_sight_of_a_version_and_never_delays_a_first_start() {
    let node = FakeNode::default();
    with_agent(&node, spread("1", LONG), async |agent| {
        agent.wait(Running, "1", "").await;
        agent.want(spread("2", LONG));
        agent
            .until(|status| status.is_some_and(|it| it.warning.is_some()))
            .await;
        agent.kill_process();
        agent.reach("start 1", 2).await;
        agent.wait(Running, "1", "").await;
        assert_eq!(agent.count("fetch 2"), 0);
    });
    lock(&node.stored)
        .as_mut()
        .unwrap()
        .deferral
        .as_mut()
        .unwrap()
        .since -= LONG.as_millis() as u64 - 200;
    with_agent(&node, spread("2", LONG), async |agent| {
        agent.wait(Running, "2", "").await
    });
}

#[test]
fn a_retry_and_a_corrected_entry_wait_for_the_nodes_turn_again() {
    let node = FakeNode::default();
    let turn_has_come = || {
        lock(&node.stored)
            .as_mut()
            .unwrap()
            .deferral
            .as_mut()
            .unwrap()
            .since -= LONG.as_millis() as u64
    };
    let is_deferred = |status: Option<&AuxServiceStatus>| status.is_some_and(|it| it.warning.is_some());
    with_agent(&node, spread("1", LONG), async |agent| {
        agent.wait(Running, "1", "").await;
        agent.want(spread("2", LONG));
        agent.until(is_deferred).await;
    });
    turn_has_come();
    node.world
        .send_modify(|world| _ = world.faults.insert("fetch 2".into(), Fault::Fail));
    with_agent(&node, spread("2", LONG), async |agent| {
        agent.wait(Running, "1", "fetch 2 failed").await;
        agent.until(is_deferred).await;
    });
    turn_has_come();
    let Goal::Run(mut corrected) = spread("2", LONG) else {
        unreachable!()
    };
    corrected.spec.launch_command = Some("corrected".into());
    with_agent(&node, Goal::Run(corrected), async |agent| {
        agent.until(is_deferred).await;
        assert_eq!(agent.count("fetch 2"), 1);
    });
}

#[test]
fn a_shorter_spread_brings_a_retry_forward() {
    let (node, delay) = (FakeNode::default(), Duration::from_millis(1));
    let second = |spread| {
        let spec = Spec {
            version: Some("2".into()),
            ..Spec::new(name())
        };
        Goal::Run(Target { spec, delay, spread }.into())
    };
    node.world
        .send_modify(|world| _ = world.faults.insert("fetch 2".into(), Fault::Fail));
    with_agent(&node, run("1"), async |agent| {
        agent.wait(Running, "1", "").await;
        agent.want(second(LONG));
        agent.wait(Running, "1", "fetch 2 failed").await;
        agent.heal();
        agent.want(second(delay * 50));
        agent.wait(Running, "2", "").await;
    });
}
