//! The thread that reads sampled files, so that a slow reading holds up no other request.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use yarn_sysfs_base::thread;

use crate::filesystem::Lookup;
use crate::inode::{Content, Ino, Inode};
use crate::shared::{Chore, Shared};
use crate::versions;

/// Makes the content of a [`Patch::Sampled`](crate::Patch::Sampled) file from its recipe.
pub type Sample = fn(&[u8]) -> io::Result<Bytes>;

/// A sample's inode, and how long it stays fresh.
pub type Sampled = io::Result<(Ino, Duration)>;

type Job = Box<dyn FnOnce() + Send>;

/// Its queue has at most one job for each thread that waits in a lookup.
pub struct Sampler {
    shared: Arc<Shared>,
    sample: Sample,
    jobs: mpsc::Sender<Job>,
}

impl Sampler {
    pub fn start(shared: Arc<Shared>, sample: Sample) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::spawn_finite("sample", move || queue.into_iter().for_each(|job| job()))?;
        Ok(Self { shared, sample, jobs })
    }

    /// Calls `done` on the sampler's thread.
    pub fn request(&self, file: Inode, done: impl FnOnce(Sampled) + Send + 'static) {
        let (shared, sample) = (self.shared.clone(), self.sample);
        self.push(move || done(take_sample(&shared, &file, sample)));
    }

    /// Blocks until every request so far is done.
    pub fn wait_until_idle(&self) {
        let (done, wait) = mpsc::channel::<()>();
        self.push(move || drop(done));
        wait.recv().expect_err("nothing is sent");
    }

    fn push(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs
            .send(Box::new(job))
            .expect("a panic of the sampler ends the process");
    }
}

fn take_sample(shared: &Shared, file: &Inode, sample: Sample) -> Sampled {
    // An earlier job may have been for the same file.
    if let Lookup::Found { ino, ttl } = shared.lock().lookup_sample(file) {
        return Ok((ino, ttl));
    }
    let Content::Recipe(recipe) = &file.content else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let bytes = sample(recipe)?;
    let (ino, ttl) = versions::add_sample(&mut shared.lock().tree, file, &bytes, &shared.limits)?;
    // If the kernel never takes the sample in, it never says that it has forgotten it.
    shared.schedule(Chore::Collect(ino));
    Ok((ino, ttl))
}
