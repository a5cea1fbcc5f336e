use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use yarn_sysfs_base::lock;

use crate::connection::KernelCache;
use crate::filesystem::{CommitError, Lookup};
use crate::inode::{Ino, ROOT, VERSIONS};
use crate::memory::SharedMemory;
use crate::protocol::{Caller, DeferredFile, Entries, Patch, Step};
use crate::shared::Shared;
use crate::sweeper;
use crate::tree::Tree;
use crate::versions::PinLimits;

pub const ANNOUNCER: Caller = Caller {
    process: 10,
    thread: 11,
    cpu: 0,
};
pub const READER: u32 = 99;
pub const ROOMY: PinLimits = PinLimits {
    versions: 1000,
    bytes: 1 << 30,
};

/// Contents by path. A directory's path ends in a slash.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// How many changes to the memory succeed first.
    pub after: usize,
    /// Whether every later change fails too, as if the server had been killed.
    pub is_crash: bool,
}

struct FaultyMemory {
    file: File,
    fault: Arc<Mutex<Option<Fault>>>,
}

impl FaultyMemory {
    /// Runs `cut_short` if this is the change that the fault interrupts.
    fn check(&self, cut_short: impl FnOnce()) -> io::Result<()> {
        let mut planned = lock(&self.fault);
        match &mut *planned {
            None => return Ok(()),
            Some(Fault {
                after: usize::MAX, ..
            }) => {}
            Some(Fault { after: 0, is_crash }) => {
                cut_short();
                *planned = is_crash.then_some(Fault {
                    after: usize::MAX,
                    is_crash: true,
                });
            }
            Some(Fault { after, .. }) => {
                *after -= 1;
                return Ok(());
            }
        }
        Err(Errno::NOSPC.into())
    }
}

impl SharedMemory for FaultyMemory {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read(offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let is_header = offset == 0 && bytes.len() == 16;
        let part = if is_header {
            &[]
        } else {
            &bytes[..bytes.len() * 3 / 4]
        };
        self.check(|| self.file.write(offset, part).unwrap())?;
        self.file.write(offset, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.check(|| ()).and_then(|()| self.file.truncate(size))
    }

    fn free(&self, range: Range<u64>) -> io::Result<()> {
        self.check(|| ()).and_then(|()| self.file.free(range))
    }

    fn has_data(&self, range: Range<u64>) -> io::Result<bool> {
        self.file.has_data(range)
    }
}

/// The inodes that readers hold.
#[derive(Clone, Default)]
pub struct Held(pub Arc<Mutex<BTreeSet<Ino>>>);

impl KernelCache for Held {
    fn holds(&self, ino: Ino) -> bool {
        lock(&self.0).contains(&ino)
    }

    fn forget_content(&self, _: Ino) -> io::Result<()> {
        Ok(())
    }

    fn forget_attributes(&self, _: Ino) -> io::Result<()> {
        Ok(())
    }
}

pub fn memfd() -> File {
    memfd_create("test", MemfdFlags::CLOEXEC).unwrap().into()
}

pub struct Rig {
    pub shared: Shared,
    pub held: Held,
    /// Both journal files, and the blobs.
    pub files: [File; 3],
    fault: Arc<Mutex<Option<Fault>>>,
    /// The steps that succeeded, each of which would have raised events.
    pub done: Vec<Step>,
    pub deferred: Vec<DeferredFile>,
}

impl Rig {
    pub fn new(limits: PinLimits) -> Self {
        Self::open([memfd(), memfd(), memfd()], Held::default(), limits).unwrap()
    }

    pub fn open(files: [File; 3], held: Held, limits: PinLimits) -> io::Result<Self> {
        let fault = Arc::<Mutex<_>>::default();
        let [a, b, blobs] = files.each_ref().map(|file| FaultyMemory {
            file: file.try_clone().unwrap(),
            fault: fault.clone(),
        });
        let (shared, _) = Shared::new(Tree::open([a, b], blobs)?, Box::new(held.clone()), limits);
        Ok(Self {
            shared,
            held,
            files,
            fault,
            done: Vec::new(),
            deferred: Vec::new(),
        })
    }

    /// Replaces the server, as the supervisor would.
    pub fn restart(self) -> Self {
        Self {
            done: self.done,
            deferred: self.deferred,
            ..Self::open(self.files, self.held, self.shared.limits).unwrap()
        }
    }

    /// Returns whether the fault before it had not yet struck.
    pub fn plan(&self, fault: Option<Fault>) -> bool {
        std::mem::replace(&mut *lock(&self.fault), fault).is_some_and(|fault| fault.after != usize::MAX)
    }

    pub fn announce(&mut self, entries: &Entries) -> io::Result<()> {
        self.announce_observed(entries, |_| ())
    }

    /// Does what the announcer does, and calls `observe` after each step.
    pub fn announce_observed(&mut self, entries: &Entries, observe: impl Fn(&Self)) -> io::Result<()> {
        let mut attempt = || {
            let steps = self.shared.lock().stage(0, ANNOUNCER, entries, || None)?;
            if steps.is_empty() {
                return Ok(());
            }
            for step in steps {
                self.perform(step)?;
                observe(self);
            }
            let old = self.shared.old_versions(ANNOUNCER.thread)?;
            self.deferred.extend(old.deferred);
            self.touch_and_settle(old.steps)
        };
        attempt().inspect_err(|_| self.shared.lock().end_session(0))
    }

    /// Does what the backlog's thread does.
    pub fn resume(&mut self) {
        let old = self
            .shared
            .resume(0, ANNOUNCER, &std::mem::take(&mut self.deferred))
            .unwrap();
        self.touch_and_settle(old.steps).unwrap();
    }

    fn touch_and_settle(&mut self, steps: Vec<Step>) -> io::Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        steps.into_iter().try_for_each(|step| self.perform(step))?;
        self.shared.settle(ANNOUNCER.thread)
    }

    fn perform(&mut self, step: Step) -> io::Result<()> {
        let (parent, name) = match &step {
            Step::MakeDir(path)
            | Step::Write(path)
            | Step::WriteAndReadAhead(path)
            | Step::Unlink(path)
            | Step::RemoveDir(path) => {
                let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
                (self.find(ANNOUNCER.thread, directory).unwrap(), name.to_owned())
            }
            Step::TouchVersion(ino) | Step::UnlinkVersion(ino) => (VERSIONS, ino.to_string()),
        };
        // The kernel creates only a name that it finds free, and changes only one that it finds.
        let is_free = matches!(
            self.shared.lock().lookup(ANNOUNCER.thread, parent, &name),
            Lookup::Missing
        );
        assert_eq!(
            is_free,
            matches!(
                step,
                Step::MakeDir(_) | Step::Write(_) | Step::WriteAndReadAhead(_)
            ),
            "{step:?}"
        );
        if !matches!(step, Step::TouchVersion(_)) {
            match self.shared.lock().commit(ANNOUNCER.thread, parent, &name) {
                Ok(_) => {}
                Err(CommitError::Journal(error)) => return Err(error),
                Err(error) => panic!("{step:?}: {error}"),
            }
        }
        self.done.push(step);
        Ok(())
    }

    pub fn find(&self, thread: u32, path: &str) -> Option<Ino> {
        path.split_terminator('/').try_fold(ROOT, |dir, name| {
            match self.shared.lock().lookup(thread, dir, name) {
                Lookup::Found { ino, .. } => Some(ino),
                _ => None,
            }
        })
    }

    /// Opens or watches a file.
    pub fn hold(&self, path: &str) -> Ino {
        let ino = self.find(READER, path).unwrap();
        lock(&self.held.0).insert(ino);
        ino
    }

    /// `None` where a reader would get `ESTALE`.
    pub fn read(&self, ino: Ino) -> Option<Vec<u8>> {
        let tree = &self.shared.lock().tree;
        tree.blobs.read(&tree.get(ino)?.content, 0, u64::MAX).unwrap()
    }

    /// What a reader finds by listing each directory and looking each name up.
    pub fn contents(&self) -> Files {
        let mut files = Files::new();
        let mut directories = vec![(ROOT, String::new())];
        while let Some((dir, prefix)) = directories.pop() {
            let children: Vec<_> = self.shared.lock().tree.children(dir, 0).cloned().collect();
            for child in children {
                let path = format!("{prefix}{}", child.name);
                let Some(ino) = self.find(READER, &path) else {
                    continue;
                };
                assert_eq!(ino, child.ino);
                if child.is_dir() {
                    files.insert(format!("{path}/"), Vec::new());
                    directories.push((ino, format!("{path}/")));
                } else {
                    files.insert(path, self.read(ino).unwrap());
                }
            }
        }
        files
    }

    pub fn sweep(&self) -> io::Result<()> {
        let mut candidates = self.shared.lock().tree.all_unnamed().into_iter().collect();
        sweeper::sweep(&self.shared, &mut candidates)
    }

    pub fn journal_bytes(&self) -> u64 {
        self.files[..2].iter().map(|file| file.size().unwrap()).sum()
    }

    pub fn blob_bytes(&self) -> u64 {
        self.files[2].metadata().unwrap().blocks() * 512
    }
}

pub fn file(bytes: impl Into<Vec<u8>>) -> Patch {
    Patch::File(bytes.into().into())
}

/// An application's directory that holds exactly these entries.
pub fn app(name: &str, owner: u32, entries: Entries) -> Entries {
    vec![(
        name.into(),
        Patch::Dir {
            owner: Some(owner),
            entries,
            exact: true,
        },
    )]
}
