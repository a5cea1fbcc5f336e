//! Whether a member is paused or being stopped. It is kept in the bundle, where the member's sidecar finds what a
//! daemon that was away has missed.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::atomic_file::Draft;
use yarn_sysfs_client::Client;
use yarn_sysfs_client::wire::members::UnreadyCause;

use super::docker_record::read_json;
use super::member::Membership;

const PHASE_FILE: &str = "yarn-sysfs-phase.json";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Phase {
    pub is_paused: bool,
    pub is_stopping: bool,
    /// So that the sidecar notices a change that was undone between two looks.
    pub changes: u64,
}

impl Phase {
    pub fn read(bundle: &Path) -> Result<Self> {
        Ok(read_json(&bundle.join(PHASE_FILE))?.unwrap_or_default())
    }

    /// Podman uses one bundle for every start.
    pub fn reset(bundle: &Path) -> Result<()> {
        if Self::read(bundle).is_ok_and(|phase| phase == Self::default()) {
            return Ok(());
        }
        Ok(std::fs::remove_file(bundle.join(PHASE_FILE))?)
    }

    pub fn write(&self, bundle: &Path) -> Result<()> {
        let mut draft = Draft::create(&bundle.join(PHASE_FILE), 0o600)?;
        serde_json::to_writer(draft.file(), self)?;
        draft.commit_unsynced()?;
        Ok(())
    }

    pub fn report(&self, member: &Membership, client: &Client) -> Result<()> {
        if self.is_stopping {
            member.report(client, UnreadyCause::Stopping, true)
        } else {
            member.report(client, UnreadyCause::Paused, self.is_paused)
        }
    }
}
