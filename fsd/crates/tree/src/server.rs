//! Starts and stops the server's threads.
//!
//! One answers the kernel, one samples files, one sweeps, one accepts announcers, and each announcer has its own.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use yarn_sysfs_base::thread;
use yarn_sysfs_executor::privileged::Privileged;

use crate::adapter::Adapter;
use crate::connection::{self, Kernel};
use crate::sampler::{Sample, Sampler};
use crate::shared::Shared;
use crate::tree::Tree;
use crate::versions::PinLimits;
use crate::{session, sweeper};

/// What the supervisor keeps for each server in turn.
pub struct Descriptors {
    pub device: OwnedFd,
    pub journal: [File; 2],
    pub blobs: File,
    pub announcers: UnixListener,
}

pub struct Options {
    pub limits: PinLimits,
    /// Whether to ask the kernel for the requests that the last server left unanswered.
    pub resend: bool,
    pub sample: Sample,
    pub privileged: Privileged,
}

/// Controls a running server from another thread.
pub struct Server {
    shared: Arc<Shared>,
    is_retiring: Arc<AtomicBool>,
}

impl Server {
    /// Takes over the tree and the connection. The function that it returns answers the kernel until that fails.
    pub fn start(
        descriptors: Descriptors,
        options: Options,
    ) -> Result<(Self, impl FnOnce() -> io::Result<()>)> {
        let Descriptors {
            device,
            journal,
            blobs,
            announcers,
        } = descriptors;
        let tree = Tree::open(journal, blobs).context("cannot take over the tree")?;
        let kernel = Kernel::new(device);
        let requests = kernel
            .take_over(options.resend, &options.privileged)
            .context("cannot take over the FUSE connection")?;
        let (shared, chores) = Shared::new(tree, Box::new(kernel), options.limits);
        let server = Self {
            shared: Arc::new(shared),
            is_retiring: Arc::default(),
        };

        let start_threads = || {
            let shared = server.shared.clone();
            thread::spawn("accept", move || session::accept(&shared, &announcers))?;
            let shared = server.shared.clone();
            thread::spawn("sweep", move || sweeper::run(&shared, &chores))?;
            Sampler::start(server.shared.clone(), options.sample)
        };
        let sampler = start_threads().context("cannot start a thread")?;
        let adapter = Adapter::new(server.shared.clone(), sampler, server.is_retiring.clone());
        let session = connection::resume(adapter, &requests).context("cannot resume the FUSE connection")?;
        Ok((server, move || session.run()))
    }

    /// Blocks if a request is stuck, since every request takes the same lock.
    pub fn check(&self) {
        // An announcement may be stuck, and must not keep the FUSE thread on one CPU.
        self.shared.lock().unpin_fuse_thread();
    }

    /// Makes the process exit after the next `statfs`, when no request is unanswered.
    pub fn retire(&self) {
        self.is_retiring.store(true, Ordering::SeqCst);
    }

    /// Makes every path fail from here on, and exits. Status 0 says that no lease is left to run out.
    pub fn close(&self) -> ! {
        // The lock stays held, so that no new lease is given.
        let filesystem = self.shared.lock();
        let directories = filesystem.tree.directories();
        let revoked = directories
            .into_iter()
            .try_for_each(|dir| self.shared.kernel.forget_attributes(dir));
        std::process::exit(revoked.is_err().into())
    }
}
