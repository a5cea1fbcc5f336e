//! One application's task. Each turn takes all that has come, lets the replica decide, stores and shows
//! the result, and only then acknowledges it to peers and callers. So a crowd is served in a few batches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::{ApplicationId, AttemptId};
use yarn_sysfs_node::table::{Change, Listed, NodeName, Outcome, Rules, Table};
use yarn_sysfs_node::{NodeError, TableCopy};
use yarn_sysfs_store::{PendingWrite, StoreError};
use yarn_sysfs_yarn::Location;

use super::callers::{Call, Callers, Wanted};
use super::census::{Inquiry, Question};
use super::contact::{self, Contact, HEARTBEAT, Report};
use super::context::Context;
use super::document::{Document, Received};
use crate::peers::{Broadcasts, Frame, Holding};
use crate::replica::{Census, Evicted, Master, Message, Replica, Request, Saved, Standing};

/// For a peer that has refused or has not answered, as one does that has yet to hear from YARN.
const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

pub(super) enum Input {
    Call(Call),
    Frame(NodeName, Box<Frame>),
    LinkBroken(NodeName),
    /// The application's location or document may have changed.
    Look,
}

/// What others can see of a task.
#[derive(Default)]
pub(super) struct Visible {
    pub report: Report,
    pub evicted: Vec<Evicted>,
}

/// What is stored beside the table.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    #[serde(flatten)]
    saved: Saved,
    boot: String,
    document: Option<String>,
    missing_document: Option<String>,
}

pub(super) struct Task {
    pub context: Arc<Context>,
    pub app: ApplicationId,
    incarnation: u64,
    visible: Arc<Mutex<Visible>>,
    pub replica: Replica,
    pub location: Location,
    pub document: Document,
    pub contact: Contact,
    pub inquiry: Inquiry,
    callers: Callers,
    /// Which document each peer has, and those that came with their copies in a handover.
    pub holdings: BTreeMap<NodeName, Holding>,
    pub offered: BTreeMap<NodeName, Received>,
    /// A new leader's request, until YARN has confirmed that leader.
    pub unconfirmed: Option<(NodeName, Box<Frame>)>,
    pub has_offered_document: bool,
    /// Whether the leader says that the master is running.
    pub is_master_confirmed: bool,
    retry_at: Instant,
    backoff: Backoff,
    stored: (Arc<Table>, Stored, Option<u64>),
    disk_error: Option<StoreError>,
}

impl Task {
    /// `name` is this node's.
    pub async fn load(
        context: Arc<Context>,
        app: ApplicationId,
        incarnation: u64,
        name: NodeName,
        visible: Arc<Mutex<Visible>>,
    ) -> Result<Self, NodeError> {
        let TableCopy {
            table,
            replica,
            stale_since,
        } = context.node.table_copy(&app.into()).await?;
        // A replica that cannot be read, or that had another name, is as good as lost with its disk.
        let stored = replica
            .filter(|_| *table.here() == name)
            .and_then(|it| serde_json::from_str(it.get()).ok());
        let is_imported = stored
            .as_ref()
            .map_or(!table.is_empty(), |stored: &Stored| stored.saved.is_imported);
        let stored = stored.unwrap_or_default();
        // Writes that a bad disk had not taken do not outlast a reboot.
        let saved = Saved {
            led: stored.saved.led && stored.boot == context.boot,
            is_imported,
            ..stored.saved.clone()
        };
        let mut document = Document::new(
            context.clone(),
            app,
            stored.document.clone(),
            stored.missing_document.clone(),
        );
        document.read().await?;
        let replica = Replica::restore(fastrand::u64(..), table.renamed(name).into(), saved);
        if replica.is_leader() {
            document.remember().await?;
        }
        Ok(Self {
            inquiry: Inquiry::new(context.feed.clone()),
            context,
            app,
            incarnation,
            visible,
            replica,
            location: Location::default(),
            document,
            contact: Contact::new(stale_since),
            callers: Callers::default(),
            holdings: BTreeMap::new(),
            offered: BTreeMap::new(),
            unconfirmed: None,
            has_offered_document: false,
            is_master_confirmed: false,
            retry_at: Instant::now() + HEARTBEAT,
            backoff: RETRY,
            stored: (table, stored, stale_since),
            disk_error: None,
        })
    }

    /// It ends when the application has gone from this node.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Input>) {
        let mut inputs = Vec::new();
        loop {
            let wake_at = match self.turn(&mut inputs).await {
                Ok(wake_at) => wake_at,
                Err(NodeError::NoSuchApp(_) | NodeError::NotOwner(_)) => return,
                // Nothing was sent, so the next turn can go on from here.
                Err(error) => {
                    tracing::warn!(app = %self.app, %error, "replication is held up; trying again");
                    self.expire_callers(false);
                    sleep(Duration::from_millis(250)).await;
                    Instant::now()
                }
            };
            tokio::select! {
                biased;
                count = inbox.recv_many(&mut inputs, usize::MAX) => if count == 0 { return },
                () = self.inquiry.answered() => {}
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// Returns when the next turn is due, if nothing comes before.
    async fn turn(&mut self, inputs: &mut Vec<Input>) -> Result<Instant, NodeError> {
        self.look_at_yarn().await;
        let refreshed = self.look_at_document().await;
        for input in inputs.drain(..) {
            match input {
                Input::Call(call) => self.call(call),
                Input::Frame(from, frame) => self.receive(from, frame).await,
                Input::LinkBroken(node) if contact::depends_on(&self.replica.standing()).contains(&node) => {
                    self.replica.lose_touch();
                    self.retry_soon();
                    self.is_master_confirmed = false;
                }
                Input::LinkBroken(_) | Input::Look => {}
            }
        }
        self.callers.drop_departed(&mut self.replica);
        refreshed?;
        if self.retry_at <= Instant::now() {
            self.retry_at = Instant::now() + HEARTBEAT;
            self.replica.retry();
            for node in self.contact.silent(&self.replica.standing()).keys() {
                self.replica.probe(node);
            }
            if self.replica.is_leader() {
                self.document.retry_inheritance(self.location.is_service).await;
            }
        }
        let ask_again_at = self.take_over().await;
        self.decide().await?;
        self.store_and_send().await?;
        self.expire_callers(true);

        let due = self.callers.next_deadline().into_iter().chain(ask_again_at);
        Ok(due.fold(self.retry_at, Instant::min))
    }

    /// The peer answers, so the next failure is tried again at once.
    pub fn reset_backoff(&mut self) {
        self.backoff = RETRY;
    }

    pub fn retry_soon(&mut self) {
        self.retry_at = self.retry_at.min(Instant::now() + self.backoff.next_delay());
    }

    async fn look_at_yarn(&mut self) {
        self.location = self.context.feed.location(self.app).unwrap_or_default();
        let Location {
            master,
            is_hosted,
            has_registered,
            ..
        } = &self.location;
        // Lead only once the master's container has been seen here. Before that, a later agent could not tell
        // that this one had led.
        let is_ripe = |node: &NodeName| node != self.replica.table().here() || *is_hosted || *has_registered;
        if let Some((attempt, node)) = master
            .clone()
            .filter(|(it, node)| *it > self.replica.attempt() && is_ripe(node))
        {
            self.replica.set_master(Master { attempt, node });
            self.inquiry = Inquiry::new(self.context.feed.clone());
            self.contact.change_role();
            (self.backoff, self.is_master_confirmed) = (RETRY, false);
            self.offered.clear();
            self.has_offered_document = false;
            if let Some((from, frame)) = self.unconfirmed.take() {
                self.receive(from, frame).await;
            }
        }
    }

    async fn look_at_document(&mut self) -> Result<(), NodeError> {
        if self.document.refresh().await? && self.replica.is_leader() {
            // The entry takes the document to the followers.
            self.replica.request(Request::Published(Ok(Outcome::Done)));
        }
        Ok(())
    }

    fn call(
        &mut self,
        Call {
            wanted,
            patience,
            reply,
        }: Call,
    ) {
        let (request, is_of_address) = match wanted {
            Wanted::Change(change @ Change::MasterAddress(_)) if self.shows(&change) => {
                return drop(reply.send(Ok(Outcome::Done)));
            }
            Wanted::Change(change) => {
                let is_of_address = change.is_of_address();
                (Request::Change(change), is_of_address)
            }
            Wanted::Publish(precondition, document) => match self.document.expected(&precondition) {
                Some(expected) => (Request::Publish { expected, document }, false),
                None => return drop(reply.send(Err(NodeError::VersionMismatch(self.app.into())))),
            },
        };
        let number = self.replica.request(request);
        self.callers.add(number, patience, is_of_address, reply);
    }

    /// `is_shown` says whether the view has every fact so far.
    fn expire_callers(&mut self, is_shown: bool) {
        let (app, links) = (self.app, &self.context.links);
        let explain = |standing: &Standing| {
            format!(
                "the change to {app} is not confirmed: {}",
                contact::explain(standing, links)
            )
        };
        self.callers.expire(&mut self.replica, is_shown, explain);
    }

    fn shows(&self, fact: &Change) -> bool {
        let table = self.replica.table();
        table.edits_of_fact(table.here(), fact).is_empty()
    }

    /// Moves a handover on, and gives up the nodes that YARN has lost. Returns when to ask YARN again.
    async fn take_over(&mut self) -> Option<Instant> {
        let is_this_attempt = self
            .location
            .master
            .as_ref()
            .is_some_and(|it| it.0 == self.replica.attempt());
        let never_led = self.location.saw_master_come && is_this_attempt;
        let mut ask_again_at = None;
        // Asking can end the wait for the rest of the cluster, so the replica gets a second look.
        for is_last_look in [false, true] {
            self.replica.set_census(Census {
                never_led,
                ..self.inquiry.census.clone()
            });
            self.replica.set_lacks_document(self.document.missing.is_some());
            if let Some((source, lacks_document)) = self.replica.take_over() {
                let document = std::mem::take(&mut self.offered).remove(&source);
                self.document.inherit(document, self.location.is_service).await;
                if lacks_document {
                    self.document.missing = Some(format!("{source} could not store it; publish it again"));
                }
                self.contact.change_role();
                self.contact.confirm();
                tracing::debug!(app = %self.app, from = &*source, "took the table over");
            }
            if !is_last_look {
                let attempt = AttemptId {
                    application: self.app,
                    attempt: self.replica.attempt(),
                };
                ask_again_at = self.inquiry.pursue(attempt, self.question());
            }
        }
        if self.replica.is_leader() {
            let lost = std::mem::take(&mut self.inquiry.census.lost);
            for node in lost.iter().filter(|node| !self.contact.has_heard_lately(node)) {
                tracing::info!(app = %self.app, node = &**node, "a node is lost to the application");
                self.replica.lose(node);
            }
        }
        ask_again_at
    }

    fn question(&self) -> Question {
        match self.replica.standing() {
            _ if self.location.has_ended => Question::default(),
            Standing::Follows(_) => Question::default(),
            Standing::TakesOver {
                waits_for,
                needs_others,
            } => Question {
                nodes: true,
                others: needs_others,
                // Most answer before YARN has listed them.
                silent: if self.inquiry.census.nodes.is_some() {
                    waits_for
                } else {
                    Default::default()
                },
            },
            leads => Question {
                silent: self.contact.silent(&leads).into_keys().collect(),
                ..Question::default()
            },
        }
    }

    async fn decide(&mut self) -> Result<(), NodeError> {
        let (app, limits, unlisted) = (self.app.into(), self.context.node.limits(), Listed::default());
        loop {
            let listed = if self.replica.has_joins() {
                self.document.listed().await?
            } else {
                &unlisted
            };
            let rules = Rules {
                app: &app,
                now: now_ms(),
                max_members: limits.members,
                max_addresses: limits.addresses,
                listed,
            };
            let Some(Request::Publish { expected, document }) = self.replica.decide(&rules) else {
                return Ok(());
            };
            let reply = self.document.publish(expected, document).await;
            self.replica.published(reply);
        }
    }

    async fn store_and_send(&mut self) -> Result<(), NodeError> {
        let effects = self.replica.flush();
        let standing = self.replica.standing();
        let is_alone = matches!(&standing, Standing::Leads(followers) if followers.is_empty());
        if is_alone || self.location.has_ended {
            self.contact.confirm();
        }
        self.contact.update();
        let stale_since = match self.document.missing {
            Some(_) => self.stored.2.or(Some(now_ms())),
            None => self.contact.stale_since,
        };
        lock(&self.visible).evicted = self.replica.evicted().into();

        let mut broadcasts = Broadcasts::default();
        let (mut entries, mut acknowledgements) = (Vec::new(), Vec::new());
        for (to, message) in effects.messages {
            let frame = match self.frame(&to, message).await {
                Ok(frame) => broadcasts.share(frame),
                Err(error) => {
                    tracing::warn!(app = %self.app, %error, "cannot read the document for a peer");
                    continue;
                }
            };
            match frame.envelope.message {
                // A request says nothing of what this node has stored.
                Message::Submit { .. } => self.context.links.send(&to, frame),
                Message::Changes { .. } | Message::Snapshot(_) => entries.push((to, frame)),
                _ => acknowledgements.push((to, frame)),
            }
        }
        self.store(stale_since, &mut entries).await?;
        for (to, frame) in entries.into_iter().chain(acknowledgements) {
            self.context.links.send(&to, frame);
        }
        for (number, reply) in effects.replies {
            self.callers.answer(number, reply, self.disk_error.as_ref());
        }
        let is_follower = matches!(standing, Standing::Follows(_));
        let is_confirmed = is_follower && self.is_master_confirmed && self.contact.is_recent();
        self.context.feed.set_confirmed(self.app, is_confirmed);
        if matches!(standing, Standing::TakesOver { .. })
            && self.retry_at > Instant::now() + Duration::from_secs(1)
        {
            self.retry_soon();
        }
        let report = Report {
            silent: if self.location.has_ended {
                BTreeMap::new()
            } else {
                self.contact.silent(&standing)
            },
            standing: Some(standing),
            stale_since,
            document_error: self.document.missing.clone(),
        };
        lock(&self.visible).report = report;
        Ok(())
    }

    /// It fails only if the application has gone. Any other failure would lose the replica's output.
    ///
    /// `entries` leave as soon as a crash could not take them back, so that the leader and its followers
    /// sync at the same time. No caller is answered before its own node's sync.
    async fn store(
        &mut self,
        stale_since: Option<u64>,
        entries: &mut Vec<(NodeName, Frame)>,
    ) -> Result<(), NodeError> {
        let table = self.replica.table().clone();
        let (boot, document) = (self.context.boot.clone(), self.document.taken.clone());
        let stored = Stored {
            saved: self.replica.saved(),
            boot,
            document,
            missing_document: self.document.missing.clone(),
        };
        if Arc::ptr_eq(&table, &self.stored.0) && (&stored, stale_since) == (&self.stored.1, self.stored.2) {
            return Ok(());
        }
        let replica = to_raw_value(&stored).expect("it is plain data with string keys");
        let copy = TableCopy {
            table: table.clone(),
            replica: Some(replica.into()),
            stale_since,
        };
        let (context, app) = (self.context.clone(), self.app.into());
        let synced = loop {
            let (begun, write) = oneshot::channel();
            let show = context
                .node
                .store_table_copy(&app, self.incarnation, copy.clone(), begun);
            let sync = async {
                let write: PendingWrite = write.await.ok()?;
                let write = write.written().await;
                for (to, frame) in entries.drain(..) {
                    context.links.send(&to, frame);
                }
                write.stored().await.err()
            };
            match tokio::join!(show, sync) {
                (Err(error), _) if error.is_transient() => {
                    tracing::warn!(app = %self.app, %error, "replication is held up; trying again");
                    self.expire_callers(false);
                    sleep(Duration::from_millis(250)).await;
                }
                (shown, disk_error) => break shown.map(|()| disk_error),
            }
        };
        // A disk error fails no job: the store's spare copy survives a crash, and a power cut ends the members anyway.
        self.disk_error = synced?;
        self.stored = (table, stored, stale_since);
        Ok(())
    }
}
