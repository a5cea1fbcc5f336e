use super::rig::{Fault, Held, READER, ROOMY, Rig, app, file, memfd};
use crate::inode::{Content, Extent, Inode, ROOT, State};
use crate::journal::{Change, check_format};
use crate::memory::SharedMemory;
use crate::protocol::{Entries, Patch};

fn many_files(count: usize, size: usize, byte: u8) -> Entries {
    app(
        "a",
        0,
        (0..count)
            .map(|index| (format!("c{index}"), file(vec![byte; size])))
            .collect(),
    )
}

fn open_journal(bytes: &[u8]) -> std::io::Result<Rig> {
    let journal = memfd();
    journal.write(0, bytes).unwrap();
    Rig::open([journal, memfd(), memfd()], Held::default(), ROOMY)
}

fn journal_of(transaction: &[u8]) -> Vec<u8> {
    let header = [1u64, 1].map(u64::to_le_bytes);
    [
        header.as_flattened(),
        &(transaction.len() as u32).to_le_bytes(),
        transaction,
    ]
    .concat()
}

fn named(content: Content) -> Inode {
    Inode {
        ino: 300,
        parent: ROOT,
        name: "f".into(),
        lineage: 4,
        scope: ROOT,
        state: State::Settled,
        mtime: 5,
        content,
    }
}

#[test]
fn records_keep_the_form_that_the_first_release_reads() {
    let contents = [
        (Content::Dir { owner: Some(7) }, &[0u8, 1, 7][..]),
        (Content::Inline(b"hi"[..].into()), b"\x01\x02hi"),
        (Content::Blob(Extent { offset: 8, size: 9 }), &[2, 8, 9]),
        (Content::Recipe(b"r"[..].into()), b"\x03\x01r"),
        (Content::Evicted { size: 6 }, &[4, 6]),
    ];
    for (content, bytes) in contents {
        let expected = [&[0, 0xac, 2, 1, 1, b'f', 4, 1, 1, 5], bytes].concat();
        assert_eq!(
            postcard::to_stdvec(&Change::Put(named(content))).unwrap(),
            expected
        );
    }
    let others = vec![
        Change::Mark(3, State::Sample),
        Change::Drop(3),
        Change::NextIno(4),
    ];
    assert_eq!(postcard::to_stdvec(&others).unwrap(), [3, 1, 3, 5, 2, 3, 3, 4]);
}

#[test]
fn a_journal_cut_at_any_byte_gives_a_state_that_the_tree_has_had() {
    let mut rig = Rig::new(ROOMY);
    let states = std::cell::RefCell::new(vec![rig.contents()]);
    for patch in [
        many_files(2, 3, 1),
        many_files(3, 3, 2),
        many_files(1, 0, 0),
        vec![("a".into(), Patch::Absent)],
    ] {
        rig.announce_observed(&patch, |rig| states.borrow_mut().push(rig.contents()))
            .unwrap();
    }
    let log = rig.files[..2]
        .iter()
        .max_by_key(|file| file.size().unwrap())
        .unwrap();
    let mut bytes = vec![0; log.size().unwrap() as usize];
    log.read(0, &mut bytes).unwrap();
    let mut replayed = Vec::new();
    for length in 0..=bytes.len() {
        let mut rig = open_journal(&bytes[..length]).unwrap();
        replayed.push(rig.contents());
        rig.announce(&many_files(1, 1, 9)).unwrap();
        assert_eq!(rig.restart().contents()["a/c0"], [9], "{length}");
    }
    replayed.dedup();
    assert_eq!(replayed, states.into_inner());
}

#[test]
fn a_fault_or_a_crash_at_any_point_of_a_compaction_loses_nothing() {
    for is_crash in [false, true] {
        let mut after = 0;
        loop {
            let mut rig = Rig::new(ROOMY);
            // Each settled change takes one step, so the later changes fall among the steps.
            for byte in [1, 2] {
                rig.announce(&many_files(36, 1000, byte)).unwrap();
            }
            assert!(
                rig.files[..2].iter().all(|file| file.size().unwrap() > 0),
                "no compaction is under way"
            );
            rig.plan(Some(Fault { after, is_crash }));
            for round in 0..7 {
                let change = vec![
                    (format!("c{}", 35 - 5 * round), file("new")),
                    (format!("c{round}"), Patch::Absent),
                ];
                if rig.announce(&vec![("a".into(), Patch::Within(change))]).is_err() && is_crash {
                    break;
                }
            }
            let is_past_the_end = rig.plan(None);
            let (contents, journal_bytes) = (rig.contents(), rig.journal_bytes());
            assert_eq!(rig.restart().contents(), contents, "{after}");
            if is_past_the_end {
                assert!(journal_bytes < 40_000, "the compaction did not finish");
                break;
            }
            after += 1;
        }
    }
}

#[test]
fn the_journal_follows_the_size_of_the_tree_and_numbers_are_not_used_again() {
    let mut rig = Rig::new(ROOMY);
    for byte in 0..8 {
        rig.announce(&many_files(200, 1000, byte)).unwrap();
        rig.sweep().unwrap();
        assert!(
            rig.journal_bytes() < 200 * 1050 * 3 / 2,
            "{}",
            rig.journal_bytes()
        );
    }
    let last = rig.find(READER, "a/c199").unwrap();
    rig.announce(&vec![("a".into(), Patch::Absent)]).unwrap();
    assert!(rig.journal_bytes() < 100);
    assert!(rig.restart().shared.lock().tree.new_ino() > last);
}

#[test]
fn an_empty_file_takes_what_the_limits_assume() {
    let mut rig = Rig::new(ROOMY);
    rig.announce(&many_files(2000, 0, 0)).unwrap();
    assert!(rig.journal_bytes() < 2000 * 32, "{}", rig.journal_bytes());
    assert!(size_of::<Inode>() <= 96, "{}", size_of::<Inode>());
}

#[test]
fn a_later_format_and_a_damaged_frame_are_refused_by_name() {
    let later = memfd();
    later
        .write(0, [2u64, 1].map(u64::to_le_bytes).as_flattened())
        .unwrap();
    assert!(
        check_format(&[memfd(), later])
            .unwrap_err()
            .to_string()
            .contains("has format 2")
    );
    assert!(
        open_journal(&journal_of(&[1, 9]))
            .err()
            .unwrap()
            .to_string()
            .contains("damaged at byte 16")
    );
}
