//! An application's table: its members and addresses, as plain data. Nothing here does I/O.
//!
//! A node asks for a [`Change`]. [`Table::decide`] turns it into [`Edit`]s, or refuses it.
//! [`Table::apply`] makes an edit and checks nothing, so a copy on another node ends up the same.

mod change;
mod data;
mod decide;
mod row;
mod stored;
#[cfg(test)]
mod tests;

pub use change::{Change, NewAddress, Outcome, Refusal, RefusalKind};
pub use data::{Edit, RowChange, Table};
pub use decide::{Listed, Rules};
pub use row::{Holder, NodeName, Row, RowId, TableAddress, check_member};
