//! What the fuzzer checks of any message: it stops no replica, and puts nothing unsafe in a table.

use std::sync::Arc;

use yarn_sysfs_client::AppId;
use yarn_sysfs_node::table::{Listed, Outcome, Rules, Table};

use super::handover::Census;
use super::local::{Master, Saved};
use super::machine::Replica;
use super::message::Message;

/// `message` has passed [`Message::check`].
pub fn exercise(app: &AppId, message: &Message) {
    let rules = Rules {
        app,
        now: 0,
        max_members: 10,
        max_addresses: 10,
        listed: &Listed::default(),
    };
    // A follower, a node in a handover, and a leader.
    for (master, never_led) in [("peer", false), ("here", false), ("here", true)] {
        let mut replica = Replica::restore(0, Arc::new(Table::new("here".into())), Saved::default());
        replica.set_master(Master {
            attempt: 1,
            node: master.into(),
        });
        replica.set_census(Census {
            never_led,
            nodes: Some(["peer".into()].into()),
            ..Census::default()
        });
        let (promised, position) = Default::default();
        let enrolment = Message::Follow {
            promised,
            position,
            run: 0,
            is_retry: true,
        };
        for message in [enrolment, message.clone(), message.clone()] {
            replica.take_over();
            replica.receive(&"peer".into(), message);
            while replica.decide(&rules).is_some() {
                replica.published(Ok(Outcome::Done));
            }
            replica.flush();
        }
        for edit in replica.table().edits() {
            assert_eq!(edit.check(app), Ok(()));
        }
    }
}
