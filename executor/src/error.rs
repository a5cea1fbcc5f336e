//! Why a batch did not run. Errors cross the socket to the caller, so they hold text.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Error {
    /// The executor is badly installed, or is not open to this caller.
    #[error("{0}")]
    Setup(String),
    /// Validation failed, and nothing was done.
    #[error("refused to {step}: {reason}")]
    Refused { step: String, reason: String },
    /// A step failed, and those before it were undone.
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: String },
    /// Everything was ready, but the command could not be executed.
    #[error("cannot execute {program:?}: {cause}")]
    Exec {
        program: String,
        cause: String,
        not_found: bool,
    },
}

impl Error {
    pub(crate) fn malformed(reason: impl Display) -> Self {
        Self::Refused {
            step: "read the batch".into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn failed(step: impl Display, cause: impl Display) -> Self {
        Self::Failed {
            step: step.to_string(),
            cause: cause.to_string(),
        }
    }
}

/// Names the part of a step that failed.
pub(crate) trait During<T> {
    fn during(self, part: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, part: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{part}: {error}"))
        })
    }
}
