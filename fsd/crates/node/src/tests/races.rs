//! Changes that meet at one application.

use std::sync::Arc;

use futures_util::future::join_all;
use yarn_sysfs_store::Operation;

use super::rig::{ALICE, BOB, Latch, Rig, YARN_APP, id, owner, until};
use crate::{NodeError, NodeLimits, Publish, Writer};

#[tokio::test]
async fn a_squatter_who_keeps_adding_never_gets_the_view() {
    let (rig, app) = (Rig::new(NodeLimits::default()).await, id(YARN_APP));
    for claim_after in 0..6 {
        let squat = || rig.publish(Writer::User(BOB), YARN_APP, r#"{"forged":1}"#);
        let (_, claimed, _) = tokio::join!(
            join_all((0..claim_after).map(|_| squat())),
            rig.node.claim_app(&app, owner(ALICE)),
            join_all((0..3).map(|_| squat())),
        );
        assert_eq!(claimed.unwrap().owner, owner(ALICE));
        assert_eq!(rig.node.app(&app).unwrap().owner, owner(ALICE));
        assert_eq!(rig.read(YARN_APP, "service.json"), None);
        assert!(rig.node.remove_app(Writer::Admin, &app).await.unwrap());
    }
}

#[tokio::test]
async fn a_copy_from_yarn_never_reaches_a_view_that_was_taken_since_the_claim() {
    let (rig, app) = (Rig::new(NodeLimits::default()).await, id(YARN_APP));
    rig.node.claim_app(&app, owner(ALICE)).await.unwrap();
    rig.node.remove_app(Writer::User(ALICE), &app).await.unwrap();
    rig.node
        .add_app(Writer::User(BOB), &app, owner(BOB), "api")
        .await
        .unwrap();
    let copied = rig
        .node
        .publish(&app, Publish::copy(r#"{"secret":1}"#.into(), None))
        .await;
    assert!(matches!(copied, Err(NodeError::NotOwner(_))), "{copied:?}");
    assert_eq!(rig.read(YARN_APP, "service.json"), None);
}

#[tokio::test]
async fn of_writes_that_expect_one_version_exactly_one_wins() {
    let (rig, app) = (Rig::new(NodeLimits::default()).await, id("shop"));
    let seen = rig.publish(Writer::Admin, "shop", "{}").await.unwrap().version;
    let body = |writer| format!(r#"{{"by":{writer}}}"#);
    let outcomes =
        join_all((0..8).map(|n| rig.node.publish(&app, Publish::copy(body(n).into(), seen)))).await;
    let winner = outcomes.iter().position(Result::is_ok).unwrap();
    assert_eq!(
        outcomes
            .iter()
            .filter(|it| matches!(it, Err(NodeError::VersionMismatch(_))))
            .count(),
        7
    );
    assert_eq!(rig.read("shop", "service.json"), Some(body(winner)));
}

#[tokio::test]
async fn a_version_lasts_through_a_restart_and_never_comes_back() {
    let (rig, app) = (Rig::new(NodeLimits::default()).await, id("shop"));
    let first = rig.publish(Writer::Admin, "shop", "{}").await.unwrap().version;
    assert_eq!(
        rig.publish(Writer::Admin, "shop", "{}").await.unwrap().version,
        first
    );
    let rig = rig.restart(NodeLimits::default()).await;
    assert_eq!(rig.node.app(&app).unwrap().version, first);
    rig.node.remove_app(Writer::Admin, &app).await.unwrap();
    assert!(rig.publish(Writer::Admin, "shop", "{}").await.unwrap().version > first);
}

#[tokio::test]
async fn a_users_backlog_holds_two_threads_and_delays_no_admin() {
    let rig = Rig::new(NodeLimits::default()).await;
    let latch = Arc::new(Latch::default());
    let held = latch.clone();
    rig.store.inject_faults(move |operation, path| {
        if operation == Operation::Write && path.to_string_lossy().contains("flood") {
            held.pass();
        }
        Ok(())
    });
    let names: Vec<_> = (0..40).map(|index| format!("flood{index}")).collect();
    let flood = join_all(
        names
            .iter()
            .map(|name| rig.publish(Writer::User(BOB), name, "{}")),
    );
    let others = async {
        until(|| latch.arrivals() == 2).await;
        rig.publish(Writer::Admin, "root", "{}").await.unwrap();
        rig.publish(Writer::User(ALICE), "alice", "{}").await.unwrap();
        assert_eq!(latch.arrivals(), 2);
        latch.open();
    };
    assert!(tokio::join!(flood, others).0.iter().all(Result::is_ok));
}
