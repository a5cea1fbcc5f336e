//! Members for the trials, and crowds of callers.

use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use yarn_sysfs_client::wire::members::Join;
use yarn_sysfs_client::{AppId, Member};

use crate::rig::{Daemon, Process};
use crate::watchers::{self, Arrivals};

pub fn idle_process() -> Result<Process> {
    Ok(Process(Command::new("sleep").arg("600").spawn()?))
}

/// Members with a `container` of their own can share a process.
pub fn join(daemon: &Daemon, app: &AppId, process: &Process, container: Option<String>) -> Result<Member> {
    let join = Join {
        component: "web".into(),
        ip: Some("192.0.2.1".into()),
        pid: Some(process.0.id()),
        container,
        ..Join::default()
    };
    Ok(daemon.client.join(app, &join)?)
}

/// Gives the number of members.
pub fn watch(daemon: &Daemon, app: &AppId) -> Result<Arrivals> {
    let count = |file: &[u8]| Some(file.iter().filter(|byte| **byte == b'\n').count() as u64);
    watchers::watch(&daemon.view_path(app), "members", "members", count)
}

/// Makes `count` calls, each from a thread of its own. Returns when they began, and their results.
pub fn at_once<T: Send>(count: usize, call: impl Fn(usize) -> Result<T> + Sync) -> Result<(Instant, Vec<T>)> {
    let (start, call) = (&Barrier::new(count + 1), &call);
    thread::scope(|scope| {
        let caller = |number| {
            scope.spawn(move || {
                start.wait();
                (Instant::now(), call(number))
            })
        };
        let callers: Vec<_> = (0..count).map(caller).collect();
        start.wait();
        let mut first = Instant::now();
        let mut results = Vec::new();
        for caller in callers {
            let (began, result) = caller.join().expect("a call does not panic");
            first = first.min(began);
            results.push(result?);
        }
        Ok((first, results))
    })
}
