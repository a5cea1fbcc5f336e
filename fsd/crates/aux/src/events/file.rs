//! The file from which a program reads its events, one JSON object a line.
//!
//! A file, unlike a pipe, outlasts the agent and never makes it wait. It is replaced whole when a
//! run starts or is adopted, when it has grown, and after a failed write, so programs follow it by name.
//! A task does the writing. While the disk refuses, events wait in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::{Tasks, off_thread};
use yarn_sysfs_client::AppId;

use crate::event::Event;
use crate::user::{ServiceUser, open_untrusted};

/// How many bytes may be added to the file before it is written afresh.
const SLACK_BYTES: usize = 1 << 20;
const MAX_READ_BYTES: u64 = 256 << 20;
/// Beyond this, the service is told only how things stand when the disk works again.
const MAX_QUEUED: usize = 50_000;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The start events that have had no end. An application sorts before its containers.
#[derive(Clone, Default)]
struct Present(BTreeMap<(AppId, Option<String>), Event>);

impl Present {
    fn note(&mut self, event: &Event) {
        let app = event.app().clone();
        match event {
            Event::ApplicationStarted { .. } => self.0.insert((app, None), event.clone()),
            Event::ApplicationEnded { .. } => self.0.remove(&(app, None)),
            Event::ContainerStarted(container) => {
                self.0.insert((app, Some(container.id.clone())), event.clone())
            }
            Event::ContainerEnded(container) => self.0.remove(&(app, Some(container.id.clone()))),
        };
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut present = Self::default();
        let Some(file) = open_untrusted(path)? else {
            return Ok(present);
        };
        for line in BufReader::new(file.take(MAX_READ_BYTES)).split(b'\n') {
            // A failed write may have left half a line.
            if let Ok(event) = serde_json::from_slice(&line?) {
                present.note(&event);
            }
        }
        Ok(present)
    }

    /// The end of everything that is here and not in `now`, containers first.
    fn ends(self, now: &Self) -> Vec<Event> {
        let gone = self
            .0
            .into_iter()
            .rev()
            .filter(|(key, _)| !now.0.contains_key(key));
        let end = |((app, _), start)| match start {
            Event::ContainerStarted(container) => Event::ContainerEnded(container),
            _ => Event::ApplicationEnded { app },
        };
        gone.map(end).collect()
    }
}

#[derive(Default)]
struct Queue {
    present: Present,
    unwritten: Vec<Event>,
    /// `unwritten` has a gap, so appending it is not enough.
    has_overflowed: bool,
    is_open: bool,
    is_closed: bool,
}

pub(crate) struct EventsFile {
    path: PathBuf,
    queue: Mutex<Queue>,
    queued: Notify,
    /// False while a write is due or under way. True again once it has succeeded or failed.
    is_idle: watch::Sender<bool>,
    pub error: watch::Sender<Option<String>>,
}

/// The file, open at its end.
struct OpenFile {
    file: File,
    appended: usize,
}

impl EventsFile {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            path,
            queue: Mutex::default(),
            queued: Notify::new(),
            is_idle: watch::Sender::new(true),
            error: watch::Sender::new(None),
        })
    }

    /// Until [`open`](Self::open), events are only collected: an older version may still be reading.
    pub fn add(&self, event: &Event) {
        let mut queue = lock(&self.queue);
        queue.present.note(event);
        if !queue.is_open || queue.is_closed {
            return;
        }
        if queue.unwritten.len() < MAX_QUEUED {
            queue.unwritten.push(event.clone());
        } else if !std::mem::replace(&mut queue.has_overflowed, true) {
            tracing::error!(path = ?self.path, "too many events are waiting; the service will get a summary");
        }
        self.is_idle.send_replace(false);
        self.queued.notify_one();
    }

    /// Starts writing. `find_user` gives the file's owner.
    pub fn open<F>(self: &Arc<Self>, tasks: &Tasks, find_user: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<ServiceUser>> + Send,
    {
        lock(&self.queue).is_open = true;
        self.is_idle.send_replace(false);
        let this = self.clone();
        tasks.spawn_finite("write a service's events", async move {
            let mut open = None;
            let mut retry = Backoff::default();
            while !lock(&this.queue).is_closed {
                let written = async { this.write(open.take(), find_user().await?).await }.await;
                match written.with_context(|| format!("cannot write {}", this.path.display())) {
                    Ok(file) => {
                        open = Some(file);
                        retry.reset();
                        this.set_error(None);
                        this.wait_for_events().await;
                    }
                    Err(error) => {
                        this.set_error(Some(format!("{error:#}")));
                        this.is_idle.send_replace(true);
                        retry.sleep().await;
                    }
                }
            }
            this.is_idle.send_replace(true);
        });
    }

    /// Waits for the write under way, however long that takes.
    pub async fn settle(&self) {
        // The sender is part of `self`, so the channel cannot close.
        let _ = self.is_idle.subscribe().wait_for(|is_idle| *is_idle).await;
    }

    /// Waits a short while for the events so far to be written, unless writing is known to fail.
    pub async fn flush(&self) {
        if self.error.borrow().is_none() && timeout(FLUSH_TIMEOUT, self.settle()).await.is_err() {
            self.set_error(Some(format!(
                "cannot write {}: the disk does not answer",
                self.path.display()
            )));
        }
    }

    /// Leaves the file to the next run.
    pub fn close(&self) {
        lock(&self.queue).is_closed = true;
        self.queued.notify_one();
    }

    fn set_error(&self, error: Option<String>) {
        if *self.error.borrow() != error {
            if let Some(error) = &error {
                tracing::warn!(error, "a service's events are held back");
            }
            self.error.send_replace(error);
        }
    }

    async fn wait_for_events(&self) {
        let has_work = |queue: &Queue| queue.is_closed || queue.has_overflowed || !queue.unwritten.is_empty();
        while !has_work(&lock(&self.queue)) {
            self.is_idle.send_replace(true);
            self.queued.notified().await;
        }
    }

    /// Events leave the queue only once they are in the file.
    async fn write(&self, open: Option<OpenFile>, user: ServiceUser) -> Result<OpenFile> {
        let (events, open, present) = {
            let mut queue = lock(&self.queue);
            let has_overflowed = std::mem::take(&mut queue.has_overflowed);
            let open = open.filter(|open| !has_overflowed && open.appended <= SLACK_BYTES);
            let present = if open.is_none() {
                queue.present.clone()
            } else {
                Present::default()
            };
            (queue.unwritten.clone(), open, present)
        };
        let count = events.len();
        let path = self.path.clone();
        let written = off_thread(move || match open {
            Some(open) => append(open, &events),
            None => replace(&path, &user, &events, &present),
        });
        let open = written.await?;
        lock(&self.queue).unwritten.drain(..count);
        Ok(open)
    }
}

fn append(mut open: OpenFile, events: &[Event]) -> io::Result<OpenFile> {
    let bytes = lines(events);
    open.file.write_all(&bytes)?;
    open.appended += bytes.len();
    Ok(open)
}

/// Writes the waiting events, then the ends that the last file missed, then all else that is present.
fn replace(path: &Path, user: &ServiceUser, events: &[Event], present: &Present) -> io::Result<OpenFile> {
    let mut told = Present::read(path)?;
    let mut just_told = Present::default();
    for event in events {
        told.note(event);
        just_told.note(event);
    }
    let ends = told.ends(present);
    let starts = present
        .0
        .iter()
        .filter(|(key, start)| just_told.0.get(key) != Some(start));
    let bytes = lines(events.iter().chain(&ends).chain(starts.map(|(_, start)| start)));
    Ok(OpenFile {
        file: user.write_private(path, &bytes)?,
        appended: 0,
    })
}

fn lines<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for event in events {
        serde_json::to_writer(&mut bytes, event).expect("it is plain data");
        bytes.push(b'\n');
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    fn open(file: &Arc<EventsFile>) {
        let user = ServiceUser {
            name: "me".into(),
            uid: nix::unistd::geteuid().as_raw(),
            other_gid: None,
        };
        file.open(&Tasks::default(), move || std::future::ready(Ok(user.clone())));
    }

    fn event(kind: &str, app: &str) -> Event {
        serde_json::from_value(json!({"event": kind, "app": app, "user": "u", "container": "c"})).unwrap()
    }

    #[tokio::test]
    async fn the_next_run_hears_of_ends_that_fell_in_the_gap() {
        let dir = tempfile::tempdir().unwrap();
        let stays = event("application_started", "b");
        let first = EventsFile::new(dir.path().join("events"));
        open(&first);
        for event in [
            &event("application_started", "a"),
            &event("container_started", "a"),
            &stays,
        ] {
            first.add(event);
        }
        first.settle().await;
        first.close();
        let second = EventsFile::new(first.path.clone());
        second.add(&stays);
        open(&second);
        second.settle().await;
        let expected = lines([
            &event("container_ended", "a"),
            &event("application_ended", "a"),
            &stays,
        ]);
        assert_eq!(fs::read(&second.path).unwrap(), expected);
    }

    #[tokio::test]
    async fn the_file_stays_bounded_and_keeps_what_is_present() {
        let dir = tempfile::tempdir().unwrap();
        let stays = event("application_started", "a");
        let file = EventsFile::new(dir.path().join("events"));
        file.add(&stays);
        open(&file);
        let pair = [event("container_started", "a"), event("container_ended", "a")];
        for _ in 0..60 {
            pair.iter().cycle().take(500).for_each(|event| file.add(event));
            file.settle().await;
        }
        assert!(fs::metadata(&file.path).unwrap().len() < SLACK_BYTES as u64 * 11 / 10);
        assert_eq!(
            Present::read(&file.path)
                .unwrap()
                .0
                .into_values()
                .collect::<Vec<_>>(),
            [stays]
        );
    }

    #[tokio::test]
    async fn events_outlast_a_failing_disk_and_the_failure_is_told() {
        let dir = tempfile::tempdir().unwrap();
        let file = EventsFile::new(dir.path().join("missing/events"));
        open(&file);
        let events = [
            event("application_started", "a"),
            event("application_ended", "a"),
            event("application_started", "b"),
        ];
        events.iter().for_each(|event| file.add(event));
        let mut error = file.error.subscribe();
        error
            .wait_for(|error| error.as_ref().is_some_and(|it| it.contains("missing/events")))
            .await
            .unwrap();
        fs::create_dir(dir.path().join("missing")).unwrap();
        error.wait_for(Option::is_none).await.unwrap();
        assert_eq!(fs::read(&file.path).unwrap(), lines(&events));
    }
}
