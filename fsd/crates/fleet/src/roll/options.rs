//! What the operator asks of a roll.

use std::path::PathBuf;
use std::time::Duration;

pub struct Options {
    /// A program and its arguments, with `{host}` for the node.
    pub command: Vec<String>,
    pub batch: usize,
    pub drain: Option<DrainOptions>,
    /// For each step on each node.
    pub timeout: Duration,
    /// How long a node must stay healthy.
    pub settle: Duration,
    pub dry_run: bool,
    pub state_file: PathBuf,
    pub if_unfinished: IfUnfinished,
}

pub struct DrainOptions {
    pub wait_applications: bool,
    /// When the containers that are left are stopped. Without it, none is.
    pub deadline: Option<Duration>,
    pub force: bool,
}

/// What to do about an earlier roll that has not finished.
#[derive(Clone, Copy, PartialEq)]
pub enum IfUnfinished {
    ResumeSameCommand,
    Resume,
    Restart,
}
