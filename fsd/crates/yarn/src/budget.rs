//! Decides what to ask the ResourceManager next, and when; `masters` does the asking.
//!
//! Only the node on which an ApplicationMaster is starting asks about it often. All the other
//! applications of a node share one slow rate, so the load grows with nodes plus starting masters.

use std::time::Duration;

use tokio::time::Instant;
use yarn_sysfs_client::ApplicationId;

use crate::tracker::{App, Tracker};

const STARTING_INTERVAL: Duration = Duration::from_millis(250);
/// Some ApplicationMasters never register. This still sees one within a second, if it does.
const SLOW_STARTING_INTERVAL: Duration = Duration::from_millis(750);
const SLOW_START_AFTER: Duration = Duration::from_secs(60);
pub(super) const AUDIT_INTERVAL: Duration = Duration::from_secs(30);
/// A list of the whole cluster's applications is costly. It is asked for only when more than this
/// many wait, and at most once in this many intervals.
const LIST_THRESHOLD: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pace {
    /// It has just arrived, or a container of a new attempt has.
    First,
    /// Its master runs here, and has yet to register.
    Starting,
    /// Nothing but the ResourceManager can tell of a new master.
    Polled,
    /// The NodeManager or a peer will tell. A rare check guards against a peer that is wrong.
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    AskAbout(ApplicationId),
    AskAboutAll,
    /// Until then, or for a change if there is no time.
    Wait(Option<Instant>),
}

pub(super) struct Budget {
    interval: Duration,
    next_poll: Instant,
    next_audit: Instant,
    next_list: Instant,
}

fn pace(tracker: &Tracker, app: &App) -> Pace {
    let hosted = tracker.hosted(app).is_some();
    match app.asked {
        _ if app.is_unverified => Pace::Settled,
        None => Pace::First,
        _ if app.dormant => Pace::Settled,
        _ if app.newest_local_attempt() > app.attempt() => Pace::Polled,
        _ if hosted && !app.record.registered => Pace::Starting,
        _ if hosted || app.confirmed => Pace::Settled,
        _ => Pace::Polled,
    }
}

impl Budget {
    pub(super) fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            next_poll: now,
            next_audit: now,
            next_list: now,
        }
    }

    /// Counts the step that it returns as taken.
    pub(super) fn next(&mut self, tracker: &mut Tracker, now: Instant) -> Step {
        let paced = || {
            tracker
                .apps
                .iter()
                .map(|(id, app)| (*id, app, pace(tracker, app)))
        };
        let waiting = paced()
            .filter(|(_, _, pace)| matches!(pace, Pace::First | Pace::Polled))
            .count();
        let due = paced().map(|(id, app, pace)| (self.due(app, pace, now), app.asked, id, pace));
        let Some((due, _, id, pace)) =
            due.min_by_key(|(due, asked, _, pace)| (*pace != Pace::First, *due, *asked))
        else {
            return Step::Wait(None);
        };
        if due > now {
            return Step::Wait(Some(due));
        }
        match pace {
            Pace::Polled => self.next_poll = now + self.interval,
            Pace::Settled => self.next_audit = now + AUDIT_INTERVAL,
            Pace::First | Pace::Starting => {}
        }
        if matches!(pace, Pace::First | Pace::Polled)
            && waiting > LIST_THRESHOLD as usize
            && self.next_list <= now
        {
            self.next_list = now + self.interval * LIST_THRESHOLD;
            return Step::AskAboutAll;
        }
        tracker.apps.entry(id).and_modify(|app| app.asked = Some(now));
        Step::AskAbout(id)
    }

    fn due(&self, app: &App, pace: Pace, now: Instant) -> Instant {
        let asked = app.asked.unwrap_or(now);
        match pace {
            Pace::First => now,
            Pace::Starting
                if app
                    .master_since
                    .is_some_and(|since| now < since + SLOW_START_AFTER) =>
            {
                asked + STARTING_INTERVAL
            }
            Pace::Starting => asked + SLOW_STARTING_INTERVAL,
            Pace::Polled => (asked + self.interval).max(self.next_poll),
            Pace::Settled => (asked + AUDIT_INTERVAL).max(self.next_audit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracker::Master;

    /// The steps of a simulated minute, on a node whose applications are all as `shape` makes them.
    fn minute(apps: u32, shape: impl Fn(&mut App, Master)) -> Vec<Step> {
        let start = Instant::now();
        let mut tracker = Tracker {
            node_manager_ok: true,
            ..Tracker::default()
        };
        for number in 1..=apps {
            let container = format!("container_1_{number:04}_01_000001").parse().unwrap();
            let master = Master {
                container,
                node: "n:1".into(),
            };
            let mut app = App {
                asked: Some(start),
                ..App::default()
            };
            app.learn_master(master.clone(), start);
            shape(&mut app, master);
            tracker
                .apps
                .insert(format!("application_1_{number:04}").parse().unwrap(), app);
        }
        let (mut budget, mut now, mut steps) =
            (Budget::new(Duration::from_secs(1), start), start, Vec::new());
        while now <= start + Duration::from_secs(60) {
            match budget.next(&mut tracker, now) {
                Step::Wait(until) => now = until.unwrap(),
                step => steps.push(step),
            }
        }
        steps
    }

    #[test]
    fn the_rate_does_not_depend_on_the_number_of_applications() {
        for apps in [1, 5, 50, 500] {
            assert_eq!(
                minute(apps, |app, _| app.confirmed = true).len(),
                2,
                "{apps} with a peer"
            );
            let alone = minute(apps, |_, _| {});
            assert_eq!(alone.len(), 60, "{apps} with no peer");
            let lists = alone.iter().filter(|step| **step == Step::AskAboutAll).count();
            assert_eq!(lists, if apps > 5 { 12 } else { 0 }, "{apps} with no peer");
        }
    }

    #[test]
    fn ids_that_a_user_makes_up_cost_no_more_than_settled_ones() {
        assert_eq!(minute(500, |app, _| app.is_unverified = true).len(), 2);
    }

    #[test]
    fn polled_applications_take_turns() {
        let steps = minute(4, |_, _| {});
        assert!(
            steps
                .iter()
                .all(|step| steps.iter().filter(|other| *other == step).count() == 15)
        );
    }

    #[test]
    fn a_local_master_is_watched_closely_until_it_registers() {
        let local = |registered| {
            minute(1, move |app, master| {
                app.containers.push(master.container);
                app.record.registered = registered;
            })
        };
        assert_eq!((local(false).len(), local(true).len()), (239, 2));
    }
}
