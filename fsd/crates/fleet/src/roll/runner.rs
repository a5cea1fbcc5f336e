//! Takes the batches in order, and says what it has left behind if it stops.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use yarn_sysfs_base::table::plain;
use yarn_sysfs_client::Endpoint;

use super::done_nodes::DoneNode;
use super::health::Baseline;
use super::journal::Journal;
use super::options::Options;
use super::steps::{SURVEY, Steps};
use super::{command, done_nodes, health, plan};
use crate::nodes::{Fleet, Node};
use crate::survey::Answer;

/// `say` gets a line for each step.
pub async fn roll(fleet: &Fleet, options: &Options, say: &dyn Fn(String)) -> Result<()> {
    let journal = Journal::open(options)?.into();
    let steps = Steps {
        fleet,
        options,
        journal,
        say,
        listed: Default::default(),
    };
    let [mut interrupt, mut terminate, mut hangup] = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    let outcome = tokio::select! {
        biased;
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("interrupted")),
        _ = hangup.recv() => Err(anyhow!("interrupted")),
        outcome = run(&steps) => outcome,
    };
    let state = &steps.journal.borrow().state;
    let list = |hosts: &BTreeSet<String>| Vec::from_iter(hosts.iter().map(plain)).join(", ");
    let mut left = match state.drained.is_empty() {
        true => "No node is left drained.".into(),
        false => format!("Left drained: {}.", list(&state.drained)),
    };
    let not_empty = &state.drained - &state.emptied;
    if options
        .drain
        .as_ref()
        .is_some_and(|drain| drain.deadline.is_some())
        && !not_empty.is_empty()
    {
        left += &format!(
            "\nThe drain's deadline will still stop containers on {}; `yarn-sysfs undrain` there calls it off.",
            list(&not_empty)
        );
    }
    match outcome {
        Err(error) if state.begun.is_empty() && state.done.is_empty() && state.drained.is_empty() => {
            Err(error)
        }
        Err(error) => bail!(
            "the roll has stopped: {error:#}\nNodes done: {}. Unfinished: {}. {left}\nRun it again to go on from there.",
            state.done.len(),
            if state.begun.is_empty() {
                "none".into()
            } else {
                list(&state.begun_hosts())
            },
        ),
        Ok(()) if state.drained.is_empty() => Ok(()),
        Ok(()) => {
            say(left);
            Ok(())
        }
    }
}

async fn run(steps: &Steps<'_>) -> Result<()> {
    let Steps {
        fleet,
        options,
        journal,
        say,
        ..
    } = steps;
    let nodes = steps.without_departed(fleet.nodes().await?).await?;
    ensure!(!nodes.is_empty(), "every node has left the cluster");
    let mut total = nodes.len();
    let (done, to_do): (Vec<_>, Vec<_>) = nodes
        .into_iter()
        .partition(|node| journal.borrow().state.done.contains(&node.host));
    let mut done: Vec<_> = done.into_iter().map(DoneNode::by_earlier_run).collect();
    // If all chosen nodes are done, fail: an old roll may have done them, for another release. The exception
    // is a roll with an unfinished node, which the operator has skipped in order to end the roll.
    ensure!(
        !to_do.is_empty() || !journal.borrow().state.begun.is_empty(),
        "an unfinished roll has done all of these nodes; add --restart to roll them again"
    );
    if !done.is_empty() {
        say(format!(
            "going on with an unfinished roll: {} of {total} nodes are done",
            done.len()
        ));
    }
    let batches = plan::batches(
        to_do.clone(),
        &journal.borrow().state.begun_hosts(),
        options.batch,
    );
    let heading = |number: usize, batch: &[Node]| {
        let hosts: Vec<_> = batch.iter().map(|node| node.host.as_str()).collect();
        format!(
            "batch {} of {}, rack {}: {}",
            number + 1,
            batches.len(),
            batch[0].rack,
            hosts.join(", ")
        )
    };
    if options.dry_run {
        for (number, batch) in batches.iter().enumerate() {
            say(heading(number, batch));
            let verb = if options.drain.is_some() {
                "drain, and run"
            } else {
                "run"
            };
            batch.iter().for_each(|node| {
                say(format!(
                    "  would {verb} {:?}",
                    command::words(&options.command, node)
                ))
            });
        }
    }
    check_before_start(steps, to_do).await?;
    if options.dry_run {
        return Ok(());
    }
    for (number, batch) in batches.iter().enumerate() {
        done_nodes::check(steps, &mut done).await?;
        let planned = batch.len();
        let batch = &steps.without_departed(batch.clone()).await?;
        total -= planned - batch.len();
        if batch.is_empty() {
            continue;
        }
        say(format!(
            "[{} of {total} done] {}",
            done.len(),
            heading(number, batch)
        ));
        // The others of a batch finish even if one fails, so that few are left half done.
        let outcomes = join_all(batch.iter().map(|node| steps.roll_node(node))).await;
        let mut failures = Vec::new();
        for (node, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Ok(summary) => done.push(DoneNode::new(node.clone(), summary)),
                Err(error) => failures.push(plain(format!("{}: {error:#}", node.host))),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
    }
    done_nodes::check(steps, &mut done).await?;
    if !fleet.selection.only.is_empty() && is_part_of_unfinished_roll(steps, &done).await? {
        say(format!(
            "[{total} of {total} done] a roll of more nodes is unfinished; run it again to go on"
        ));
        return Ok(());
    }
    journal.borrow_mut().finish()?;
    say(format!("[{total} of {total} done] the roll has finished"));
    Ok(())
}

/// Whether an earlier run has touched other nodes than `chosen`, and has left any to do.
async fn is_part_of_unfinished_roll(steps: &Steps<'_>, chosen: &[DoneNode]) -> Result<bool> {
    let listed = steps.listed().await?;
    let state = &steps.journal.borrow().state;
    let has_others = state
        .done
        .iter()
        .any(|host| chosen.iter().all(|done| done.node.host != *host));
    let has_more = listed
        .iter()
        .any(|node| node.is_running() && !state.done.contains(&node.host));
    Ok(!state.begun.is_empty() || (has_others && has_more))
}

/// Refuses what would halt the roll half way, or harm a job. An unhealthy node gets a warning: the command may cure it.
async fn check_before_start(steps: &Steps<'_>, nodes: Vec<Node>) -> Result<()> {
    let listed = steps.listed().await?;
    let drain = steps.options.drain.as_ref();
    let mut obstacles = Vec::new();
    for Answer {
        node,
        daemon,
        error,
        refuses_token,
    } in steps.fleet.summaries(nodes, SURVEY).await
    {
        let host = &node.host;
        let is_begun = steps.journal.borrow().state.begun.contains_key(host);
        // The operator's command may well hand the name to a shell.
        if Endpoint::new(host, 1).is_err() || host.contains(['[', ']']) {
            obstacles.push(format!("{host:?} is not a host name"));
        } else if let Some(problem) = node.yarn_problem().filter(|_| !is_begun) {
            obstacles.push(format!("{host}: {problem}"));
        } else if let Some(error) = error {
            match (is_begun, refuses_token, drain) {
                (false, true, _) => obstacles.push(format!("{host} cannot be checked: {error}")),
                (false, _, Some(_)) => obstacles.push(format!("{host} cannot be drained: {error}")),
                _ => (steps.say)(format!("warning: {host} does not answer now: {error}")),
            }
        } else if let Some(fault) = daemon.and_then(|now| health::fault(&now, &listed, &Baseline::of(&now))) {
            (steps.say)(format!("warning: {host} is not healthy now: {fault}"));
        }
    }
    ensure!(
        obstacles.is_empty(),
        "{}\nRepair each of these nodes, or leave it out with --skip HOST.",
        Vec::from_iter(obstacles.iter().map(plain)).join("\n")
    );
    Ok(())
}
