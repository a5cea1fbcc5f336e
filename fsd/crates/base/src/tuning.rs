//! Hints to the kernel and the allocator, for a daemon that is mostly idle and then in a hurry.
//!
//! Each is only a hint: where one fails, the daemon is slower or larger, and still right.
#![allow(unsafe_code)]

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Keeps a thread on one CPU until it is dropped.
///
/// Two threads that take turns are faster on one CPU, since neither has to wake an idle one.
pub struct Pinned(Pid);

impl Pinned {
    pub fn new(thread: Pid, cpu: usize) -> Option<Self> {
        let mut only = CpuSet::new();
        (cpu < CpuSet::MAX_CPU).then(|| only.set(cpu))?;
        sched_setaffinity(Some(thread), &only).ok().map(|()| Self(thread))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // The main thread is never pinned, so it has the CPUs that the operator allows.
        sched_getaffinity(Some(getpid()))
            .and_then(|allowed| sched_setaffinity(Some(self.0), &allowed))
            .ok();
    }
}

/// Makes glibc give large buffers back. By default, it keeps up to twice the largest that was ever freed in each thread.
pub fn keep_the_heap_small() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 512 << 10),
        (libc::M_TRIM_THRESHOLD, 1 << 20),
    ] {
        // SAFETY: it takes no pointer, and locks the allocator itself.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Gives back the free memory that a burst has left inside the heap, where glibc would keep it.
#[derive(Default)]
pub struct HeapTrimmer {
    /// The least that was free since the last trim. Memory that was given back still counts as free.
    least_free: usize,
}

impl HeapTrimmer {
    #[cfg(target_env = "gnu")]
    pub fn trim_after_a_burst(&mut self) {
        // SAFETY: it takes no pointer, and locks the allocator itself.
        let free = unsafe { libc::mallinfo() }.fordblks as usize;
        self.least_free = self.least_free.min(free);
        if free - self.least_free > 512 << 10 {
            // SAFETY: the same.
            unsafe { libc::malloc_trim(0) };
            self.least_free = free;
        }
    }

    #[cfg(not(target_env = "gnu"))]
    pub fn trim_after_a_burst(&mut self) {}
}
