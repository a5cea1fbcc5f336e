//! The server's side of the announcers' connections. Each has a thread.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::thread;
use yarn_sysfs_base::tuning::Pinned;

use crate::channel::Channel;
use crate::filesystem::SessionId;
use crate::protocol::{Reply, Request};
use crate::shared::Shared;

pub fn accept(shared: &Arc<Shared>, listener: &UnixListener) {
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
    for (session, stream) in (0..).zip(listener.incoming()) {
        let shared = shared.clone();
        let start = |stream| thread::spawn_finite("session", move || serve(&shared, session, stream));
        match stream.and_then(start) {
            Ok(()) => backoff.reset(),
            Err(error) => {
                if backoff.failures == 0 {
                    tracing::warn!(%error, "cannot take an announcer's connection; trying again");
                }
                std::thread::sleep(backoff.next_delay());
            }
        }
    }
}

fn serve(shared: &Shared, session: SessionId, stream: UnixStream) {
    // After any error the announcer finds the connection closed, and starts its change again.
    let Err(error) = answer_requests(shared, session, &mut Channel::new(stream));
    if error.kind() != io::ErrorKind::UnexpectedEof {
        tracing::debug!(%error, "an announcer's connection failed");
    }
    shared.lock().end_session(session);
}

fn answer_requests(
    shared: &Shared,
    session: SessionId,
    channel: &mut Channel,
) -> io::Result<std::convert::Infallible> {
    let mut thread = 0;
    loop {
        match channel.receive_request()? {
            Request::Stage { caller, entries } => {
                thread = caller.thread;
                let pin = || Pinned::new(*shared.fuse_thread.get()?, caller.cpu);
                let mut filesystem = shared.lock();
                let steps = filesystem.stage(session, caller, &entries, pin);
                let rewritten = std::mem::take(&mut filesystem.rewritten);
                drop((filesystem, entries));
                let forgotten = rewritten
                    .into_iter()
                    .try_for_each(|ino| shared.kernel.forget_content(ino));
                reply(channel, forgotten.and(steps))
            }
            Request::OldVersions => reply(channel, shared.old_versions(thread)),
            Request::Resume { caller, files } => {
                thread = caller.thread;
                reply(channel, shared.resume(session, caller, &files))
            }
            Request::Settle => reply(channel, shared.settle(thread)),
            Request::List(directory) => {
                let names = shared.lock().list(&directory);
                reply(channel, Ok(names))
            }
        }?;
    }
}

fn reply<T: Serialize>(channel: &mut Channel, outcome: io::Result<T>) -> io::Result<()> {
    channel.send::<Reply<T>>(&outcome.map_err(|error| error.to_string()))
}
