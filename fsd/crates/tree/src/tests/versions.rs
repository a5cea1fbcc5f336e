use std::cell::RefCell;
use std::sync::{Arc, Mutex, mpsc};

use yarn_sysfs_base::lock;

use super::rig::{ANNOUNCER, READER, ROOMY, Rig, app, file};
use crate::filesystem::Lookup;
use crate::inode::ROOT;
use crate::protocol::{Caller, Patch, Step};
use crate::sampler::Sampler;
use crate::versions::PinLimits;

const USER: u32 = 54_321;

fn publish(rig: &mut Rig, name: &str, owner: u32, bytes: Vec<u8>) -> u64 {
    rig.done.clear();
    rig.announce(&app(name, owner, vec![("f".into(), file(bytes))]))
        .unwrap();
    rig.hold(&format!("{name}/f"))
}

#[test]
fn a_version_past_the_limit_is_unlinked_once_and_touched_for_as_long_as_it_is_open() {
    let mut rig = Rig::new(PinLimits { versions: 2, ..ROOMY });
    let oldest = publish(&mut rig, "a", 0, vec![0]);
    for version in 1..=12 {
        publish(&mut rig, "a", 0, vec![version]);
        assert!(rig.done.contains(&Step::TouchVersion(oldest)), "{version}");
        assert_eq!(
            rig.done.contains(&Step::UnlinkVersion(oldest)),
            version == 3,
            "{version}"
        );
        assert_eq!(rig.read(oldest).is_some(), version < 5, "{version}");
        rig = rig.restart();
    }
    let most = rig.shared.lock().tree.inode_count();
    for version in 13..30 {
        publish(&mut rig, "a", 0, vec![version]);
    }
    assert_eq!(rig.shared.lock().tree.inode_count(), most);
}

#[test]
fn deferred_versions_are_touched_once_for_a_burst_and_also_after_a_crash() {
    let mut rig = Rig::new(ROOMY);
    let oldest = publish(&mut rig, "a", 0, vec![0]);
    let newest = (1..50)
        .map(|version| publish(&mut rig, "a", 0, vec![version]))
        .last()
        .unwrap();
    publish(&mut rig, "a", 0, vec![50]);
    assert_eq!(
        rig.done,
        [Step::WriteAndReadAhead("a/f".into()), Step::TouchVersion(newest)]
    );
    publish(&mut rig, "a", 0, vec![50]);
    assert_eq!(rig.done, [], "equal content raises nothing");
    rig = rig.restart();
    rig.resume();
    assert_eq!((rig.done.len(), &rig.done[0]), (50, &Step::TouchVersion(oldest)));

    publish(&mut rig, "a", 0, vec![50]);
    assert_eq!(rig.done, []);
    publish(&mut rig, "a", 0, vec![51]);
    rig.deferred.clear();
    rig.shared
        .lock()
        .stage(
            1,
            Caller {
                process: 20,
                ..ANNOUNCER
            },
            &Vec::new(),
            || None,
        )
        .unwrap();
    publish(&mut rig, "a", 0, vec![51]);
    assert_eq!(
        rig.deferred.len(),
        1,
        "the next agent makes up for a backlog that was lost"
    );
}

#[test]
fn a_file_that_nobody_has_read_is_visible_in_its_turn_and_announced_last() {
    let mut rig = Rig::new(ROOMY);
    let patch = |version| {
        app(
            "a",
            0,
            ["read", "unread", "last"]
                .map(|name| (name.into(), file([version])))
                .into(),
        )
    };
    let written = |name: &str| Step::Write(format!("a/{name}"));
    let cached = |name: &str| Step::WriteAndReadAhead(format!("a/{name}"));
    rig.announce(&patch(0)).unwrap();
    rig.announce(&patch(1)).unwrap();
    rig.find(READER, "a/read");
    rig.done.clear();
    let seen = RefCell::new(Vec::new());
    let look = |rig: &Rig| {
        let dir = rig.find(READER, "a").unwrap();
        let Lookup::Found { ino, ttl } = rig.shared.lock().lookup(READER, dir, "unread") else {
            panic!()
        };
        seen.borrow_mut().push((rig.read(ino).unwrap()[0], ttl.is_zero()));
    };
    rig.announce_observed(&patch(2), look).unwrap();
    assert_eq!(rig.done, [cached("read"), written("last"), written("unread")]);
    assert_eq!(
        seen.into_inner(),
        [(1, true), (2, false), (2, false)],
        "the old one must not be cached"
    );

    // Without another look-up, each file soon counts as unread again.
    let later = [
        [cached("read"), cached("unread"), written("last")],
        [written("read"), cached("unread"), written("last")],
        [written("unread"), written("last"), written("read")],
        [written("last"), written("read"), written("unread")],
    ];
    for (version, steps) in (3..).zip(later) {
        rig.done.clear();
        rig.announce(&patch(version)).unwrap();
        assert_eq!(rig.done, steps, "{version}");
    }
}

#[test]
fn an_ordinary_users_applications_share_four_times_the_limit() {
    let mut rig = Rig::new(PinLimits {
        bytes: 10_000,
        ..ROOMY
    });
    let mut first_versions = |prefix: &str, owner| -> Vec<_> {
        let replace_once = |index| {
            let name = format!("{prefix}{index}");
            let first = publish(&mut rig, &name, owner, vec![1; 10_000]);
            publish(&mut rig, &name, owner, vec![2]);
            first
        };
        (0..6).map(replace_once).collect()
    };
    let (roots, users) = (first_versions("r", 0), first_versions("u", USER));
    rig.sweep().unwrap();
    let readable = |versions: &[u64]| {
        versions
            .iter()
            .map(|ino| rig.read(*ino).is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!(readable(&roots), [true; 6]);
    assert_eq!(readable(&users), [false, false, true, true, true, true]);
    publish(&mut rig, "u0", USER, vec![3]);
    assert!(rig.done.contains(&Step::TouchVersion(users[0])));
}

#[test]
fn a_slow_sample_holds_up_nothing_and_a_failed_one_is_an_error() {
    static CGROUP: Mutex<()> = Mutex::new(());
    let mut rig = Rig::new(ROOMY);
    let recipes = ["good", "bad"].map(|name| (name.to_owned(), Patch::Sampled(name.into())));
    rig.announce(&recipes.to_vec()).unwrap();
    let shared = Arc::new(rig.shared);
    let sampler = Sampler::start(shared.clone(), |recipe| {
        let _reading = lock(&CGROUP);
        if recipe == b"good" {
            Ok("42".into())
        } else {
            Err(rustix::io::Errno::MFILE.into())
        }
    });
    let (sampler, stalled) = (sampler.unwrap(), lock(&CGROUP));
    let (sender, outcomes) = mpsc::channel();
    for name in ["good", "bad"] {
        let Lookup::NeedsSample(file) = shared.lock().lookup(READER, ROOT, name) else {
            panic!("{name}")
        };
        let sender = sender.clone();
        sampler.request(file, move |sampled| sender.send(sampled).unwrap());
    }
    assert!(matches!(
        shared.lock().lookup(READER, ROOT, "other"),
        Lookup::Missing
    ));
    assert!(outcomes.try_recv().is_err());
    drop(stalled);
    sampler.wait_until_idle();
    let (sample, _) = outcomes.try_recv().unwrap().unwrap();
    assert_eq!(shared.lock().tree.get(sample).unwrap().size(), 2);
    assert!(outcomes.try_recv().unwrap().is_err());
}
