//! Runs whatever the replicas call for, each job in a task of its own, so that a slow peer or a
//! blocked view holds up nothing else.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_client::ApplicationId;

use super::context::{Context, Replicas};
use super::{documents, follower, leader, notify_peers, reports};

/// The cap is low because a job that waits also holds up its application's next addresses.
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Job {
    Follow(String),
    Deliver(ApplicationId),
    Stamp(ApplicationId),
    Seal(ApplicationId),
    Announce(ApplicationId),
    Report(ApplicationId),
    Settle(ApplicationId),
    WatchForLost(ApplicationId),
}

fn wanted(replicas: &Replicas) -> HashSet<Job> {
    let mut jobs = HashSet::new();
    for (&id, replica) in replicas {
        jobs.extend(replica.location.leader().map(|node| Job::Follow(node.into())));
        jobs.extend(replica.delivery.is_some().then_some(Job::Deliver(id)));
        jobs.extend(replica.needs_stamp().then_some(Job::Stamp(id)));
        jobs.extend(replica.unsealed_change.is_some().then_some(Job::Seal(id)));
        jobs.extend(replica.needs_announcement().then_some(Job::Announce(id)));
        jobs.extend(replica.needs_report().then_some(Job::Report(id)));
        jobs.extend(replica.is_settling().then_some(Job::Settle(id)));
        jobs.extend(replica.leads_others().then_some(Job::WatchForLost(id)));
    }
    jobs
}

pub(super) async fn run(context: Arc<Context>) {
    let mut changes = context.replicas.subscribe();
    let mut tasks = JoinSet::new();
    let mut running = HashSet::new();
    let mut backoffs = HashMap::new();
    loop {
        let jobs = wanted(&changes.borrow_and_update());
        backoffs.retain(|job, _| jobs.contains(job));
        for job in jobs {
            if running.insert(job.clone()) {
                let backoff = backoffs.remove(&job).unwrap_or(RETRY);
                tasks.spawn(work(context.clone(), job, backoff));
            }
        }
        tokio::select! {
            _ = changes.changed() => {}
            Some(ended) = tasks.join_next() => {
                // After a job's panic, this task ends, and so the agent is replaced.
                let Ok((job, backoff)) = ended else { return };
                running.remove(&job);
                backoffs.insert(job, backoff);
            }
        }
    }
}

/// Returns what its next run needs.
async fn work(context: Arc<Context>, job: Job, mut backoff: Backoff) -> (Job, Backoff) {
    let outcome = match &job {
        Job::Follow(node) => {
            follower::follow(&context, node).await;
            Ok(())
        }
        Job::Deliver(app) => follower::deliver(&context, *app).await,
        Job::Stamp(app) => documents::stamp(&context, *app).await,
        Job::Seal(app) => {
            leader::seal(&context, *app).await;
            Ok(())
        }
        Job::Announce(app) => notify_peers::announce(&context, *app).await,
        Job::Report(app) => reports::send(&context, *app).await,
        Job::Settle(app) => {
            reports::settle(&context, *app).await;
            Ok(())
        }
        Job::WatchForLost(app) => reports::watch_for_lost(&context, *app).await,
    };
    match outcome {
        Ok(()) => backoff.reset(),
        Err(error) => {
            tracing::debug!(?job, error = format!("{error:#}"), "will try again");
            backoff.sleep().await;
        }
    }
    (job, backoff)
}
