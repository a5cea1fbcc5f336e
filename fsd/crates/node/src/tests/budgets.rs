//! What users may take, and what is left for the others.

use futures_util::future::join_all;
use serde_json::json;
use yarn_sysfs_client::ByteSize;

use super::rig::{ALICE, BOB, Rig, YARN_APP, id, owner};
use crate::{NodeError, NodeLimits, Publication, Publish, Writer};

fn refusal(outcome: Result<Publication, NodeError>) -> (&'static str, &'static str) {
    match outcome {
        Err(NodeError::Share { key, percent_key, .. }) => (key, percent_key),
        Err(NodeError::Limit { key, .. }) => (key, ""),
        other => panic!("{other:?}"),
    }
}

fn components(count: usize) -> String {
    json!({"components": (0..count).map(|index| json!({"name": index})).collect::<Vec<_>>()}).to_string()
}

fn padded(size: usize) -> String {
    format!("{{{}}}", " ".repeat(size - 2))
}

#[tokio::test]
async fn users_who_take_all_they_can_leave_room_for_root_and_yarn() {
    let rig = Rig::new(NodeLimits {
        applications: 10,
        all_users_percent: 20,
        ..NodeLimits::default()
    })
    .await;
    rig.publish(Writer::User(ALICE), "a", "{}").await.unwrap();
    assert_eq!(
        refusal(rig.publish(Writer::User(ALICE), "b", "{}").await),
        ("applications", "user_percent")
    );
    rig.publish(Writer::User(BOB), "b", "{}").await.unwrap();
    assert_eq!(
        refusal(rig.publish(Writer::User(BOB + 1), "c", "{}").await),
        ("applications", "all_users_percent")
    );
    rig.node.claim_app(&id(YARN_APP), owner(ALICE)).await.unwrap();
    rig.node
        .add_app(Writer::Admin, &id("gift"), owner(ALICE), "api")
        .await
        .unwrap();
    rig.publish(Writer::Admin, "root", "{}").await.unwrap();
}

#[tokio::test]
async fn a_yarn_application_has_a_share_of_its_own() {
    let rig = Rig::new(NodeLimits {
        total_document_size: ByteSize(1000),
        ..NodeLimits::default()
    })
    .await;
    rig.publish(Writer::User(ALICE), "mine", &padded(100))
        .await
        .unwrap();
    rig.node.claim_app(&id(YARN_APP), owner(ALICE)).await.unwrap();
    let copy = async |size| {
        rig.node
            .publish(&id(YARN_APP), Publish::copy(padded(size).into(), None))
            .await
    };
    assert_eq!(refusal(copy(101).await), ("total_document_size", "user_percent"));
    copy(100).await.unwrap();
}

#[tokio::test]
async fn files_count_however_small_and_their_room_comes_back() {
    let rig = Rig::new(NodeLimits {
        total_derived_size: ByteSize(60 << 10),
        ..NodeLimits::default()
    })
    .await;
    for _ in 0..3 {
        rig.publish(Writer::Admin, "a", &components(100)).await.unwrap();
        assert_eq!(
            refusal(rig.publish(Writer::Admin, "b", &components(100)).await),
            ("total_derived_size", "")
        );
        assert!(rig.node.app(&id("b")).is_none());
        rig.node.remove_app(Writer::Admin, &id("a")).await.unwrap();
    }
}

#[tokio::test]
async fn writes_that_race_cannot_pass_a_total_together() {
    let rig = Rig::new(NodeLimits {
        total_document_size: ByteSize(300),
        ..NodeLimits::default()
    })
    .await;
    let (names, body) = (["a", "b", "c", "d", "e", "f"], padded(100));
    let outcomes = join_all(names.map(|name| rig.publish(Writer::Admin, name, &body))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 3);
}

#[tokio::test]
async fn what_was_accepted_loads_under_lower_limits_and_can_shrink() {
    let rig = Rig::new(NodeLimits::default()).await;
    rig.publish(Writer::Admin, "a", &components(50)).await.unwrap();
    let tight = NodeLimits {
        components: 10,
        total_derived_size: ByteSize(1),
        applications: 0,
        ..NodeLimits::default()
    };
    let rig = rig.restart(tight).await;
    assert!(rig.read("a", "components/49").is_some());
    rig.publish(Writer::Admin, "a", &components(5)).await.unwrap();
    assert_eq!(
        refusal(rig.publish(Writer::Admin, "a", &components(6)).await),
        ("total_derived_size", "")
    );
}

#[tokio::test]
async fn hosts_cannot_outgrow_the_largest_document() {
    let rig = Rig::new(NodeLimits {
        document_size: ByteSize(1000),
        ..NodeLimits::default()
    })
    .await;
    let container = json!({"hostname": "h".repeat(200), "ip": "::1,::2,::3,::4,::5,::6,::7,::8"});
    let document = json!({"components": [{"name": "a", "containers": [container]}]}).to_string();
    assert_eq!(
        refusal(rig.publish(Writer::Admin, "a", &document).await),
        ("document_size", "")
    );
}
