use proptest::prelude::*;
use yarn_sysfs_hadoop::scheduler_replies::Size;

use super::facts::{Facts, NodeState};
use super::model::{ClosedBy, Delay, Goal, Obstacle, Outcome, Shortfall, Step};
use super::simulation::{FULL, LABEL, MINIMUM, Simulation};

const DRAIN: Goal = Goal::Closed { force: false };
const SHRUNK: Outcome = Outcome::Closed(ClosedBy::Size);

fn shortfall(live_applications: u64) -> Shortfall {
    Shortfall {
        resource: "memory-mb".into(),
        elsewhere: 0,
        live_applications,
    }
}

#[test]
fn a_plain_drain_kills_nothing_whatever_came_before() {
    type Past = fn(&mut Simulation);
    let pasts: [(&str, Past); 3] = [
        ("a deadline", |yarn| {
            yarn.reach(Goal::Evicted);
            yarn.reach(Goal::Open);
        }),
        ("a cancelled decommission", |yarn| {
            yarn.decommission();
            yarn.recommission();
        }),
        ("release 0.1.0's record, and its expired timer", |yarn| {
            yarn.reach(Goal::Evicted);
            yarn.resize(FULL, None);
            let record = r#"{"full":{"memory_mb":8192,"vcores":8},"minimum":{"memory_mb":1024,"vcores":1}}"#;
            yarn.decider.capacity = serde_json::from_str(record).unwrap();
            yarn.restart_agent();
        }),
    ];
    for (past, happen) in pasts {
        let mut yarn = Simulation::new(&[2048]);
        happen(&mut yarn);
        assert!(yarn.request(2048) && yarn.request(1024), "{past}");
        let running = yarn.containers.clone();
        for _ in 0..60 {
            assert_eq!(yarn.reach(DRAIN), SHRUNK, "{past}");
            yarn.pass_a_day();
        }
        assert_eq!((&yarn.containers, yarn.size), (&running, MINIMUM), "{past}");
    }
}

#[test]
fn a_node_that_keeps_opportunistic_containers_is_not_shrunk_or_called_closed() {
    for has_drain_label in [false, true] {
        let mut yarn = Simulation::new(&[2048]);
        yarn.keeps_opportunistic = true;
        yarn.has_drain_label = has_drain_label;
        assert_eq!(yarn.reach(DRAIN), Outcome::Blocked(Obstacle::Opportunistic));
        assert_eq!((yarn.size, yarn.label.is_some()), (FULL, has_drain_label));
        assert!(matches!(
            yarn.reach(Goal::Closed { force: true }),
            Outcome::Closed(_)
        ));
        assert_eq!(yarn.reach(Goal::Open), Outcome::Open);
        yarn.decommission();
        assert!(matches!(yarn.reach(DRAIN), Outcome::Closed(_)));
    }
}

#[test]
fn a_decommission_is_left_alone_and_the_record_stays_right() {
    let mut yarn = Simulation::new(&[2048, 3072]);
    yarn.reach(DRAIN);
    yarn.decommission();
    assert_eq!(yarn.reach(DRAIN), Outcome::Closed(ClosedBy::Decommission));
    assert_eq!(yarn.reach(Goal::Open), Outcome::Restoring(Delay::Decommissioning));
    assert_eq!((yarn.killed, yarn.size.memory_mb), (0, 5120));
    yarn.containers.clear();
    yarn.recommission();
    assert_eq!((yarn.reach(Goal::Open), yarn.size), (Outcome::Open, FULL));
}

#[test]
fn no_size_of_a_decommission_is_ever_stored() {
    let mut yarn = Simulation::new(&[2048, 3072]);
    yarn.decommission();
    for goal in [DRAIN, Goal::Evicted] {
        assert_eq!(yarn.reach(goal), Outcome::Closed(ClosedBy::Decommission));
        assert_eq!(yarn.decider.capacity, None);
    }

    yarn.recommission();
    yarn.reach(DRAIN);
    yarn.resize(yarn.used(), Some(0));
    assert_eq!(yarn.reach(DRAIN), SHRUNK);
    assert_eq!(
        (yarn.reach(Goal::Open), yarn.size, yarn.killed),
        (Outcome::Open, FULL, 0)
    );
}

#[test]
fn a_labelled_node_gives_one_notice_unless_it_is_the_largest_or_has_gpus() {
    for (shortfall, has_gpu, notices) in [(None, false, 1), (Some(shortfall(1)), false, 0), (None, true, 0)] {
        let mut yarn = Simulation::new(&[2048, 2048]);
        yarn.has_drain_label = true;
        yarn.shortfall = shortfall;
        yarn.has_gpu = has_gpu;
        for _ in 0..2 {
            assert_eq!(yarn.reach(DRAIN), Outcome::Closed(ClosedBy::Label));
            yarn.restart_agent();
        }
        assert_eq!((yarn.notices, yarn.size, yarn.has_gpu), (notices, FULL, has_gpu));
        yarn.decommission();
        yarn.recommission();
        assert_eq!(yarn.killed, 0);
    }
}

#[test]
fn the_largest_node_stays_open_for_live_applications_unless_that_is_overruled() {
    for (goal, applications, is_blocked) in [
        (DRAIN, 1, true),
        (DRAIN, 0, false),
        (Goal::Closed { force: true }, 1, false),
        (Goal::Evicted, 1, false),
    ] {
        let mut yarn = Simulation::new(&[2048]);
        yarn.shortfall = Some(shortfall(applications));
        let outcome = yarn.reach(goal);
        if is_blocked {
            assert_eq!(
                (outcome, yarn.size),
                (Outcome::Blocked(Obstacle::Largest(shortfall(1))), FULL)
            );
        } else {
            assert_eq!(
                (outcome, yarn.decider.accepted_shortfall),
                (SHRUNK, yarn.shortfall),
                "{goal:?}"
            );
        }
    }
}

#[test]
fn a_node_reopens_if_the_other_large_one_shrank_at_the_same_moment() {
    let mut yarn = Simulation::new(&[2048]);
    yarn.goal = DRAIN;
    while yarn.size == FULL {
        assert_eq!(yarn.step(), None);
    }
    yarn.shortfall = Some(shortfall(1));
    assert!(matches!(yarn.reach(DRAIN), Outcome::Blocked(_)));
    assert_eq!(yarn.size, FULL);
}

#[test]
fn a_last_smallest_container_survives_a_failover_and_is_replaced_only_once() {
    let mut yarn = Simulation::new(&[1024]);
    yarn.reach(DRAIN);
    yarn.fail_over();
    assert_eq!((yarn.killed, yarn.state), (0, NodeState::Active));
    for expected in [true, false] {
        yarn.reach(DRAIN);
        yarn.containers.clear();
        assert_eq!(yarn.request(1024), expected);
    }
}

#[test]
fn the_record_is_kept_until_the_node_manager_has_the_full_size() {
    let mut yarn = Simulation::new(&[2048]);
    yarn.reach(DRAIN);
    yarn.goal = Goal::Open;
    while yarn.step().is_none() {}
    yarn.fail_over();
    assert_eq!(yarn.size, MINIMUM);
    yarn.reach(Goal::Open);
    assert_eq!((yarn.size, yarn.decider.has_changed_yarn()), (FULL, false));
}

#[test]
fn an_operators_size_or_label_during_a_drain_is_the_one_that_comes_back() {
    let smaller = Size {
        memory_mb: 4096,
        vcores: 4,
    };
    let mut yarn = Simulation::new(&[2048]);
    yarn.reach(DRAIN);
    yarn.resize(smaller, None);
    assert_eq!((yarn.reach(DRAIN), yarn.size), (SHRUNK, MINIMUM));

    yarn.has_drain_label = true;
    yarn.reach(DRAIN);
    yarn.label = Some("ssd".into());
    assert_eq!(
        (yarn.reach(DRAIN), yarn.size),
        (Outcome::Closed(ClosedBy::Label), smaller)
    );
    assert_eq!(yarn.label.as_deref(), Some(LABEL));
    yarn.reach(Goal::Open);
    assert_eq!(yarn.label.as_deref(), Some("ssd"));
}

#[test]
fn lost_custom_resources_are_reported_until_the_node_manager_restarts() {
    let mut yarn = Simulation::new(&[2048]);
    yarn.has_gpu = true;
    yarn.reach(DRAIN);
    assert_eq!(
        (yarn.reach(Goal::Open), yarn.size),
        (Outcome::Restoring(Delay::CustomResources), FULL)
    );
    yarn.restart_node_manager();
    yarn.restart_agent();
    yarn.has_gpu = true;
    assert_eq!((yarn.reach(Goal::Open), yarn.has_gpu), (Outcome::Open, true));
}

#[test]
fn nothing_is_claimed_of_a_scheduler_that_lags_or_cannot_resize() {
    let mut yarn = Simulation::new(&[]);
    yarn.reach(DRAIN);
    let lagging = Facts {
        scheduler_lags: true,
        ..yarn.facts()
    };
    assert_eq!(yarn.decider.next(DRAIN, &lagging), Step::ReadAgain);
    let old = Facts {
        size: None,
        ..yarn.facts()
    };
    assert_eq!(
        yarn.decider.next(DRAIN, &old),
        Step::Done(Outcome::Blocked(Obstacle::NoResizing))
    );
}

#[derive(Clone, Debug)]
enum Event {
    Want(Goal),
    /// Anything else can happen between two steps.
    Steps(u8),
    Request(u64),
    Finish,
    Heartbeat,
    Month,
    Decommission,
    Recommission,
    FailOver,
    RestartNodeManager,
    RestartAgent,
}

fn event() -> impl Strategy<Value = Event> {
    use Event::*;
    let others = vec![
        Finish,
        Heartbeat,
        Month,
        Decommission,
        Recommission,
        FailOver,
        RestartNodeManager,
        RestartAgent,
    ];
    prop_oneof![
        2 => prop::sample::select(vec![Goal::Open, DRAIN, DRAIN, Goal::Evicted]).prop_map(Want),
        5 => (1..8_u8).prop_map(Steps),
        2 => Just(Request(2048)),
        6 => prop::sample::select(others),
    ]
}

fn happen(yarn: &mut Simulation, event: Event) -> Result<(), TestCaseError> {
    let is_decommissioning = yarn.state == NodeState::Decommissioning;
    match event {
        Event::Want(goal) => yarn.goal = goal,
        Event::Steps(count) => {
            for _ in 0..count {
                if let Some(Outcome::Closed(ClosedBy::Label | ClosedBy::Size)) = yarn.step() {
                    prop_assert!(!yarn.request(MINIMUM.memory_mb), "a closed node has room");
                }
            }
        }
        Event::Request(megabytes) => _ = yarn.request(megabytes),
        Event::Finish => _ = yarn.containers.pop(),
        Event::Heartbeat => yarn.heartbeat(),
        Event::Month => {
            for _ in 0..30 {
                yarn.reach(yarn.goal);
                yarn.pass_a_day();
            }
        }
        Event::Decommission if yarn.state == NodeState::Active => yarn.decommission(),
        // YARN itself kills if it gives back a shrunk size, and `status` warns of that.
        Event::Recommission
            if is_decommissioning && yarn.used_mb() <= yarn.size_before_decommission.memory_mb =>
        {
            yarn.recommission();
        }
        // A new ResourceManager turns an excluded node away, drained or not.
        Event::FailOver if yarn.state == NodeState::Active => {
            yarn.heartbeat();
            yarn.fail_over();
        }
        Event::RestartNodeManager if !is_decommissioning => yarn.restart_node_manager(),
        Event::RestartAgent => yarn.restart_agent(),
        _ => {}
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn only_a_deadline_ends_a_container_and_the_capacity_comes_back(
        has_drain_label: bool,
        events in prop::collection::vec(event(), 0..60),
    ) {
        let mut yarn = Simulation::new(&[2048, 2048]);
        yarn.has_drain_label = has_drain_label;
        yarn.label = Some("ssd".into());
        for event in events {
            let killed = yarn.killed;
            happen(&mut yarn, event.clone())?;
            prop_assert!(yarn.killed == killed || yarn.goal == Goal::Evicted, "{event:?} killed: {yarn:#?}");
        }
        yarn.containers.clear();
        match yarn.state {
            NodeState::Decommissioning => yarn.recommission(),
            NodeState::Absent => yarn.restart_node_manager(),
            NodeState::Active => {}
        }
        prop_assert_eq!(yarn.reach(Goal::Open), Outcome::Open);
        prop_assert_eq!((yarn.size, yarn.label.as_deref()), (FULL, Some("ssd")));
        prop_assert!(!yarn.decider.has_changed_yarn());
    }
}
