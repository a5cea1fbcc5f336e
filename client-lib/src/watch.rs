//! Watches a view and its subdirectories with inotify.

use std::collections::HashMap;
use std::fs::DirEntry;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::ViewError;
use crate::view_error::repeat_if_aborted;

/// The end of a mount raises no event, so a wait looks for it this often.
pub(crate) const MOUNT_CHECK_INTERVAL: Duration = Duration::from_secs(3);

/// What happened to a file. Paths are relative to the view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Written(PathBuf),
    Removed(PathBuf),
}

impl Change {
    pub fn path(&self) -> &Path {
        let (Self::Written(path) | Self::Removed(path)) = self;
        path
    }
}

/// Reports each change to a view. A burst may be reported once, after its last change.
#[derive(Debug)]
pub struct Watcher {
    root: PathBuf,
    inotify: Inotify,
    directories: HashMap<WatchDescriptor, PathBuf>,
    /// Of the mount that is watched. A daemon that starts anew mounts another over it.
    device: u64,
    gone: bool,
}

impl Watcher {
    pub(crate) fn new(root: &Path) -> Result<Self, ViewError> {
        let failed = |source| ViewError::Io {
            path: root.to_owned(),
            source,
        };
        let inotify = Inotify::init().map_err(failed)?;
        let mut watcher = Self {
            root: root.to_owned(),
            inotify,
            directories: HashMap::new(),
            device: 0,
            gone: false,
        };
        watcher.start_over(&mut Vec::new()).map_err(failed)?;
        Ok(watcher)
    }

    /// Waits for the next changes. Fails with [`ViewError::Gone`] once the application is removed.
    pub fn wait(&mut self, deadline: impl Into<Option<Instant>>) -> Result<Vec<Change>, ViewError> {
        let deadline = deadline.into();
        loop {
            let changes = self.pending()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            let left = deadline.map_or(Duration::MAX, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            let pause = Timespec::try_from(left.min(MOUNT_CHECK_INTERVAL)).ok();
            match poll(&mut [PollFd::new(&self.inotify, PollFlags::IN)], pause.as_ref()) {
                Ok(0) if left <= MOUNT_CHECK_INTERVAL => return Err(ViewError::TimedOut),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(errno) => {
                    return Err(ViewError::Io {
                        path: self.root.clone(),
                        source: errno.into(),
                    });
                }
            }
        }
    }

    /// The changes since the last call, without waiting.
    pub fn pending(&mut self) -> Result<Vec<Change>, ViewError> {
        let mut changes = Vec::new();
        let drained = self
            .drain(&mut changes)
            .and_then(|()| self.check_mount(&mut changes));
        drained.map_err(|source| ViewError::Io {
            path: self.root.clone(),
            source,
        })?;
        if self.gone && changes.is_empty() {
            return Err(ViewError::Gone {
                path: self.root.clone(),
            });
        }
        changes.dedup();
        Ok(changes)
    }

    fn check_mount(&mut self, changes: &mut Vec<Change>) -> io::Result<()> {
        match self.present_device() {
            Ok(device) if device != self.device && !self.gone => self.start_over(changes),
            Ok(_) => Ok(()),
            // A removal is reported by its events.
            Err(error) if error.kind() == ErrorKind::NotFound || self.gone => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn present_device(&self) -> io::Result<u64> {
        repeat_if_aborted(|| self.root.metadata()).map(|root| root.dev())
    }

    /// Watches everything, and reports every file, since anything may have been missed.
    fn start_over(&mut self, changes: &mut Vec<Change>) -> io::Result<()> {
        self.device = match self.present_device() {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            device => device?,
        };
        self.directories.clear();
        self.add(Path::new(""), changes)?;
        let has = |file| repeat_if_aborted(|| self.root.join(file).try_exists());
        self.gone = !has("node.json")? && !has("app.json")?;
        Ok(())
    }

    fn drain(&mut self, changes: &mut Vec<Change>) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            let events = match self.inotify.read_events(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                events => events?,
            };
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    self.start_over(changes)?;
                } else if event.mask.contains(EventMask::IGNORED) {
                    self.gone |= self.directories.remove(&event.wd) == Some(PathBuf::new());
                } else if let (Some(directory), Some(name)) = (self.directories.get(&event.wd), event.name) {
                    self.note(directory.join(name), event.mask, changes)?;
                }
            }
        }
    }

    fn note(&mut self, path: PathBuf, mask: EventMask, changes: &mut Vec<Change>) -> io::Result<()> {
        if mask.contains(EventMask::ISDIR) {
            if mask.contains(EventMask::CREATE) {
                self.add(&path, changes)?;
            }
        } else if mask.contains(EventMask::DELETE) {
            // A bind mount outlives its application. In a container, only the loss of `node.json` shows the removal.
            self.gone |= path == Path::new("node.json");
            changes.push(Change::Removed(path));
        } else if mask.intersects(EventMask::CLOSE_WRITE | EventMask::MOVED_TO) {
            changes.push(Change::Written(path));
        }
        Ok(())
    }

    /// Watches a directory and those below it, and reports the files that are already there.
    fn add(&mut self, directory: &Path, changes: &mut Vec<Change>) -> io::Result<()> {
        let mask = WatchMask::CREATE | WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO | WatchMask::DELETE;
        let absolute = self.root.join(directory);
        let listed = repeat_if_aborted(|| {
            let descriptor = self.inotify.watches().add(&absolute, mask)?;
            self.directories.insert(descriptor, directory.to_owned());
            let describe = |entry: DirEntry| Ok((entry.file_name(), entry.file_type()?));
            std::fs::read_dir(&absolute)?
                .map(|entry| describe(entry?))
                .collect::<io::Result<Vec<_>>>()
        });
        let entries = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for (name, kind) in entries {
            let path = directory.join(name);
            if kind.is_dir() {
                self.add(&path, changes)?;
            } else {
                changes.push(Change::Written(path));
            }
        }
        Ok(())
    }
}

/// Readable when [`Watcher::pending`] has work, for use in an event loop of your own.
impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

impl AsRawFd for Watcher {
    fn as_raw_fd(&self) -> RawFd {
        self.inotify.as_raw_fd()
    }
}
