//! Translates FUSE requests into operations on the tree.
//!
//! A file's inode never changes, so the kernel may cache it for ever, and it needs no `open`: a warm
//! read sends no request at all. Only a directory's attributes expire, with its [`lease`].

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, Generation, INodeNo, LockOwner,
    OpenFlags, Owner, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs,
    ReplyWrite, Request, TimeOrNow, WriteFlags,
};
use yarn_sysfs_base::thread;

use crate::filesystem::{CommitError, FOREVER, Lookup};
use crate::inode::{Content, Ino, Inode, ROOT, State};
use crate::lease;
use crate::sampler::Sampler;
use crate::shared::{Chore, Shared};

pub struct Adapter {
    shared: Arc<Shared>,
    sampler: Sampler,
    is_retiring: Arc<AtomicBool>,
    daemon: Account,
}

#[derive(Clone, Copy)]
struct Account {
    uid: u32,
    gid: u32,
}

fn failed(error: io::Error) -> Errno {
    tracing::error!(%error, "a filesystem request failed");
    Errno::EIO
}

fn kind(inode: &Inode) -> FileType {
    if inode.is_dir() {
        FileType::Directory
    } else {
        FileType::RegularFile
    }
}

fn attributes(inode: &Inode, daemon: Account) -> FileAttr {
    // The write bits are for the announcer. Everybody else has a read-only mount.
    let (uid, perm) = match inode.content {
        Content::Dir { owner: Some(uid) } if daemon.uid == 0 || daemon.uid == uid => (uid, 0o700),
        Content::Dir { owner: Some(uid) } => (uid, 0o770),
        Content::Dir { owner: None } => (daemon.uid, 0o755),
        _ => (daemon.uid, 0o644),
    };
    let time = UNIX_EPOCH + Duration::from_nanos(inode.mtime);
    FileAttr {
        ino: INodeNo(inode.ino),
        size: inode.size(),
        blocks: inode.size().div_ceil(512),
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind: kind(inode),
        perm,
        // With no link, the kernel would end the watches on a replaced version.
        nlink: u32::from(inode.state != State::Deleted),
        uid,
        gid: daemon.gid,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

fn attribute_ttl(attributes: &FileAttr) -> Duration {
    if attributes.kind == FileType::Directory {
        lease::DURATION
    } else {
        FOREVER
    }
}

/// `found` is an inode, and how long the kernel may use the name that led to it.
fn reply_entry(shared: &Shared, daemon: Account, reply: ReplyEntry, found: Result<(Ino, Duration), Errno>) {
    let entry = found.and_then(|(ino, name_ttl)| {
        let attributes = shared.lock().tree.get(ino).map(|inode| attributes(inode, daemon));
        // The inode was replaced and dropped a moment ago. This error makes the kernel look the path up again.
        Ok((attributes.ok_or(Errno::ESTALE)?, name_ttl))
    });
    match entry {
        Ok((attributes, name_ttl)) => {
            reply.entry_with_ttls(&attribute_ttl(&attributes), &name_ttl, &attributes, Generation(0))
        }
        Err(errno) => reply.error(errno),
    }
}

impl Adapter {
    pub fn new(shared: Arc<Shared>, sampler: Sampler, is_retiring: Arc<AtomicBool>) -> Self {
        let daemon = Account {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
        };
        Self {
            shared,
            sampler,
            is_retiring,
            daemon,
        }
    }

    fn commit(&self, request: &Request, parent: INodeNo, name: &OsStr) -> Result<Ino, Errno> {
        let name = name.to_str().ok_or(Errno::EROFS)?;
        let committed = self.shared.lock().commit(request.pid(), parent.0, name);
        committed.map_err(|error| match error {
            CommitError::NotStaged => Errno::EROFS,
            CommitError::NoSuchVersion => Errno::ENOENT,
            CommitError::Journal(error) => failed(error),
        })
    }

    fn reply_made(&self, reply: ReplyEntry, made: Result<Ino, Errno>) {
        let found = made.map(|ino| (ino, self.shared.lock().name_ttl(ino)));
        reply_entry(&self.shared, self.daemon, reply, found);
    }

    fn remove(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        match self.commit(request, parent, name) {
            Ok(_) => reply.ok(),
            Err(errno) => reply.error(errno),
        }
    }
}

impl Filesystem for Adapter {
    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        // fuser starts this thread, and has no hook for its start.
        self.shared.fuse_thread.get_or_init(rustix::thread::gettid);
        let found = name
            .to_str()
            .map(|name| self.shared.lock().lookup(request.pid(), parent.0, name));
        match found {
            Some(Lookup::Found { ino, ttl }) => reply_entry(&self.shared, self.daemon, reply, Ok((ino, ttl))),
            Some(Lookup::NeedsSample(file)) => {
                let (shared, daemon) = (self.shared.clone(), self.daemon);
                self.sampler.request(file, move |sampled| {
                    reply_entry(&shared, daemon, reply, sampled.map_err(failed))
                });
            }
            // Only this error makes every kernel drop a name that it has cached.
            Some(Lookup::Missing) | None => reply.error(Errno::ENOENT),
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, _: u64) {
        self.shared.schedule(Chore::Collect(ino.0));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let attributes = self
            .shared
            .lock()
            .tree
            .get(ino.0)
            .map(|inode| attributes(inode, self.daemon));
        match attributes {
            Some(attributes) => reply.attr(&attribute_ttl(&attributes), &attributes),
            None => reply.error(Errno::ESTALE),
        }
    }

    /// Changes nothing: the announcer wants only the event that a success raises.
    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        _mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        _size: Option<u64>,
        _atime: Option<TimeOrNow>,
        _mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        handle: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _flags: Option<BsdFileFlags>,
        _kill_suid_gid: bool,
        reply: ReplyAttr,
    ) {
        let is_announcer = self.shared.lock().is_announcer(request.pid());
        if is_announcer {
            self.getattr(request, ino, handle, reply)
        } else {
            reply.error(Errno::EROFS)
        }
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.reply_made(reply, self.commit(request, parent, name));
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        // The kernel asks only for a name that was free. So if it is taken, this is a resent
        // request that the last server committed, and a success still raises its event.
        let made = self.commit(request, parent, name).or_else(|errno| {
            let filesystem = self.shared.lock();
            let holder = name
                .to_str()
                .and_then(|name| filesystem.tree.child(parent.0, name));
            holder
                .filter(|dir| dir.is_dir() && dir.state != State::Removing)
                .map(|dir| dir.ino)
                .ok_or(errno)
        });
        self.reply_made(reply, made);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, reply);
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, reply);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn read(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let filesystem = self.shared.lock();
        let read = filesystem
            .tree
            .get(ino.0)
            .map(|inode| filesystem.tree.blobs.read(&inode.content, offset, size.into()));
        drop(filesystem);
        match read {
            Some(Ok(Some(bytes))) => reply.data(&bytes),
            Some(Err(error)) => reply.error(failed(error)),
            Some(Ok(None)) | None => reply.error(Errno::ESTALE),
        }
    }

    /// Only a mount that root has made writable gets here, and by then the kernel has changed its cached copy.
    fn write(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        _: u64,
        _: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        reply.error(Errno::EROFS);
        let shared = self.shared.clone();
        let report = |error| tracing::error!(%error, "cannot take a refused write out of the kernel's cache");
        let undo = move || shared.kernel.forget_content(ino.0).unwrap_or_else(report);
        thread::spawn_finite("undo-write", undo).unwrap_or_else(report);
    }

    fn readdir(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let filesystem = self.shared.lock();
        let parent = filesystem
            .tree
            .get(ino.0)
            .map_or(ROOT, |dir| dir.parent.max(ROOT));
        // Lineages start at 3, which leaves positions 1 and 2 for these.
        let dots = [
            (ino.0, 1, FileType::Directory, "."),
            (parent, 2, FileType::Directory, ".."),
        ];
        let children = filesystem
            .tree
            .children(ino.0, offset)
            .filter(|child| child.state != State::Removing);
        let children = children.map(|child| (child.ino, child.lineage, kind(child), &*child.name));
        for (ino, position, kind, name) in dots.into_iter().filter(|dot| dot.1 > offset).chain(children) {
            if reply.add(INodeNo(ino), position, kind, name) {
                break;
            }
        }
        drop(filesystem);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let inodes = self.shared.lock().tree.inode_count() as u64;
        reply.statfs(0, 0, 0, inodes, 0, 4096, 255, 4096);
        if self.is_retiring.load(Ordering::SeqCst) {
            self.sampler.wait_until_idle();
            // No request is unanswered now, so even a kernel without resend loses none.
            let _unchanging = self.shared.lock();
            std::process::exit(0);
        }
    }
}
