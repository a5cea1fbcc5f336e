//! This test lowers the limit on descriptors, so it has a process to itself.

use std::fs::File;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use yarn_sysfs_process::Process;

#[test]
fn a_lack_of_descriptors_never_makes_a_live_process_gone() {
    let me = Process::look_up(std::process::id()).unwrap().unwrap();
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(64),
            ..getrlimit(Resource::Nofile)
        },
    )
    .unwrap();
    let mut held: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();

    assert!(Process::look_up(me.pid).is_err());
    // With none free the pidfd cannot be opened, and with one free the start time cannot be read.
    assert!(me.has_ended().is_err());
    for _ in 0..2 {
        assert!(me.open().is_err());
        held.pop();
    }
    assert!(me.open().unwrap().is_some());
}
