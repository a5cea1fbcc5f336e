//! A finding of `doctor` as text.

use yarn_sysfs_client::wire::health::{Check, Verdict};

use super::table::plain;

pub fn describe(Check { name, verdict, finding, fix }: &Check) -> String {
    let verdict = match verdict {
        Verdict::Ok => "ok",
        Verdict::Skipped => "skipped",
        Verdict::Warning => "WARNING",
        Verdict::Failed => "FAILED",
        Verdict::Unknown => "unknown",
    };
    let fix = fix.as_ref().map(|fix| format!("{:22}fix: {}\n", "", plain(fix))).unwrap_or_default();
    format!("{verdict:9}{:13}{}\n{fix}", plain(name), plain(finding))
}
