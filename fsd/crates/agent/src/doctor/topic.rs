//! Makes the outcome of a check.

use yarn_sysfs_client::wire::health::{Check, Verdict};

/// The name of a check, from which its outcome is made.
#[derive(Clone, Copy)]
pub struct Topic(pub &'static str);

impl Topic {
    pub fn outcome(self, verdict: Verdict, finding: impl ToString, fix: Option<String>) -> Check {
        Check {
            name: self.0.into(),
            verdict,
            finding: finding.to_string(),
            fix,
        }
    }

    pub fn ok(self, finding: impl ToString) -> Check {
        self.outcome(Verdict::Ok, finding, None)
    }

    pub fn skipped(self, finding: impl ToString) -> Check {
        self.outcome(Verdict::Skipped, finding, None)
    }

    pub fn warning(self, finding: impl ToString, fix: impl ToString) -> Check {
        self.outcome(Verdict::Warning, finding, Some(fix.to_string()))
    }

    pub fn failed(self, finding: impl ToString, fix: impl ToString) -> Check {
        self.outcome(Verdict::Failed, finding, Some(fix.to_string()))
    }
}
