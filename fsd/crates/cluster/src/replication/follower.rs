//! Follows the daemon on a master's node, and applies what it sends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::{Address, ApplicationId, Endpoint};
use yarn_sysfs_node::{Listed, NodeError, Registry, Writer};
use yarn_sysfs_yarn::tracker::Master;

use super::context::{Context, Replicas};
use super::news_reader::NewsReader;
use super::protocol::{AppNews, Delta, NewsRequest};
use super::replica::Delivery;
use super::{documents, sharing};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

fn cursors(replicas: &Replicas, node: &str) -> BTreeMap<ApplicationId, Option<String>> {
    let led = replicas
        .iter()
        .filter(|(_, replica)| replica.location.leader() == Some(node));
    led.map(|(id, replica)| (*id, replica.cursor.clone())).collect()
}

/// Returns once no application of this node has its master on `node`.
pub(super) async fn follow(context: &Context, node: &str) {
    let health = context.peers.health(node);
    let mut changes = context.replicas.subscribe();
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    let mut reader = NewsReader::default();
    loop {
        let asked = {
            let replicas = changes.borrow();
            let cursors = cursors(&replicas, node);
            let documents = cursors
                .keys()
                .map(|id| (*id, replicas[id].expected_digest()))
                .collect();
            NewsRequest {
                cursors,
                bases: reader.bases(documents),
            }
        };
        if asked.cursors.is_empty() {
            return;
        }
        health.count_request();
        let answer = tokio::select! {
            answer = context.peers.news(node, &asked) => answer,
            _ = changes.wait_for(|replicas| cursors(replicas, node) != asked.cursors) => continue,
        };
        let read = move || (answer.and_then(|news| reader.read(news)), reader);
        let answer;
        (answer, reader) = off_thread(read).await;
        let error = match &answer {
            // A delivery that keeps failing is the peer's trouble too.
            Ok(_) => asked
                .cursors
                .keys()
                .find_map(|id| context.read(*id, |replica| replica.delivery_error.clone())?),
            Err(error) => Some(format!("{error:#}")),
        };
        health.record(&error.map_or(Ok(()), Err));
        match answer {
            Ok(news) if news.is_empty() => sleep(FIRST_RETRY).await,
            Ok(news) => {
                backoff.reset();
                for (id, news, delta) in news.into_iter().filter(|(id, ..)| asked.cursors.contains_key(id)) {
                    learn(context, id, node, news, delta);
                }
            }
            Err(_) => {
                for id in asked.cursors.keys() {
                    context.update(*id, |replica| replica.cursor.take().is_some());
                    context.feed.set_confirmed(*id, false);
                }
                backoff.sleep().await;
            }
        }
    }
}

fn learn(context: &Context, id: ApplicationId, node: &str, news: AppNews, delta: Option<Delta>) {
    let master = news
        .master
        .map(Master::from)
        .filter(|master| master.container.application() == id);
    if let Some(master) = &master {
        context.feed.report_master(master.clone());
    }
    context.refresh(id);
    let Some(location) = context.read(id, |replica| replica.location.clone()) else {
        return;
    };
    let is_leader = location.leader() == Some(node);
    if is_leader {
        context
            .feed
            .set_confirmed(id, news.hosted && master == location.master);
    }
    context.update(id, |replica| {
        if is_leader {
            replica.cursor = Some(news.cursor);
            replica.note_table(news.table.as_ref());
        }
        // A table counts only from the leader of the attempt that this node knows.
        let table = news
            .table
            .filter(|_| is_leader && master == location.master)
            .map(|it| (it.into(), location.attempt()));
        // The leader sends a document's delta once.
        let earlier = replica
            .delivery
            .take()
            .filter(|earlier| earlier.document == news.document);
        let delta = delta.or_else(|| earlier?.delta.clone());
        let delivery = Delivery {
            from: node.into(),
            addresses: news.addresses,
            document: news.document,
            delta,
            table,
        };
        replica.delivery = Some(delivery.into());
        true
    });
}

pub(super) async fn deliver(context: &Context, id: ApplicationId) -> Result<()> {
    let Some(delivery) = context.read(id, |replica| replica.delivery.clone()).flatten() else {
        return Ok(());
    };
    let outcome = apply(context, id, &delivery).await;
    let error = outcome
        .as_ref()
        .err()
        .map(|error| format!("cannot copy {id}: {error:#}"));
    if let Some(error) = &error {
        context.peers.health(&delivery.from).record(&Err::<(), _>(error));
    }
    context.update(id, |replica| {
        replica.delivery_error = error;
        // A former master's node may never answer again.
        let is_outdated = replica.location.leader() != Some(&delivery.from);
        replica
            .delivery
            .take_if(|latest| Arc::ptr_eq(latest, &delivery) && (is_outdated || matches!(outcome, Ok(true))));
        false
    });
    outcome.map(|_| ())
}

/// Returns whether all of it is applied. A refused address holds up neither the others nor the document.
async fn apply(context: &Context, id: ApplicationId, delivery: &Delivery) -> Result<bool> {
    let is_sound = |it: &&Address| it.app_id.yarn() == Some(id) && Endpoint::new(&it.host, it.port).is_ok();
    let addresses: Vec<_> = delivery.addresses.iter().filter(is_sound).cloned().collect();
    let outcome = match delivery.table.clone() {
        Some((table, attempt)) => {
            let own_node = context
                .read(id, |replica| replica.location.own_node.clone())
                .unwrap_or_default();
            let mirror = move |registry: &mut Registry, _: Listed<'_>| {
                sharing::mirror(registry, &table, addresses, &own_node, attempt);
                Ok(())
            };
            context
                .node
                .change_registry(Writer::Yarn, &id.into(), mirror)
                .await
                .map(drop)
        }
        None => add_addresses(context, id, addresses).await,
    };
    let is_complete = match &delivery.document {
        Some(stamp) => documents::copy(context, id, delivery, stamp).await?,
        None => true,
    };
    Ok(outcome.map(|()| is_complete)?)
}

/// The first release sends no table, and removes no address.
async fn add_addresses(
    context: &Context,
    id: ApplicationId,
    addresses: Vec<Address>,
) -> Result<(), NodeError> {
    let present = context.node.addresses(&id.into());
    let mut outcome = Ok(());
    for address in addresses.into_iter().filter(|address| !present.contains(address)) {
        match context.node.set_address(Writer::Yarn, address).await {
            Ok(_) | Err(NodeError::StaleAddress(_)) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
