//! Answers the daemons that follow this one, within fixed bounds on memory.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use yarn_sysfs_base::lock;
use yarn_sysfs_base::quota::Semaphores;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_node::{NodeError, Version, Writer};

use super::context::Context;
use super::protocol::{Announcement, Bases, LONGEST_WAIT, News, NewsRequest, Report, ReportReply, Update};
use super::replica::{Replica, SealedNews};
use super::replies::{QUEUE_TIMEOUT, Reply, ReplyBudget};
use super::reports::{self, AcceptError};

/// The applications that all waiting requests name together.
const MAX_WATCHES: usize = 200_000;
/// One answer takes no more applications once it is this long.
const FULL_NEWS_BYTES: usize = 1 << 20;
const UNREAD_NEWS_BYTES: u64 = 32 << 20;
/// Documents that are being sent take up to this many times `limits.document_size`.
const UNREAD_DOCUMENTS: u64 = 4;

static ABSENT: LazyLock<Arc<SealedNews>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
pub enum LeaderError {
    #[error("{0} has no document on this node")]
    NoDocument(ApplicationId),
    #[error("this node's followers already wait for {MAX_WATCHES} applications in all; try again")]
    TooManyWatches,
    #[error("other followers have yet to read their replies; try again")]
    RepliesUnread,
    #[error(transparent)]
    Node(#[from] NodeError),
}

/// Of one version of a document.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Digest(String),
    Version(Version),
}

pub struct Leader {
    pub(super) context: Arc<Context>,
    watches: Semaphore,
    /// Apart from the documents', so that no download holds up an address.
    news_budget: ReplyBudget,
    document_budget: ReplyBudget,
    /// Followers of one application read its document one at a time, so that they share one buffer.
    document_locks: Semaphores<ApplicationId>,
    being_sent: Mutex<BTreeMap<(ApplicationId, Name), Weak<Reply>>>,
}

impl Leader {
    pub(super) fn new(context: Arc<Context>) -> Self {
        let document_size = context.node.limits().document_size.0;
        Self {
            context,
            watches: Semaphore::new(MAX_WATCHES),
            news_budget: ReplyBudget::new(UNREAD_NEWS_BYTES),
            document_budget: ReplyBudget::new(document_size.saturating_mul(UNREAD_DOCUMENTS)),
            document_locks: Semaphores::new(1),
            being_sent: Mutex::default(),
        }
    }

    /// Waits until any of the applications has moved past its cursor, for ten seconds, or for `stop`.
    /// Returns [`News`] as JSON.
    pub async fn news(
        &self,
        request: &NewsRequest,
        stop: impl Future<Output = ()>,
    ) -> Result<Bytes, LeaderError> {
        let count = request.cursors.len().try_into().unwrap_or(u32::MAX);
        let _watches = self
            .watches
            .try_acquire_many(count)
            .map_err(|_| LeaderError::TooManyWatches)?;
        let moved = tokio::select! {
            biased;
            moved = self.wait_for_news(request) => moved,
            () = sleep(LONGEST_WAIT) => Vec::new(),
            () = stop => Vec::new(),
        };
        let (mut news, mut size) = (News::default(), 0);
        let mut plain = Vec::new();
        for (id, sealed) in moved {
            if size >= FULL_NEWS_BYTES {
                break;
            }
            match self.update(id, &sealed, request.bases.get(&id)).await {
                Some(update) => {
                    size += update.news.zstd.len() + update.document.as_ref().map_or(0, |it| it.zstd.len());
                    news.updates.insert(id, update);
                }
                None => {
                    size += sealed.content.len();
                    plain.push((id, sealed));
                }
            }
        }
        let room = self
            .news_budget
            .reserve(size as u64)
            .await
            .ok_or(LeaderError::RepliesUnread)?;
        news.apps = plain
            .iter()
            .map(|(id, sealed)| (*id, sealed.news.clone()))
            .collect();
        Ok(Reply::new(
            serde_json::to_vec(&news).expect("news is plain data").into(),
            room,
        )
        .into_body())
    }

    /// `None` if the news must go whole, as to the first release.
    async fn update(&self, id: ApplicationId, sealed: &SealedNews, bases: Option<&Bases>) -> Option<Update> {
        let (bases, cursor) = (bases?, &sealed.news.cursor);
        let Context {
            news_history,
            document_history,
            ..
        } = &*self.context;
        news_history.remember(id, cursor, &sealed.content);
        let news = news_history.delta(id, bases.news.as_deref(), cursor).await?;
        let lacked = sealed
            .news
            .document
            .as_ref()
            .filter(|stamp| Some(&stamp.digest) != bases.document.as_ref());
        let document = match lacked {
            Some(stamp) => {
                document_history
                    .delta(id, bases.document.as_deref(), &stamp.digest)
                    .await
            }
            None => None,
        };
        Some(Update {
            cursor: cursor.clone(),
            news,
            document,
        })
    }

    async fn wait_for_news(&self, request: &NewsRequest) -> Vec<(ApplicationId, Arc<SealedNews>)> {
        loop {
            let mut additions = self.context.replicas.subscribe();
            let mut unchanged = Vec::new();
            let mut moved = Vec::new();
            for (id, cursor) in &request.cursors {
                let watch = self.context.read(*id, |replica| replica.subscribe());
                let sealed = watch
                    .as_ref()
                    .map_or_else(|| ABSENT.clone(), |watch| watch.borrow().clone());
                if cursor.as_ref() == Some(&sealed.news.cursor) {
                    unchanged.extend(watch);
                } else {
                    moved.push((*id, sealed));
                }
            }
            if !moved.is_empty() {
                return moved;
            }
            let lacks_some = unchanged.len() < request.cursors.len();
            // A watch also ends when its application goes.
            let mut changes: FuturesUnordered<_> =
                unchanged.iter_mut().map(|watch| watch.changed()).collect();
            tokio::select! {
                Some(_) = changes.next() => {}
                _ = additions.changed(), if lacks_some => {}
                else => std::future::pending().await,
            }
        }
    }

    /// The document with this digest if it is remembered, and otherwise the present one.
    pub async fn document(&self, id: ApplicationId, digest: Option<&str>) -> Result<Bytes, LeaderError> {
        let lock_taken = timeout(QUEUE_TIMEOUT, self.document_locks.acquire(id)).await;
        let _lock = lock_taken.map_err(|_| LeaderError::RepliesUnread)?;
        let remembered =
            digest.and_then(|digest| Some((digest, self.context.document_history.get(id, digest)?)));
        let (name, size) = match &remembered {
            Some((digest, bytes)) => (Name::Digest(digest.to_string()), bytes.len() as u64),
            None => {
                let view = self.context.node.app(&id.into());
                let present = view.and_then(|view| view.version.map(Name::Version).zip(view.document_bytes));
                present.ok_or(LeaderError::NoDocument(id))?
            }
        };
        if let Some(reply) = lock(&self.being_sent)
            .get(&(id, name.clone()))
            .and_then(Weak::upgrade)
        {
            return Ok(reply.into_body());
        }
        let room = self
            .document_budget
            .reserve(size)
            .await
            .ok_or(LeaderError::RepliesUnread)?;
        let (bytes, name) = match remembered {
            Some((_, bytes)) => (bytes, name),
            None => {
                let read = self.context.node.document(Writer::Yarn, &id.into()).await?;
                read.map(|(bytes, version)| (bytes, Name::Version(version)))
                    .ok_or(LeaderError::NoDocument(id))?
            }
        };
        let reply = Reply::new(bytes, room);
        let mut being_sent = lock(&self.being_sent);
        being_sent.retain(|_, reply| reply.strong_count() > 0);
        being_sent.insert((id, name), Arc::downgrade(&reply));
        Ok(reply.into_body())
    }

    pub async fn accept_report(&self, id: ApplicationId, report: Report) -> Result<ReportReply, AcceptError> {
        reports::accept(&self.context, id, report).await
    }

    pub fn learn_master(&self, Announcement { master }: Announcement) {
        self.context.feed.report_master(master.into());
    }
}

/// The job that sends a change of the registry at once, and gathers those that follow.
pub(super) async fn seal(context: &Context, id: ApplicationId) {
    let Some((quiet, _)) = context.read(id, Replica::seal_delays) else {
        return;
    };
    context.seal(id);
    let sealed = Instant::now();
    let mut due = sealed + quiet;
    while due > Instant::now() {
        sleep_until(due).await;
        let next = |replica: &Replica| {
            Some((replica.unsealed_change? + quiet).min(sealed + replica.seal_delays().1))
        };
        due = context.read(id, next).flatten().unwrap_or(due);
    }
}
