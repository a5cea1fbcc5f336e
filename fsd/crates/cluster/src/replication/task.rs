//! One application's task. Each turn takes all that has come, lets the replica decide, stores and shows
//! the result, and only then sends messages and answers callers. So a crowd is served in a few batches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::{ApplicationId, AttemptId};
use yarn_sysfs_node::table::{Change, Listed, NodeName, Outcome, RefusalKind, Rules, Table};
use yarn_sysfs_node::{NodeError, Precondition, TableCopy};
use yarn_sysfs_store::StoreError;
use yarn_sysfs_yarn::Location;

use super::census::{Inquiry, Question};
use super::contact::{self, Contact, HEARTBEAT, Report};
use super::context::Context;
use super::document::{Document, Received};
use crate::peers::{Frame, Holding};
use crate::replica::{
    Answer, Census, Evicted, Expected, Master, Message, Replica, Reply, Request, Saved, Standing,
};

/// For a peer that has refused or has not answered, as one does that has yet to hear from YARN.
const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

pub struct Call {
    pub wanted: Wanted,
    pub patience: Patience,
    pub reply: oneshot::Sender<Result<Outcome, NodeError>>,
}

pub enum Wanted {
    Change(Change),
    Publish(Precondition, Bytes),
}

#[derive(Clone, Copy)]
pub enum Patience {
    /// The call fails if the leader has not answered by then.
    Until(Instant),
    /// For a fact: the call succeeds by then in any case, since this node shows it and will send it.
    AtMost(Instant),
}

impl Patience {
    pub fn deadline(self) -> Instant {
        let (Self::Until(deadline) | Self::AtMost(deadline)) = self;
        deadline
    }
}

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
}

struct Caller {
    patience: Patience,
    is_of_address: bool,
    reply: oneshot::Sender<Result<Outcome, NodeError>>,
}

pub(super) struct Task {
    context: Arc<Context>,
    app: ApplicationId,
    incarnation: u64,
    visible: Arc<Mutex<Visible>>,
    replica: Replica,
    location: Location,
    document: Document,
    contact: Contact,
    inquiry: Inquiry,
    callers: BTreeMap<u64, Caller>,
    /// Which document each peer has, and those that came with their copies in a handover.
    holdings: BTreeMap<NodeName, Holding>,
    offered: BTreeMap<NodeName, Received>,
    /// A new leader's request, until YARN has confirmed that leader.
    unconfirmed: Option<(NodeName, Box<Frame>)>,
    has_offered_document: bool,
    /// Whether the leader says that the master is running.
    is_master_confirmed: bool,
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
            .and_then(|it| serde_json::from_value(it).ok());
        let stored: Stored = stored.unwrap_or_default();
        // Writes that a bad disk had not taken do not outlast a reboot.
        let saved = Saved {
            led: stored.saved.led && stored.boot == context.boot,
            ..stored.saved.clone()
        };
        let mut document = Document::new(context.clone(), app, stored.document.clone());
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
            callers: BTreeMap::new(),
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
        for (number, _) in self.callers.extract_if(.., |_, caller| caller.reply.is_closed()) {
            self.replica.abandon(number);
        }
        refreshed?;
        if self.retry_at <= Instant::now() {
            self.retry_at = Instant::now() + HEARTBEAT;
            self.replica.retry();
            self.document.inherit(None, self.location.is_service).await;
        }
        let ask_again_at = self.take_over().await;
        self.decide().await?;
        self.store_and_send().await?;
        self.expire_callers(true);

        let deadlines = self.callers.values().map(|caller| caller.patience.deadline());
        Ok(deadlines.chain(ask_again_at).fold(self.retry_at, Instant::min))
    }

    fn retry_soon(&mut self) {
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
        // Until the master's container has been here, a later agent could not tell that this one has led.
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
        self.callers.insert(
            number,
            Caller {
                patience,
                is_of_address,
                reply,
            },
        );
    }

    fn shows(&self, fact: &Change) -> bool {
        let table = self.replica.table();
        table.edits_of_fact(table.here(), fact).is_empty()
    }

    async fn receive(&mut self, from: NodeName, mut frame: Box<Frame>) {
        if frame.envelope.message.attempt() > self.replica.attempt() {
            // A peer's word is only a reason to ask YARN.
            self.context.feed.ask_about(self.app);
            if matches!(frame.envelope.message, Message::Prepare { .. }) {
                self.unconfirmed = Some((from, frame));
                return;
            }
        }
        if let Some(holds) = frame.envelope.holds.take() {
            self.holdings.insert(from.clone(), holds);
        }
        let is_next = self.replica.accepts(&from, &frame.envelope.message);
        if is_next || self.replica.awaits(&frame.envelope.message) {
            match self.document.unpack(&frame).await {
                Ok(Some(received)) if is_next => self.document.take(received, self.location.is_service).await,
                Ok(Some(received)) => drop(self.offered.insert(from.clone(), received)),
                Ok(None) => self.document.confirm(),
                Err(error) => {
                    tracing::debug!(app = %self.app, %error, "asking for a document again");
                    return self.retry_soon();
                }
            }
            self.contact.hear(&from);
        }
        if is_next {
            self.contact.confirm();
            (self.backoff, self.is_master_confirmed) = (RETRY, frame.envelope.is_hosted);
            self.offer_document(frame.envelope.lacks_document).await;
        }

        let Frame { envelope, body } = *frame;
        let mut message = envelope.message;
        match &mut message {
            Message::Follow { .. } if self.replica.is_leader() => {
                self.contact.hear(&from);
                self.inquiry.census.lost.remove(&from);
                self.contact.confirm();
            }
            Message::Submit { requests, .. } => {
                if let Some((_, request @ Request::Publish { .. })) = requests.last_mut() {
                    self.give_body(request, body);
                }
            }
            Message::Refuse { .. } => {
                self.is_master_confirmed = false;
                self.retry_soon();
            }
            _ => {}
        }
        self.replica.receive(&from, message);
    }

    fn give_body(&self, request: &mut Request, body: Option<Bytes>) {
        match (&mut *request, body) {
            (Request::Publish { document, .. }, Some(body)) => *document = body,
            _ => {
                let limits = self.context.node.limits();
                let error = limits.exceeded(
                    "on the master's node, the document",
                    limits.document_size,
                    "document_size",
                );
                *request = Request::Published(Err(error.into_refusal()));
            }
        }
    }

    /// A document that was published here before there was a leader goes to a leader that has none.
    async fn offer_document(&mut self, leader_has_none: bool) {
        let has_one = self.document.digest().is_some() && !self.location.is_service;
        if !leader_has_none {
            self.has_offered_document = false;
        } else if has_one
            && !self.has_offered_document
            && let Ok(document) = self.document.read().await
        {
            self.has_offered_document = true;
            self.replica.request(Request::Publish {
                expected: Expected::NoDocument,
                document,
            });
        }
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
            if let Some(source) = self.replica.take_over() {
                let document = std::mem::take(&mut self.offered).remove(&source);
                self.document.inherit(document, self.location.is_service).await;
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
            for node in std::mem::take(&mut self.inquiry.census.lost) {
                tracing::info!(app = %self.app, node = &*node, "YARN has lost a node");
                self.replica.lose(&node);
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
        let stale_since = match self.document.error() {
            Some(_) => self.stored.2.or(Some(now_ms())),
            None => self.contact.stale_since,
        };
        lock(&self.visible).evicted = self.replica.evicted().into();
        self.store(stale_since).await?;

        for (to, message) in effects.messages {
            match self.frame(&to, message).await {
                Ok(frame) => self.context.links.send(&to, frame),
                Err(error) => tracing::warn!(app = %self.app, %error, "cannot read the document for a peer"),
            }
        }
        for (number, reply) in effects.replies {
            self.answer(number, reply);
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
            document_error: self.document.error().map(Into::into),
        };
        lock(&self.visible).report = report;
        Ok(())
    }

    /// It fails only if the application has gone: what the replica has said must not be dropped.
    async fn store(&mut self, stale_since: Option<u64>) -> Result<(), NodeError> {
        let table = self.replica.table().clone();
        let (boot, document) = (self.context.boot.clone(), self.document.taken.clone());
        let stored = Stored {
            saved: self.replica.saved(),
            boot,
            document,
        };
        if Arc::ptr_eq(&table, &self.stored.0) && (&stored, stale_since) == (&self.stored.1, self.stored.2) {
            return Ok(());
        }
        let replica = Some(serde_json::to_value(&stored).expect("it is plain data with string keys"));
        let copy = TableCopy {
            table: table.clone(),
            replica,
            stale_since,
        };
        let write = loop {
            match self
                .context
                .node
                .store_table_copy(&self.app.into(), self.incarnation, copy.clone())
                .await
            {
                Err(error) if error.is_transient() => {
                    tracing::warn!(app = %self.app, %error, "replication is held up; trying again");
                    self.expire_callers(false);
                    sleep(Duration::from_millis(250)).await;
                }
                outcome => break outcome?,
            }
        };
        // The store's spare copy outlives a crash, and no process outlives a power cut. So a bad disk fails no job.
        self.disk_error = write.stored().await.err();
        self.stored = (table, stored, stale_since);
        Ok(())
    }

    async fn frame(&mut self, to: &NodeName, message: Message) -> Result<Frame, NodeError> {
        let mut frame = Frame::new(self.app, message);
        let is_of_leader = matches!(
            frame.envelope.message,
            Message::Changes { .. } | Message::Snapshot(_)
        );
        let gives_copy = match &frame.envelope.message {
            Message::Promise {
                answer: Answer { copy, position, .. },
                ..
            } => copy.is_some() && !position.is_start(),
            Message::Submit { requests, .. } => {
                if let Some((_, Request::Publish { document, .. })) = requests.last() {
                    frame.body = Some(document.clone());
                }
                false
            }
            _ => false,
        };
        if is_of_leader || gives_copy {
            let holds = self.holdings.get(to).cloned().unwrap_or_default();
            self.document.attach(&mut frame, &holds).await?;
        }
        if is_of_leader {
            frame.envelope.is_hosted = self.location.is_hosted;
            frame.envelope.lacks_document = self.document.digest().is_none();
        } else {
            frame.envelope.holds = Some(self.document.holding(self.location.is_service));
        }
        Ok(frame)
    }

    fn answer(&mut self, number: u64, reply: Reply) {
        let Some(caller) = self.callers.remove(&number) else {
            return;
        };
        let reply = match (reply, &self.disk_error) {
            (Ok(_), Some(error)) if caller.is_of_address => Err(NodeError::NotDurable(error.clone())),
            (reply, _) => reply.map_err(Into::into),
        };
        caller.reply.send(reply).ok();
    }

    /// `is_shown` says whether the view has every fact so far.
    fn expire_callers(&mut self, is_shown: bool) {
        let now = Instant::now();
        let expired = self
            .callers
            .extract_if(.., |_, caller| caller.patience.deadline() <= now);
        for (number, Caller { patience, reply, .. }) in expired.collect::<Vec<_>>() {
            let may_take_effect = self.replica.abandon(number);
            let result = match patience {
                Patience::AtMost(_) if is_shown => Ok(Outcome::Done),
                _ => {
                    let cause = contact::explain(&self.replica.standing(), &self.context.links);
                    let fate = if may_take_effect {
                        "It may still take effect"
                    } else {
                        "Nothing has changed"
                    };
                    let message = format!("the change to {} is not confirmed: {cause}. {fate}", self.app);
                    Err(RefusalKind::Unavailable.because(message).into())
                }
            };
            reply.send(result).ok();
        }
    }
}
