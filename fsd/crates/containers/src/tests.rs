//! Tracking with real processes, an in-memory tree, and an executor that only notes what it is asked.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::wire::containers::{ContainerKind, ContainerState, NewContainer, Started};
use yarn_sysfs_executor::{Error, Op};
use yarn_sysfs_node::{Caller, Drain, MemorySink, Node, NodeLimits};
use yarn_sysfs_store::Store;

use crate::host::BatchRunner;
use crate::resources::{Cgroup, Chain, Config};
use crate::room::{Capacity, Room};
use crate::{ContainerError, Containers, Host};

type Fault = Box<dyn Fn(&Op) -> bool + Send>;

#[derive(Default)]
struct Executor {
    done: Mutex<Vec<Op>>,
    fails: Mutex<Option<Fault>>,
}

impl BatchRunner for Executor {
    fn run_batch(&self, ops: &[Op]) -> Result<(), Error> {
        if self
            .fails
            .lock()
            .unwrap()
            .as_ref()
            .is_some_and(|fails| ops.iter().any(fails))
        {
            return Err(Error::Setup("on purpose".into()));
        }
        self.done.lock().unwrap().extend_from_slice(ops);
        Ok(())
    }
}

struct Rig {
    containers: Containers,
    executor: Arc<Executor>,
    host: Host,
    dir: TempDir,
}

struct Sleeper(Child);

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Rig {
    async fn new(config: Config) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let dirs = Dirs::new(Some(dir.path()));
        let store = Store::open_with_spare(&dirs.state, Some(&dirs.unsaved())).unwrap();
        let node = Node::open(
            "host".into(),
            NodeLimits::default(),
            store.clone(),
            MemorySink::default(),
        );
        let host = Host {
            node: node.await.unwrap(),
            dirs,
            store,
            tasks: Tasks::default(),
        };
        let executor = Arc::<Executor>::default();
        let chain = Chain::new(&config, None, b"test", true, Vec::new());
        let containers = Containers::assemble(host.clone(), &config, chain, executor.clone(), None).unwrap();
        Self {
            containers,
            executor,
            host,
            dir,
        }
    }

    async fn try_start(
        &self,
        id: &str,
        kind: ContainerKind,
        process: &Sleeper,
    ) -> Result<Started, ContainerError> {
        let request = NewContainer {
            pid: process.0.id(),
            id: Some(id.into()),
            kind,
            ..NewContainer::default()
        };
        self.containers.admit(admin(), request).await
    }

    async fn start(&self, id: &str) -> Sleeper {
        let process = sleeper();
        self.try_start(id, ContainerKind::Run, &process).await.unwrap();
        process
    }

    fn fail(&self, fails: impl Fn(&Op) -> bool + Send + 'static) {
        *self.executor.fails.lock().unwrap() = Some(Box::new(fails));
    }

    /// Gives the container a cgroup that lists a process until the returned file is emptied.
    fn leave_a_process_in(&self, id: &str) -> PathBuf {
        let dir = self.dir.path().join("cgroup");
        std::fs::create_dir(&dir).unwrap();
        std::fs::write(dir.join("cgroup.procs"), "1\n").unwrap();
        let cgroup = Cgroup {
            dir: dir.clone(),
            mount: dir.clone(),
            v2: true,
            controllers: Vec::new(),
        };
        let process = self.containers.record(id).unwrap().process;
        self.containers
            .change(id, process, |record| record.allocation.group.cgroups.push(cgroup));
        dir.join("cgroup.procs")
    }

    fn is_running(&self, id: &str) -> bool {
        self.containers.get(id).unwrap().state == ContainerState::Running
    }
}

fn admin() -> Caller {
    Caller {
        pid: Some(std::process::id()),
        ..Caller::trusted()
    }
}

fn sleeper() -> Sleeper {
    Sleeper(Command::new("sleep").arg("600").spawn().unwrap())
}

async fn until(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .expect("the condition never came true");
}

#[tokio::test]
async fn a_process_that_cannot_die_holds_up_only_its_own_container() {
    let rig = Rig::new(Config::default()).await;
    let first = rig.start("stuck").await;
    let members = rig.leave_a_process_in("stuck");
    rig.fail(|op| matches!(op, Op::KillCgroup { .. }));
    drop(first);
    until(|| !rig.containers.problems().is_empty()).await;

    drop(rig.start("other").await);
    rig.containers.wait("other").await.unwrap();
    assert!(rig.is_running("stuck"));
    assert!(rig.containers.problems()[0].contains("container stuck has not ended"));

    std::fs::write(members, "").unwrap();
    rig.containers.wait("stuck").await.unwrap();
    assert_eq!(rig.containers.problems(), [""; 0]);
}

#[tokio::test]
async fn a_class_is_not_given_out_again_until_its_removal_has_run() {
    let rig = Rig::new(Config {
        network: Some(true),
        ..Config::default()
    })
    .await;
    let class_of = |id| rig.containers.record(id).unwrap().allocation.notes["network"][1].clone();
    let first = rig.start("first").await;
    let was_tried = Arc::new(AtomicBool::new(false));
    let tried = was_tried.clone();
    rig.fail(move |op| {
        let is_removal = matches!(op, Op::RemoveClass { .. });
        tried.fetch_or(is_removal, Ordering::SeqCst);
        is_removal
    });
    drop(first);
    until(|| was_tried.load(Ordering::SeqCst)).await;

    let _second = rig.start("second").await;
    assert_ne!(class_of("second"), class_of("first"));
    rig.fail(|_| false);
    rig.containers.wait("first").await.unwrap();
    let _third = rig.start("third").await;
    assert_eq!(class_of("third"), class_of("first"));
    let done = rig.executor.done.lock().unwrap();
    assert_eq!(
        done.iter()
            .filter(|op| matches!(op, Op::RemoveClass { .. }))
            .count(),
        1
    );
    assert!(!done.iter().any(|op| matches!(op, Op::RemoveQdisc { .. })));
}

#[tokio::test]
async fn of_two_containers_that_end_together_one_removes_what_they_shared() {
    let rig = Rig::new(Config {
        network: Some(true),
        ..Config::default()
    })
    .await;
    drop((rig.start("a").await, rig.start("b").await));
    tokio::join!(rig.containers.wait("a"), rig.containers.wait("b"));
    assert!(
        rig.executor
            .done
            .lock()
            .unwrap()
            .iter()
            .any(|op| matches!(op, Op::RemoveQdisc { .. }))
    );
}

#[tokio::test]
async fn one_process_under_two_ids_at_once_becomes_one_container() {
    let (rig, process) = (Rig::new(Config::default()).await, sleeper());
    let start = |id| rig.try_start(id, ContainerKind::Run, &process);
    let (a, b) = tokio::join!(start("a"), start("b"));
    assert!(a.is_ok() != b.is_ok());
    assert_eq!(rig.containers.list().len(), 1);
    // The reply may have been lost.
    start(&rig.containers.list()[0].id).await.unwrap();
}

#[tokio::test]
async fn a_drain_that_begins_during_a_start_refuses_it() {
    let (rig, process) = (Rig::new(Config::default()).await, sleeper());
    let planning = rig.containers.0.shared_setup.write().await;
    let drain = async {
        until(|| rig.containers.0.locks.of("late".into()).available_permits() == 0).await;
        rig.host.node.change_drain(|_| Some(Drain::default()));
        drop(planning);
    };
    let (started, ()) = tokio::join!(rig.try_start("late", ContainerKind::Run, &process), drain);
    assert!(matches!(started, Err(ContainerError::Draining)));
    assert_eq!(rig.containers.list(), []);
}

#[tokio::test]
async fn a_full_disk_refuses_a_users_start_but_not_yarns_and_no_end() {
    let rig = Rig::new(Config::default()).await;
    let earlier = rig.start("earlier").await;
    rig.host
        .store
        .inject_faults(|_, _| Err(std::io::Error::from_raw_os_error(libc::ENOSPC)));
    let process = sleeper();
    let refused = rig
        .try_start("job", ContainerKind::Run, &process)
        .await
        .unwrap_err();
    assert!(refused.to_string().contains("No space"), "{refused}");
    assert_eq!(rig.containers.get("job"), None);
    rig.try_start("job", ContainerKind::Yarn, &process).await.unwrap();
    drop(earlier);
    rig.containers.wait("earlier").await.unwrap();

    let next_agents = Store::open_with_spare(&rig.host.dirs.state, Some(&rig.host.dirs.unsaved())).unwrap();
    let stored = next_agents
        .load::<crate::record::ContainerRecord>(crate::record::RECORDS)
        .unwrap();
    let states = Vec::from_iter(
        stored
            .iter()
            .map(|(id, record)| (id.as_str(), record.is_running())),
    );
    assert_eq!(states, [("earlier", false), ("job", true)]);
}

#[tokio::test]
async fn users_have_a_share_of_the_containers_that_the_descriptors_allow() {
    let rig = Rig::new(Config::default()).await;
    let _process = rig.start("model").await;
    let model = rig.containers.record("model").unwrap();
    let mut records = crate::record::Records::new();
    let mut fill = |caller: Caller| {
        for admitted in 0.. {
            let mut new = model.clone();
            new.allocation.id = format!("c{}", records.len());
            new.process.pid = records.len() as u32;
            new.launcher = caller.uid;
            let capacity = Capacity::new(
                Some(160),
                &NodeLimits {
                    all_users_percent: 15,
                    ..NodeLimits::default()
                },
            );
            let room = Room {
                records: &records,
                capacity,
                drain: None,
                now_ms: 0,
            };
            if room.admit(caller, &new, false).is_err() {
                return admitted;
            }
            records.insert(new.id().into(), new);
        }
        unreachable!()
    };
    let callers = [Caller::peer(61_001, None), Caller::peer(61_002, None), admin()];
    assert_eq!(callers.map(&mut fill), [2, 1, 17]);
}
