//! The table that the benchmark prints, and the statistics behind it.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

#[derive(Serialize)]
pub struct Row {
    what: String,
    ours: String,
    beside: String,
    ratio: Option<f64>,
    target: String,
    met: Option<bool>,
}

/// Rows are printed as they come, in Markdown.
#[derive(Default, Serialize)]
pub struct Report {
    rows: Vec<Row>,
}

/// A measurement with its unit.
#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (*self, self.value()) {
            (Self::Bytes(..=0xf_ffff), bytes) => write!(f, "{:.1} KiB", bytes / 1024.0),
            (Self::Bytes(_), bytes) => write!(f, "{:.1} MiB", bytes / f64::from(1 << 20)),
            (_, seconds) if seconds < 1e-4 => write!(f, "{:.1} µs", seconds * 1e6),
            (_, seconds) if seconds < 1e-3 => write!(f, "{:.0} µs", seconds * 1e6),
            (_, seconds) => write!(f, "{:.1} ms", seconds * 1e3),
        }
    }
}

impl Report {
    /// Ours beside a peer's. `at_most` is the target for their ratio.
    pub fn compare(
        &mut self,
        what: impl Display,
        ours: impl Into<Figure>,
        peer: &str,
        theirs: impl Into<Figure>,
        at_most: Option<f64>,
    ) {
        let (ours, theirs) = (ours.into(), theirs.into());
        let ratio = ours.value() / theirs.value();
        self.push(Row {
            what: what.to_string(),
            ours: ours.to_string(),
            beside: format!("{peer}: {theirs}"),
            ratio: Some(ratio),
            target: at_most
                .map(|limit| format!("at most {limit}×"))
                .unwrap_or_default(),
            met: at_most.map(|limit| ratio <= limit),
        });
    }

    /// Two rows, for p50 and p99, each with its target.
    pub fn compare_percentiles(
        &mut self,
        what: &str,
        ours: &[Duration],
        peer: &str,
        theirs: &[Duration],
        targets: [Option<f64>; 2],
    ) {
        for (percent, target) in [50, 99].into_iter().zip(targets) {
            let [ours, theirs] = [ours, theirs].map(|samples| percentile(samples, percent));
            self.compare(format!("{what}, p{percent}"), ours, peer, theirs, target);
        }
    }

    /// A figure with a target of its own.
    pub fn check(&mut self, what: impl Display, ours: impl Display, target: impl Display, met: bool) {
        let (what, ours, target) = (what.to_string(), ours.to_string(), target.to_string());
        self.push(Row {
            what,
            ours,
            beside: String::new(),
            ratio: None,
            target,
            met: Some(met),
        });
    }

    /// A figure with no target, or the reason why there is no figure.
    pub fn note(&mut self, what: impl Display, ours: impl Display) {
        let (what, ours) = (what.to_string(), ours.to_string());
        self.push(Row {
            what,
            ours,
            beside: String::new(),
            ratio: None,
            target: String::new(),
            met: None,
        });
    }

    fn push(&mut self, row: Row) {
        if self.rows.is_empty() {
            println!("| what | yarn-sysfs | beside | ratio | target |\n|---|---|---|---|---|");
        }
        let ratio = row
            .ratio
            .map(|ratio| format!("{ratio:.0$}×", if ratio < 0.01 { 4 } else { 2 }))
            .unwrap_or_default();
        let verdict = row
            .met
            .map_or("", |met| if met { ": met" } else { ": **missed**" });
        println!(
            "| {} | {} | {} | {ratio} | {}{verdict} |",
            row.what, row.ours, row.beside, row.target
        );
        self.rows.push(row);
    }
}

pub fn percentile<T: Copy + Default + Ord>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted
        .get((sorted.len() * percent).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or_default()
}

pub type Trial<'a> = Box<dyn FnMut() -> anyhow::Result<Duration> + 'a>;

/// Runs the trials in turn, so that the machine's drift falls on all alike. A tenth more rounds warm up.
pub fn interleave(rounds: usize, trials: &mut [Trial<'_>]) -> anyhow::Result<Vec<Vec<Duration>>> {
    let mut samples = vec![Vec::new(); trials.len()];
    for round in 0..rounds + rounds / 10 {
        for (trial, samples) in trials.iter_mut().zip(&mut samples) {
            let time = trial()?;
            samples.extend((round >= rounds / 10).then_some(time));
        }
    }
    Ok(samples)
}
