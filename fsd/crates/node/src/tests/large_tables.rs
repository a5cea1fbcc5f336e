//! What follows a table change by change must equal what is made from the whole.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use yarn_sysfs_client::Member;
use yarn_sysfs_client::wire::members::{READY, STOPPED, UNREADY};

use super::rig::{Rig, address, id};
use crate::membership::{Derivation, Membership};
use crate::table::{Change, Edit, Row, RowId, Table};
use crate::{MemorySink, NodeLimits, TreeSink, Writer, render};

fn row(key: u32, component: &str, index: Option<u32>) -> Row {
    let member = Member {
        component: component.into(),
        index,
        instance: index.map(|index| format!("{component}-{index}")),
        hostname: Some(format!("host-{}", key % 3)),
        ip: Some(format!("192.0.2.{}", key % 4)),
        state: READY.into(),
        ..Member::default()
    };
    Row {
        key: key.to_string().into(),
        container: Some(format!("container_{}", key % 5)),
        member: Some(member),
        ..Row::default()
    }
}

fn any_edit(keys: u32) -> impl Strategy<Value = Edit> {
    let node = || prop::sample::select(&["", "other"][..]);
    let state = prop::sample::select(&[READY, UNREADY, STOPPED][..]);
    let put = (node(), 0..keys, "web|db", 0..keys, state, any::<bool>()).prop_map(
        |(node, key, component, index, state, chose_address)| {
            let mut row = row(key, &component, Some(index));
            row.chose_address = chose_address;
            row.member.as_mut().unwrap().state = state.into();
            Edit::PutRow(node.into(), row.into())
        },
    );
    let remove = (node(), 0..keys).prop_map(|(node, key)| {
        Edit::RemoveRow(RowId {
            node: node.into(),
            key: key.to_string().into(),
        })
    });
    prop_oneof![put, remove]
}

fn any_document() -> impl Strategy<Value = Value> {
    let container = (
        "(web|db)-[0-3]| web-1 |",
        "host-[0-2]||a b",
        "192\\.0\\.2\\.[0-3](,192\\.0\\.2\\.9)?|",
        "READY|STOPPED|INIT",
        "container_[0-4]|",
    )
        .prop_map(|(instance, hostname, ip, state, id)| {
            json!({"component_instance_name": instance, "hostname": hostname, "ip": ip, "state": state, "id": id})
        });
    let component = ("web|db|idle|a/b", prop::collection::vec(container, 0..5))
        .prop_map(|(name, containers)| json!({"name": name, "containers": containers}));
    prop::collection::vec(component, 0..3).prop_map(|components| json!({"components": components}))
}

fn batches(keys: u32, most: usize) -> impl Strategy<Value = Vec<Vec<Edit>>> {
    prop::collection::vec(prop::collection::vec(any_edit(keys), 1..most), 1..12)
}

proptest! {
    #[test]
    fn files_that_follow_a_table_are_those_of_the_whole(document in any_document(), batches in batches(5, 4)) {
        let document = bytes::Bytes::from(document.to_string());
        let (mut table, shown) = (Table::default(), MemorySink::default());
        let mut derivation = Derivation::new(Some(&document), Arc::default()).unwrap();
        shown.apply(render::members(derivation.membership(), None)).unwrap();
        for edits in batches {
            edits.iter().for_each(|edit| table.apply(edit));
            let changed = derivation.follow(table.clone().into(), || Ok(Some(document.clone()))).unwrap();
            shown.apply(render::members(derivation.membership(), Some(&changed))).unwrap();

            let (whole, expected) = (Membership::of_stored(Some(&document), &table).unwrap(), MemorySink::default());
            expected.apply(render::members(&whole, None)).unwrap();
            for file in ["members", "hosts", "etc-hosts", "components/web", "components/db", "components/idle"] {
                prop_assert_eq!(shown.read(file), expected.read(file), "{}", file);
            }
            prop_assert_eq!(&derivation.membership().identities, &whole.identities);
        }
    }

    #[test]
    fn the_edits_since_a_table_make_the_later_one(batches in batches(200, 200)) {
        let mut table = Table::default();
        for edits in batches {
            let mut earlier = table.clone();
            edits.iter().for_each(|edit| table.apply(edit));
            table.edits_since(&earlier).iter().for_each(|edit| earlier.apply(edit));
            prop_assert_eq!(earlier.edits(), table.edits());
        }
    }
}

async fn change(rig: &Rig, change: Change) {
    let app = id("shop");
    let made = rig.node.change_table(Writer::Admin, &app, change, || true);
    made.await.unwrap();
}

async fn with_members(count: u32) -> Rig {
    let rig = Rig::new(NodeLimits::default()).await;
    rig.publish(Writer::Admin, "shop", "{}").await.unwrap();
    for key in 0..count {
        let row = row(key, "web", None).into();
        let keep_readiness = false;
        change(&rig, Change::Join { row, keep_readiness }).await;
    }
    rig
}

fn stored_rows(rig: &Rig) -> usize {
    let record: Value = rig.store.get("apps", "shop").unwrap().unwrap();
    record["registrations"].as_array().unwrap().len()
}

#[tokio::test]
async fn a_large_table_comes_back_whole_after_a_crash_at_any_change() {
    let mut rig = with_members(170).await;
    let mut was_in_parts = false;
    for key in 0..50 {
        change(&rig, Change::Leave(key.to_string().into())).await;
        was_in_parts |= stored_rows(&rig) != 169 - key;
        if key % 7 == 6 {
            let members = rig.read("shop", "members");
            rig = rig.restart(NodeLimits::default()).await;
            assert_eq!(rig.read("shop", "members"), members);
            assert_eq!(members.unwrap().lines().count(), 169 - key);
        }
    }
    assert!(was_in_parts);
}

#[tokio::test]
async fn addresses_alone_do_not_keep_rewriting_a_large_table() {
    let mut rig = with_members(130).await;
    let whole = |rig: &Rig| rig.store.get::<Value>("apps", "shop").unwrap();
    for round in 0..2 {
        rig = rig.restart(NodeLimits::default()).await;
        let mut whole_writes = 0;
        for number in 0..40 {
            let before = whole(&rig);
            let address = address(&format!("a{round}-{number}"));
            change(&rig, Change::MasterAddress(address.into())).await;
            whole_writes += usize::from(whole(&rig) != before);
        }
        // The first, and then every 17th.
        assert_eq!(whole_writes, 3);
    }
    let addresses = rig.read("shop", "addresses.json");
    let rig = rig.restart(NodeLimits::default()).await;
    assert!(rig.read("shop", "addresses/a1-39").is_some());
    assert_eq!(rig.read("shop", "addresses.json"), addresses);
}

#[tokio::test]
async fn an_agent_that_ends_leaves_whole_records_and_a_removal_leaves_nothing() {
    let rig = with_members(131).await;
    assert_eq!(stored_rows(&rig), 128);
    rig.node.close().await;
    assert_eq!(stored_rows(&rig), 131);
    change(&rig, Change::Leave("0".into())).await;
    assert_eq!(stored_rows(&rig), 130);

    rig.node.remove_app(Writer::Admin, &id("shop")).await.unwrap();
    assert!(rig.store.load::<Value>("table-changes").unwrap().is_empty());
}
