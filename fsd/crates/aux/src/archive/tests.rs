use std::io::{Cursor, Write};

use EntryType::{Char, Directory, Link, Regular, Symlink};
use proptest::prelude::*;

use super::*;

const ROOMY: ArchiveLimits = ArchiveLimits {
    bytes: 100,
    entries: 10,
};

/// Writes names straight into the header, since the crate's builder refuses the bad ones.
fn tar_of(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        let (content, link) = if *kind == Regular {
            (*text, "")
        } else {
            ("", *text)
        };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o6777);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(name: &str, content: &str) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer
        .start_file(name, zip::write::SimpleFileOptions::default())
        .unwrap();
    writer.write_all(content.as_bytes()).unwrap();
    writer.finish().unwrap().into_inner()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Unpacks into `out` beside a file, and checks that nothing but `out` changed.
fn attempt(archive: &[u8], limits: ArchiveLimits) -> (tempfile::TempDir, Result<()>) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("b"), "untouched").unwrap();
    let outcome = unpack(Cursor::new(archive), &dir.path().join("out"), limits);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(dir.path().join("b")).unwrap(), "untouched");
    (dir, outcome)
}

#[test]
fn each_format_unpacks_without_special_modes() {
    let tar = tar_of(&[
        (Directory, "./", ""),
        (Symlink, "bin/run", "../h"),
        (Regular, "./x/f", "hi"),
        (Link, "h", "x/f"),
    ]);
    for (archive, mode) in [
        (gzipped(&tar), 0o755),
        (tar, 0o755),
        (zip_of("bin\\run", "hi"), 0o644),
    ] {
        let (dir, outcome) = attempt(&archive, ROOMY);
        outcome.unwrap();
        let file = dir.path().join("out/bin/run");
        assert_eq!(fs::read_to_string(&file).unwrap(), "hi");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o7777, mode);
    }
}

#[test]
fn links_may_point_anywhere_and_are_never_followed() {
    let links = [
        ("bin/python", "/usr/bin/python3"),
        ("bin/python3", "python"),
        ("up", "../b"),
        ("lost", "no/such"),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, target) in links {
        zip.add_symlink(name, target, zip::write::SimpleFileOptions::default())
            .unwrap();
    }
    for archive in [
        tar_of(&links.map(|(name, target)| (Symlink, name, target))),
        zip.finish().unwrap().into_inner(),
    ] {
        let (dir, outcome) = attempt(&archive, ROOMY);
        outcome.unwrap();
        for (name, target) in links {
            assert_eq!(
                fs::read_link(dir.path().join("out").join(name)).unwrap(),
                Path::new(target)
            );
        }
    }
}

#[test]
fn a_later_entry_replaces_a_link_and_a_hard_link_copies_one() {
    let entries = [
        (Symlink, "l", "../b"),
        (Link, "h", "./l"),
        (Regular, "./l", "new"),
    ];
    let (dir, outcome) = attempt(&tar_of(&entries), ROOMY);
    outcome.unwrap();
    assert_eq!(fs::read_to_string(dir.path().join("out/l")).unwrap(), "new");
    assert_eq!(
        fs::read_link(dir.path().join("out/h")).unwrap(),
        Path::new("../b")
    );
}

#[test]
fn a_bad_archive_is_refused_by_cause() {
    let whole = gzipped(&tar_of(&[(Regular, "f", "hello")]));
    let big = "x".repeat(101);
    let rows = [
        ("parent", tar_of(&[(Regular, "../b", "x")]), "outside"),
        ("absolute", tar_of(&[(Regular, "/dev/null/f", "x")]), "outside"),
        ("zip parent", zip_of("a/../../b", "x"), "outside"),
        ("hard link", tar_of(&[(Link, "h", "../b")]), "outside"),
        (
            "hard link through a link",
            tar_of(&[(Symlink, "l", ".."), (Link, "h", "l/b")]),
            "entry \"h\"",
        ),
        (
            "link through a link",
            tar_of(&[(Symlink, "l", ".."), (Symlink, "l/c", "b")]),
            "link \"l\"",
        ),
        (
            "directory through a link",
            tar_of(&[(Symlink, "l", ".."), (Directory, "l/c", "")]),
            "link \"l\"",
        ),
        (
            "through a link",
            tar_of(&[(Symlink, "l", ".."), (Regular, "l/b", "x")]),
            "link \"l\"",
        ),
        ("device", tar_of(&[(Char, "null", "")]), "device"),
        (
            "size",
            tar_of(&[(Regular, "f", &big)]),
            "max_archive_size (100 bytes)",
        ),
        ("zip size", zip_of("f", &big), "max_archive_size (100 bytes)"),
        (
            "entries",
            tar_of(&[(Directory, "d", ""); 11]),
            "max_archive_entries (10)",
        ),
        ("cut short", whole[..whole.len() - 6].to_vec(), "damaged"),
        ("not an archive", big.repeat(9).into_bytes(), "not a tar"),
        ("no bytes", Vec::new(), "empty"),
    ];
    for (case, archive, cause) in rows {
        let error = format!("{:#}", attempt(&archive, ROOMY).1.expect_err(case));
        assert!(error.contains(cause), "{case}: {error}");
    }
}

proptest! {
    #[test]
    fn nothing_is_written_outside(
        entries in prop::collection::vec(
            (prop::sample::select(vec![Regular, Directory, Link, Symlink]), "[ab](/[ab])?", r"(\.\.?|a|b)(/(\.\.|a|b))?"),
            1..6,
        )
    ) {
        let entries: Vec<_> = entries.iter().map(|(kind, name, text)| (*kind, &name[..], &text[..])).collect();
        drop(attempt(&tar_of(&entries), ROOMY));
    }
}
