//! A node on a temporary store, whose tree is in memory and can be made to fail or block.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::{Address, AppId};
use yarn_sysfs_store::Store;
use yarn_sysfs_tree::{AnnounceError, Entries};

use crate::{
    MemorySink, Node, NodeError, NodeLimits, Owner, Precondition, Publication, Publish, TreeSink, Writer,
};

pub const ALICE: u32 = 61_001;
pub const BOB: u32 = 61_002;
pub const YARN_APP: &str = "application_1700000000000_0001";

pub struct Rig {
    pub node: Node,
    pub store: Store,
    pub tree: FaultyTree,
    dir: Arc<TempDir>,
}

#[derive(Clone, Default)]
pub struct FaultyTree {
    files: MemorySink,
    pub is_failing: Arc<AtomicBool>,
}

impl TreeSink for FaultyTree {
    fn apply(&self, entries: Entries) -> Result<(), AnnounceError> {
        if self.is_failing.load(Ordering::SeqCst) {
            return Err(AnnounceError::Refused("on purpose".into()));
        }
        self.files.apply(entries)
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, AnnounceError> {
        self.files.list(directory)
    }
}

impl Rig {
    pub async fn new(limits: NodeLimits) -> Self {
        Self::open(tempfile::tempdir().unwrap().into(), limits).await
    }

    /// Another node on the same state, with an empty tree.
    pub async fn restart(&self, limits: NodeLimits) -> Self {
        Self::open(self.dir.clone(), limits).await
    }

    async fn open(dir: Arc<TempDir>, limits: NodeLimits) -> Self {
        let store =
            Store::open_with_spare(&dir.path().join("state"), Some(&dir.path().join("spare"))).unwrap();
        let tree = FaultyTree::default();
        let node = Node::open("host".into(), limits, store.clone(), tree.clone())
            .await
            .unwrap();
        node.start(&Tasks::default()).await.unwrap();
        Self {
            node,
            store,
            tree,
            dir,
        }
    }

    pub async fn publish(&self, writer: Writer, app: &str, body: &str) -> Result<Publication, NodeError> {
        let uid = if let Writer::User(uid) = writer {
            uid
        } else {
            rustix::process::geteuid().as_raw()
        };
        let body = Bytes::copy_from_slice(body.as_bytes());
        let publish = Publish {
            writer,
            body,
            precondition: Precondition::None,
            owner: Some(owner(uid)),
        };
        self.node.publish(&id(app), publish).await
    }

    pub fn read(&self, app: &str, file: &str) -> Option<String> {
        let bytes = self.tree.files.read(&format!("apps/{app}/sysfs/{file}"))?;
        Some(String::from_utf8(bytes.into()).unwrap())
    }
}

pub fn address(name: &str) -> Address {
    Address {
        name: name.parse().unwrap(),
        app_id: id("shop"),
        attempt_id: 0,
        host: "h".into(),
        port: 1,
        timestamp: 1,
    }
}

pub fn id(text: &str) -> AppId {
    text.parse().unwrap()
}

pub fn owner(uid: u32) -> Owner {
    Owner {
        user: uid.to_string(),
        uid,
    }
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .expect("the condition never came true");
}

/// Holds threads until it is opened.
#[derive(Default)]
pub struct Latch {
    /// Whether it is open, and how many threads have come.
    state: Mutex<(bool, usize)>,
    opened: Condvar,
}

impl Latch {
    pub fn pass(&self) {
        let mut state = self.state.lock().unwrap();
        state.1 += 1;
        drop(
            self.opened
                .wait_timeout_while(state, Duration::from_secs(60), |(is_open, _)| !*is_open),
        );
    }

    pub fn arrivals(&self) -> usize {
        self.state.lock().unwrap().1
    }

    pub fn open(&self) {
        self.state.lock().unwrap().0 = true;
        self.opened.notify_all();
    }
}
