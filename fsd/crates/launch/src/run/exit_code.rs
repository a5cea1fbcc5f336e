//! The exit codes that `run` gives for reasons of its own.

use yarn_sysfs_client::ClientError;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_executor::Error;

/// `EX_TEMPFAIL`: try another node, or this one later.
const DRAINING: u8 = 75;
pub const NOT_STARTED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn code_for(error: &anyhow::Error) -> u8 {
    match (error.downcast_ref::<Error>(), error.downcast_ref::<ClientError>()) {
        (Some(Error::Exec { not_found: true, .. }), _) => NOT_FOUND,
        (Some(Error::Exec { .. }), _) => NOT_EXECUTABLE,
        (_, Some(refusal)) if refusal.code() == Some(codes::DRAINING) => DRAINING,
        _ => NOT_STARTED,
    }
}
