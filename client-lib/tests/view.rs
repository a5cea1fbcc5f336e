//! Waiting on a view. A plain directory raises the same events as the mount, which the end-to-end tests use.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;
use yarn_sysfs_client::{Change, View, ViewError};

fn put(dir: &Path, name: &str, content: impl ToString) {
    let beside = tempfile::NamedTempFile::new().unwrap();
    fs::write(&beside, content.to_string()).unwrap();
    beside.persist(dir.join(name)).unwrap();
}

fn put_master(dir: &Path, attempt: u32, timestamp: u64) {
    let master = json!({"name": "am", "app_id": "a", "attempt_id": attempt, "host": "h", "port": 1, "timestamp": timestamp});
    put(
        dir,
        "addresses.json",
        json!({"addresses": [master], "later": true}),
    );
}

fn empty_view() -> (TempDir, View) {
    let dir = tempfile::tempdir().unwrap();
    put(
        dir.path(),
        "node.json",
        json!({"state": "hibernating", "host": "node1"}),
    );
    let view = View::open(dir.path()).unwrap();
    (dir, view)
}

fn in_time() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

#[test]
fn an_empty_directory_is_not_a_view() {
    assert!(matches!(
        View::open(tempfile::tempdir().unwrap().path()),
        Err(ViewError::NotFound { .. })
    ));
}

#[test]
fn a_state_from_a_later_release_reads_as_unknown() {
    assert_eq!(
        empty_view().1.node().unwrap().state,
        yarn_sysfs_client::wire::NodeState::Unknown
    );
}

#[test]
fn the_next_address_is_a_new_attempt_and_not_a_new_timestamp() {
    let (dir, view) = empty_view();
    assert!(matches!(
        view.get_address("am", Instant::now()),
        Err(ViewError::TimedOut)
    ));
    put_master(dir.path(), 1, 1);
    let failed = view.get_address("am", in_time()).unwrap();
    put_master(dir.path(), 1, 2);
    assert!(matches!(
        view.next_address(&failed, Instant::now()),
        Err(ViewError::TimedOut)
    ));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| view.next_address(&failed, in_time()));
        put_master(dir.path(), 2, 3);
        assert_eq!(waiting.join().unwrap().unwrap().attempt_id, 2);
    });
}

#[test]
fn a_watcher_follows_new_directories_and_ends_with_the_view() {
    let (dir, view) = empty_view();
    let mut watcher = view.watch().unwrap();
    fs::create_dir(dir.path().join("components")).unwrap();
    for content in ["a\n", "a\nb\n"] {
        put(dir.path(), "components/web", content);
        assert_eq!(
            watcher.wait(in_time()).unwrap(),
            [Change::Written("components/web".into())]
        );
    }
    fs::remove_file(dir.path().join("node.json")).unwrap();
    assert_eq!(
        watcher.wait(in_time()).unwrap(),
        [Change::Removed("node.json".into())]
    );
    assert!(matches!(watcher.wait(in_time()), Err(ViewError::Gone { .. })));
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn an_async_wait_takes_a_deadline_and_wakes_on_a_change() {
    let (dir, view) = empty_view();
    let view = yarn_sysfs_client::AsyncView::from(view);
    assert!(matches!(
        view.get_address("am", Instant::now()).await,
        Err(ViewError::TimedOut)
    ));
    let (master, ()) =
        tokio::join!(biased; view.get_address("am", in_time()), async { put_master(dir.path(), 4, 1) });
    assert_eq!(master.unwrap().attempt_id, 4);
}

#[test]
fn a_stale_view_says_since_when() {
    let (dir, view) = empty_view();
    put(dir.path(), "sync.json", json!({"state": "current"}));
    assert_eq!(view.stale_since().unwrap(), None);
    put(dir.path(), "sync.json", json!({"state": "stale", "since": 1500}));
    let since = std::time::UNIX_EPOCH + Duration::from_millis(1500);
    assert_eq!(view.stale_since().unwrap(), Some(since));
}

#[test]
fn a_removed_view_does_not_read_as_an_empty_one() {
    let (dir, view) = empty_view();
    assert_eq!(view.members().unwrap(), []);
    fs::remove_file(dir.path().join("node.json")).unwrap();
    assert!(matches!(view.members(), Err(ViewError::Gone { .. })));
    assert!(matches!(view.addresses(), Err(ViewError::Gone { .. })));
    assert!(matches!(view.stale_since(), Err(ViewError::Gone { .. })));
}
