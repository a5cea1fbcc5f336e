//! Changes the tree through a private writable mount, so that watchers hear of it.
//!
//! 1. The server stages what differs, and lists the system calls that commit it.
//! 2. For each file, an exclusive create swaps the new version in (`IN_CREATE`). Setting its
//!    mtime and closing it raises `IN_MODIFY` and `IN_CLOSE_WRITE`.
//! 3. Replaced versions that are still in use are touched too, which keeps file watches alive.
//!    If a file has very many, that is left to the `backlog`.
//! 4. The server settles the change. Until then it counts as not made, so after a crash on
//!    either side the same patch announces it again.

use std::cell::RefCell;
use std::io;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{self, Advice, AtFlags, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::tuning::Pinned;
use yarn_sysfs_executor::mount_table;

use crate::backlog::Backlog;
use crate::channel::{Channel, Packed};
use crate::inode::Ino;
use crate::protocol::{Caller, DeferredFile, Entries, OldVersions, Reply, Request, Step, VERSIONS_DIR};

/// Longer than the supervisor takes to replace a server that hangs.
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);
/// Each costs a thread in the server.
const MAX_IDLE_CHANNELS: usize = 2;
/// This much of a file is cached before its `IN_CLOSE_WRITE`.
const READ_AHEAD_BYTES: Option<NonZeroU64> = NonZeroU64::new(64 << 10);

#[derive(Debug, thiserror::Error)]
pub enum AnnounceError {
    #[error("the filesystem server refused the change: {0}")]
    Refused(String),
    #[error("the filesystem server failed: {0}")]
    Interrupted(#[from] io::Error),
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Announcer {
    mount: Arc<OwnedFd>,
    socket: Arc<Path>,
    idle: Arc<Mutex<Vec<Channel>>>,
    backlog: Arc<Backlog>,
}

fn this_thread() -> Caller {
    let thread = rustix::thread::gettid().as_raw_pid() as u32;
    Caller {
        process: std::process::id(),
        thread,
        cpu: rustix::thread::sched_getcpu(),
    }
}

impl Announcer {
    pub fn new(writable_mount: OwnedFd, socket: PathBuf) -> Self {
        Self {
            mount: writable_mount.into(),
            socket: socket.into(),
            idle: Arc::default(),
            backlog: Arc::default(),
        }
    }

    /// The major and minor number of the tree's filesystem.
    pub fn device(&self) -> io::Result<(u32, u32)> {
        mount_table::cached_status(&self.mount, Path::new("")).map(|it| (it.stx_dev_major, it.stx_dev_minor))
    }

    /// Blocks until the root matches `entries`. Two calls at once must not name the same file.
    pub fn apply(&self, entries: Entries) -> Result<(), AnnounceError> {
        let caller = this_thread();
        // Each system call makes several round trips to the server. Those are faster with both threads on one CPU.
        let pinned = Pinned::new(rustix::thread::gettid(), caller.cpu);
        let stage = Request::Stage { caller, entries }.pack();
        // An attempt that fails later may have settled, and then the next one finds nothing to do.
        let deferred = RefCell::new(Vec::new());
        let outcome = self.with_retries(|channel| {
            let steps: Vec<Step> = call(channel, &stage)?;
            if steps.is_empty() {
                return Ok(());
            }
            steps
                .iter()
                .try_for_each(|step| perform(self.mount.as_fd(), step))?;
            let old: OldVersions = call(channel, &Request::OldVersions.pack())?;
            deferred.borrow_mut().extend(old.deferred);
            self.touch_and_settle(channel, &old.steps)
        });
        drop(pinned);
        let (deferred, announcer) = (deferred.into_inner(), self.clone());
        if !deferred.is_empty() {
            self.backlog
                .add(deferred, move |files| announcer.touch_deferred(files));
        }
        outcome
    }

    /// Nobody waits for this, so it goes on until the server is back.
    fn touch_deferred(&self, files: Vec<DeferredFile>) {
        let resume = Request::Resume {
            caller: this_thread(),
            files,
        }
        .pack();
        let mut backoff = Backoff::default();
        let attempt = |channel: &mut Channel| {
            let old: OldVersions = call(channel, &resume)?;
            self.touch_and_settle(channel, &old.steps)
        };
        while let Err(error) = self.with_retries(attempt) {
            tracing::warn!(%error, "cannot tell the watchers of old versions; trying again");
            std::thread::sleep(backoff.next_delay());
        }
    }

    fn touch_and_settle(&self, channel: &mut Channel, steps: &[Step]) -> Result<(), AnnounceError> {
        if steps.is_empty() {
            return Ok(());
        }
        steps
            .iter()
            .try_for_each(|step| perform(self.mount.as_fd(), step))?;
        call::<()>(channel, &Request::Settle.pack())?;
        // Touching a version cached a name for it, which keeps it alive. A look-up now fails, and so drops that name.
        for step in steps {
            if let Step::TouchVersion(ino) = step {
                fs::statat(&self.mount, version(ino), AtFlags::empty()).ok();
            }
        }
        Ok(())
    }

    /// The names in a directory of the root, with those whose removal is unfinished.
    pub fn list(&self, directory: &str) -> Result<Vec<String>, AnnounceError> {
        self.with_retries(|channel| call(channel, &Request::List(directory.to_owned()).pack()))
    }

    fn with_retries<T>(
        &self,
        attempt: impl Fn(&mut Channel) -> Result<T, AnnounceError>,
    ) -> Result<T, AnnounceError> {
        let started = Instant::now();
        let mut backoff = Backoff::new(Duration::from_micros(250), Duration::from_millis(200));
        loop {
            match self.with_channel(&attempt) {
                Err(AnnounceError::Interrupted(error)) if started.elapsed() < RETRY_TIMEOUT => {
                    tracing::debug!(%error, "an announcement was cut off; making it again");
                    std::thread::sleep(backoff.next_delay());
                }
                outcome => return outcome,
            }
        }
    }

    /// A failure closes the channel, which makes the server drop what was staged.
    fn with_channel<T>(
        &self,
        attempt: impl Fn(&mut Channel) -> Result<T, AnnounceError>,
    ) -> Result<T, AnnounceError> {
        let reused = lock(&self.idle).pop();
        let mut channel = match reused {
            Some(channel) => channel,
            None => Channel::new(UnixStream::connect(&self.socket)?),
        };
        let result = attempt(&mut channel)?;
        let mut idle = lock(&self.idle);
        idle.push(channel);
        idle.truncate(MAX_IDLE_CHANNELS);
        Ok(result)
    }
}

fn perform(mount: BorrowedFd<'_>, step: &Step) -> io::Result<()> {
    let open = |path: &str, flags| {
        fs::openat(
            mount,
            path,
            flags | OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let create = |path| open(path, OFlags::CREATE | OFlags::EXCL);
    // Its last user may have closed a version since it was listed.
    let unless_gone = |done| {
        if matches!(done, Err(Errno::NOENT | Errno::STALE)) {
            Ok(())
        } else {
            done
        }
    };
    Ok(match step {
        Step::MakeDir(path) => fs::mkdirat(mount, path, Mode::empty()),
        Step::Write(path) => create(path).and_then(touch),
        Step::WriteAndReadAhead(path) => create(path).inspect(read_ahead).and_then(touch),
        Step::Unlink(path) => fs::unlinkat(mount, path, AtFlags::empty()),
        Step::RemoveDir(path) => fs::unlinkat(mount, path, AtFlags::REMOVEDIR),
        Step::TouchVersion(ino) => unless_gone(open(&version(ino), OFlags::empty()).and_then(touch)),
        Step::UnlinkVersion(ino) => unless_gone(fs::unlinkat(mount, version(ino), AtFlags::empty())),
    }?)
}

/// The request travels with that of the touch. If it fails, the reader makes its own.
fn read_ahead(file: &OwnedFd) {
    fs::fadvise(file, 0, READ_AHEAD_BYTES, Advice::WillNeed).ok();
}

fn touch(file: OwnedFd) -> rustix::io::Result<()> {
    // Setting both times would raise IN_ATTRIB instead.
    let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    fs::futimens(
        file,
        &Timestamps {
            last_access: time(fs::UTIME_OMIT),
            last_modification: time(fs::UTIME_NOW),
        },
    )
}

fn version(ino: &Ino) -> String {
    format!("{VERSIONS_DIR}/{ino}")
}

fn call<T: DeserializeOwned>(channel: &mut Channel, request: &Packed) -> Result<T, AnnounceError> {
    channel.send_request(request)?;
    channel.receive::<Reply<T>>()?.map_err(AnnounceError::Refused)
}
