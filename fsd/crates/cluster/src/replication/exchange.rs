//! Messages on their way between a replica and its peers, and the document that travels with them.

use bytes::Bytes;
use yarn_sysfs_node::NodeError;
use yarn_sysfs_node::table::NodeName;

use super::task::Task;
use crate::peers::{Frame, Holding};
use crate::replica::{Answer, Expected, Message, Request};

impl Task {
    pub async fn receive(&mut self, from: NodeName, mut frame: Box<Frame>) {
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
                Ok(None) if is_next => self.document.confirm(),
                Ok(None) => {}
                Err(error) => {
                    tracing::debug!(app = %self.app, %error, "asking for a document again");
                    return self.retry_soon();
                }
            }
            self.contact.hear(&from);
        }
        if is_next {
            self.contact.confirm();
            self.reset_backoff();
            self.is_master_confirmed = frame.envelope.is_hosted;
            self.offer_document(frame.envelope.lacks_document).await;
        }

        let Frame { envelope, body, .. } = *frame;
        let mut message = envelope.message;
        match &mut message {
            Message::Follow { .. } if self.replica.is_leader() => {
                self.contact.hear(&from);
                self.inquiry.hear(&from);
                self.contact.confirm();
            }
            Message::Submit { requests, .. } => {
                if let Some((_, request @ Request::Publish { .. })) = requests.last_mut() {
                    self.give_body(request, body);
                }
            }
            Message::Promise { .. } if envelope.has_left => drop(self.inquiry.have_left.insert(from.clone())),
            Message::Refuse { .. } => {
                self.is_master_confirmed = false;
                self.retry_soon();
            }
            _ => {}
        }
        self.replica.set_lacks_document(self.document.missing.is_some());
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

    pub async fn frame(&mut self, to: &NodeName, message: Message) -> Result<Frame, NodeError> {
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
        } else if matches!(frame.envelope.message, Message::Prepare { .. }) {
            let own = self.document.digest().cloned();
            frame.envelope.holds = Some(Holding {
                known: own.clone(),
                base: own,
            });
        } else {
            frame.envelope.holds = Some(self.document.holding(self.location.is_service));
        }
        Ok(frame)
    }
}
