//! Keeps the files in step with a table, at the cost of the members that change.
//!
//! The lines of one instance depend only on its row, and on what the document says under its name.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::builder::Builder;
use super::files::{ChangedFiles, Membership};
use super::roster::{self, Roster};
use crate::error::NodeError;
use crate::table::{Listed, Table};

/// The roster, the listed instances and the document's lines take at most about this many times the first.
const KEPT_PER_ROSTER_BYTE: usize = 4;

/// For one version of a document. Each part is made when it is first needed.
pub struct Derivation {
    table: Arc<Table>,
    membership: Arc<Membership>,
    roster: Option<Roster>,
    listed: Option<Arc<Listed>>,
}

type Document = Result<Option<Bytes>, NodeError>;

impl Derivation {
    pub fn new(document: Option<&[u8]>, table: Arc<Table>) -> Result<Self, NodeError> {
        Ok(Self {
            membership: Membership::of_stored(document, &table)?.into(),
            table,
            roster: None,
            listed: None,
        })
    }

    pub fn membership(&self) -> &Arc<Membership> {
        &self.membership
    }

    /// What it keeps of the document. Rows pay for their own lines.
    pub fn cost(&self) -> u64 {
        (KEPT_PER_ROSTER_BYTE * self.roster.as_ref().map_or(0, Roster::bytes)) as u64
    }

    pub fn listed(&mut self, document: impl FnOnce() -> Document) -> Result<Arc<Listed>, NodeError> {
        let listed = match self.listed.take() {
            Some(listed) => listed,
            None => roster::listed(document()?.as_deref())?.into(),
        };
        Ok(self.listed.insert(listed).clone())
    }

    pub fn follow(
        &mut self,
        table: Arc<Table>,
        document: impl FnOnce() -> Document,
    ) -> Result<ChangedFiles, NodeError> {
        let roster = match self.roster.take() {
            Some(roster) => roster,
            None => Roster::of(document()?.as_deref())?,
        };
        let roster = &*self.roster.insert(roster);
        let changed_rows = table
            .rows_changed_since(&self.table)
            .flat_map(|change| [change.before, change.after]);
        let instances: BTreeSet<_> = changed_rows.filter_map(|row| row?.instance()).collect();
        let [old, new] = [&self.table, &table].map(|table| lines_of(&instances, table, roster));
        let exists = |name: &str| roster.has_component(name) || table.places_of(name).is_some();
        let changed = Arc::make_mut(&mut self.membership).replace(&old, &new, exists);
        self.table = table;
        Ok(changed)
    }
}

fn lines_of(instances: &BTreeSet<&str>, table: &Table, roster: &Roster) -> Membership {
    let rows = instances.iter().filter_map(|instance| table.member(instance));
    let mut builder = Builder::of_rows(table, rows.map(|(id, row)| (id, &**row)));
    for instance in instances {
        roster.replay(instance, &mut builder);
    }
    builder.finish()
}
