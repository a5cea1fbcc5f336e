//! A disk or a tree that fails, stalls and comes back.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use yarn_sysfs_store::Operation;

use super::rig::{ALICE, BOB, Latch, Rig, address, id, until};
use crate::table::{Change, Outcome};
use crate::{ContainerFiles, Drain, Node, NodeError, NodeLimits, Views, Writer};

const OLD: &str = r#"{"v":1}"#;
const NEW: &str = r#"{"v":2}"#;

async fn with_a_document() -> Rig {
    let rig = Rig::new(NodeLimits::default()).await;
    rig.publish(Writer::Admin, "shop", OLD).await.unwrap();
    rig
}

fn fail(rig: &Rig, failing: &'static [Operation]) {
    rig.store
        .inject_faults(|operation, _| match failing.contains(&operation) {
            true => Err(ErrorKind::StorageFull.into()),
            false => Ok(()),
        });
}

#[tokio::test]
async fn a_failed_write_changes_nothing() {
    let rig = with_a_document().await;
    fail(&rig, &[Operation::Write]);
    for app in ["shop", "other"] {
        assert!(matches!(
            rig.publish(Writer::Admin, app, NEW).await,
            Err(NodeError::Store(_))
        ));
    }
    assert_eq!(rig.read("shop", "service.json").unwrap(), OLD);
    assert_eq!(rig.node.apps().len(), 1);
}

#[tokio::test]
async fn a_version_that_readers_saw_stays_when_its_sync_fails() {
    let rig = with_a_document().await;
    fail(&rig, &[Operation::Sync]);
    assert!(matches!(
        rig.publish(Writer::Admin, "shop", NEW).await,
        Err(NodeError::NotDurable(_))
    ));
    // The disk is known to be bad now, so neither a repeat nor a later version is shown or acknowledged.
    for body in [NEW, r#"{"v":3}"#] {
        assert!(matches!(
            rig.publish(Writer::Admin, "shop", body).await,
            Err(NodeError::Store(_))
        ));
        assert_eq!(rig.read("shop", "service.json").unwrap(), NEW);
    }
    assert_eq!(
        rig.restart(NodeLimits::default())
            .await
            .read("shop", "service.json")
            .unwrap(),
        NEW
    );
}

async fn set_address(node: &Node) -> Result<Option<Outcome>, NodeError> {
    node.change_table(
        Writer::Admin,
        &id("shop"),
        Change::MasterAddress(address("am").into()),
        || true,
    )
    .await
}

#[tokio::test]
async fn an_address_whose_sync_failed_is_not_acknowledged_the_second_time() {
    let rig = with_a_document().await;
    fail(&rig, &[Operation::Sync]);
    for _ in 0..2 {
        assert!(set_address(&rig.node).await.is_err());
    }
    fail(&rig, &[]);
    set_address(&rig.node).await.unwrap();
    assert_eq!(rig.store.unsaved(), 0);
}

#[tokio::test]
async fn an_address_that_readers_saw_outlives_a_crash_before_its_sync() {
    let (rig, latch) = (with_a_document().await, Arc::new(Latch::default()));
    let stalled = latch.clone();
    rig.store.inject_faults(move |operation, _| {
        (operation == Operation::Sync).then(|| stalled.pass());
        Ok(())
    });
    let node = rig.node.clone();
    tokio::spawn(async move { set_address(&node).await });
    until(|| latch.arrivals() == 1).await;
    assert_eq!(rig.read("shop", "addresses/am").unwrap(), "h:1\n");
    assert_eq!(
        rig.restart(NodeLimits::default())
            .await
            .read("shop", "addresses/am")
            .unwrap(),
        "h:1\n"
    );
    latch.open();
}

#[tokio::test]
async fn a_failed_read_is_not_taken_for_no_document() {
    let rig = with_a_document().await;
    fail(&rig, &[Operation::Read]);
    rig.node.context.mark_dirty(&id("shop"));
    rig.node.sync_views(Views::All).await.unwrap();
    assert!(rig.node.document(Writer::Admin, &id("shop")).await.is_err());
    assert_eq!(rig.read("shop", "service.json").unwrap(), OLD);
}

#[tokio::test]
async fn a_view_that_missed_a_change_is_repaired() {
    let rig = with_a_document().await;
    rig.tree.is_failing.store(true, Ordering::SeqCst);
    assert!(matches!(
        rig.publish(Writer::Admin, "shop", NEW).await,
        Err(NodeError::Announce(_))
    ));
    rig.tree.is_failing.store(false, Ordering::SeqCst);
    until(|| rig.read("shop", "service.json").unwrap() == NEW).await;
}

#[tokio::test]
async fn a_removal_on_a_bad_disk_takes_effect_and_hands_nothing_on() {
    let rig = Rig::new(NodeLimits::default()).await;
    rig.publish(Writer::User(ALICE), "shop", OLD).await.unwrap();
    fail(&rig, &[Operation::Remove]);
    assert!(matches!(
        rig.node.remove_app(Writer::Admin, &id("shop")).await,
        Err(NodeError::NotDurable(_))
    ));
    assert_eq!(rig.read("shop", "service.json"), None);
    fail(&rig, &[]);
    rig.node
        .add_app(Writer::User(BOB), &id("shop"), super::rig::owner(BOB), "api")
        .await
        .unwrap();
    until(|| rig.store.unsaved() == 0).await;
    let app = rig
        .restart(NodeLimits::default())
        .await
        .node
        .app(&id("shop"))
        .unwrap();
    assert_eq!((app.owner.uid, app.document_bytes), (BOB, None));
}

#[tokio::test]
async fn a_drain_and_a_container_reach_a_view_whose_publish_waits_for_the_disk() {
    let rig = with_a_document().await;
    let latch = Arc::new(Latch::default());
    let held = latch.clone();
    rig.store.inject_faults(move |_, _| {
        held.pass();
        Ok(())
    });
    let meanwhile = async {
        until(|| latch.arrivals() == 1).await;
        let files = ContainerFiles {
            own_hosts: None,
            limits: "{}".into(),
            usage_recipe: "{}".into(),
        };
        rig.node
            .set_containers(&id("shop"), [("job".into(), files)].into())
            .await
            .unwrap();
        let pending = rig.node.change_drain(|_| Some(Drain::default()));
        assert!(rig.node.drain().is_some());
        rig.node.sync_views(Views::WithContainers).await.unwrap();
        assert!(rig.read("shop", "node.json").unwrap().contains("draining"));
        assert!(rig.read("shop", "containers/job/limits.json").is_some());
        latch.open();
        pending.stored().await.unwrap();
    };
    tokio::join!(rig.publish(Writer::Admin, "shop", NEW), meanwhile)
        .0
        .unwrap();
    assert!(rig.restart(NodeLimits::default()).await.node.drain().is_some());
}
