//! What commands print.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::table::plain;

/// The reader of standard output, such as `head`, has had enough.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct OutputClosed;

/// Writes to standard output. Unlike `println!`, it ends the command quietly on a closed pipe.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut output = std::io::stdout().lock();
    match output.write_all(text.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => Ok(written?),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(crate::json(value))
}

pub fn warn(message: impl Display) {
    complain(&format!("warning: {message}"));
}

/// Prints a command's error, and gives its exit code.
pub fn conclude(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        if error.is::<OutputClosed>() {
            return ExitCode::SUCCESS;
        }
        complain(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// A message may quote a server, which must not steer the terminal.
fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(plain).collect();
    // Standard error may be closed, and that stops no command.
    let _ = writeln!(std::io::stderr(), "yarn-sysfs: {}", lines.join("\n"));
}
