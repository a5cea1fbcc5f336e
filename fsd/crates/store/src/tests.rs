//! The store on a disk that fails, stalls and comes back.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;

use crate::disk::Operation;
use crate::documents::{DocumentHeader, StoredDocument, checksum};
use crate::health::DiskTrouble;
use crate::records::{Durability, Store};

fn open(dir: &TempDir) -> Store {
    Store::open_with_spare(&dir.path().join("state"), Some(&dir.path().join("spare"))).unwrap()
}

fn fail(store: &Store, failing: &'static [Operation]) {
    store.inject_faults(|operation, _| match failing.contains(&operation) {
        true => Err(io::Error::from(ErrorKind::StorageFull)),
        false => Ok(()),
    });
}

fn on_disk(dir: &TempDir, key: &str) -> Option<String> {
    std::fs::read_to_string(dir.path().join(format!("state/kind/{key}.json"))).ok()
}

async fn until(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .expect("the condition never came true");
}

fn header(document: &[u8], version: u64) -> DocumentHeader {
    DocumentHeader {
        bytes: document.len() as u64,
        crc32: checksum(document),
        version,
    }
}

#[tokio::test]
async fn a_refused_write_keeps_the_old_record_and_shows_until_the_disk_is_back() {
    for failing in [&[Operation::Write], &[Operation::Sync]] {
        let dir = TempDir::new().unwrap();
        let store = open(&dir);
        store
            .put("kind", "a", &1, Durability::Synced)
            .stored()
            .await
            .unwrap();
        fail(&store, failing);
        store
            .put("kind", "a", &2, Durability::Synced)
            .stored()
            .await
            .unwrap_err();
        store.inspect().await;
        assert!(matches!(store.trouble(), Some(DiskTrouble::Failing(_))));
        assert_eq!(store.get("kind", "a").unwrap(), Some(1));

        fail(&store, &[]);
        store.inspect().await;
        until(|| store.problems().is_empty()).await;
    }
}

#[tokio::test]
async fn a_deferred_write_is_read_at_once_and_stored_when_the_disk_allows() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir);
    store
        .put("kind", "gone", &0, Durability::Synced)
        .stored()
        .await
        .unwrap();
    fail(&store, &[Operation::Write, Operation::Remove]);
    store
        .put("kind", "a", &1, Durability::Eventual)
        .stored()
        .await
        .unwrap_err();
    store
        .put("kind", "a", &2, Durability::Eventual)
        .stored()
        .await
        .unwrap_err();
    store.remove("kind", "gone").stored().await.unwrap_err();
    assert_eq!(store.load("kind").unwrap(), [("a".to_owned(), 2)]);
    assert_eq!((on_disk(&dir, "a"), store.unsaved()), (None, 2));

    fail(&store, &[]);
    until(|| store.unsaved() == 0).await;
    assert_eq!(
        (on_disk(&dir, "a"), on_disk(&dir, "gone")),
        (Some("2".into()), None)
    );
    assert!(store.trouble().is_none());
}

#[tokio::test]
async fn the_next_agent_finishes_a_deferred_write_and_never_repeats_it() {
    let dir = TempDir::new().unwrap();
    let first = open(&dir);
    first
        .put("kind", "gone", &0, Durability::Synced)
        .stored()
        .await
        .unwrap();
    fail(&first, &[Operation::Write, Operation::Remove]);
    first
        .put("kind", "a", &1, Durability::Eventual)
        .stored()
        .await
        .unwrap_err();
    first.remove("kind", "gone").stored().await.unwrap_err();
    drop(first);

    let second = open(&dir);
    assert_eq!(second.load("kind").unwrap(), [("a".to_owned(), 1)]);
    second
        .put("kind", "a", &2, Durability::Synced)
        .stored()
        .await
        .unwrap();
    until(|| second.unsaved() == 0).await;
    assert_eq!(open(&dir).load("kind").unwrap(), [("a".to_owned(), 2)]);
}

#[tokio::test]
async fn a_stalled_disk_is_reported_and_the_latest_write_wins_afterwards() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir);
    let disk = Arc::new(tokio::sync::RwLock::new(()));
    let stall = disk.clone().write_owned().await;
    store.inject_faults(move |_, _| {
        let _ = disk.blocking_read();
        Ok(())
    });
    store
        .put("kind", "a", &1, Durability::Eventual)
        .stored()
        .await
        .unwrap_err();
    assert!(matches!(store.trouble(), Some(DiskTrouble::Stalled(_))));
    store
        .put("kind", "a", &2, Durability::Eventual)
        .stored()
        .await
        .unwrap_err();

    drop(stall);
    until(|| store.unsaved() == 0).await;
    assert_eq!(on_disk(&dir, "a").unwrap(), "2");
    assert!(store.trouble().is_none());
}

#[tokio::test]
async fn a_failed_read_is_not_a_missing_record() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir);
    store
        .put("kind", "a", &1, Durability::Synced)
        .stored()
        .await
        .unwrap();
    fail(&store, &[Operation::Read]);
    assert!(store.get::<u32>("kind", "a").is_err() && store.load::<u32>("kind").is_err());
}

#[tokio::test]
async fn a_document_that_was_written_but_not_synced_survives_a_crash() {
    let (dir, app) = (TempDir::new().unwrap(), "shop".parse().unwrap());
    let documents = open(&dir).documents();
    documents
        .write(&app, header(b"old", 1), Bytes::from("old"))
        .unwrap()
        .sync()
        .unwrap();
    std::mem::forget(
        documents
            .write(&app, header(b"new", 2), Bytes::from("new"))
            .unwrap(),
    );

    let documents = open(&dir).documents();
    assert_eq!(documents.read(&app).unwrap(), StoredDocument::Sound("new".into()));
    assert_eq!(documents.headers().unwrap()[&app], header(b"new", 2));
    until(|| !documents.is_unsaved(&app)).await;
    assert_eq!(documents.read(&app).unwrap(), StoredDocument::Sound("new".into()));
}

#[test]
fn a_document_of_the_first_release_is_versioned_by_its_mtime() {
    let dir = TempDir::new().unwrap();
    let documents = open(&dir).documents();
    let path = dir.path().join("state/documents/shop");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    std::fs::write(
        &path,
        format!(
            "{:<63}\n{{}}",
            format!(r#"{{"bytes":2,"crc32":{}}}"#, checksum(b"{}"))
        ),
    )
    .unwrap();
    let modified = std::time::UNIX_EPOCH + Duration::from_secs(7);
    std::fs::File::open(&path)
        .unwrap()
        .set_modified(modified)
        .unwrap();
    assert_eq!(documents.headers().unwrap()["shop"], header(b"{}", 7_000_000));
}
