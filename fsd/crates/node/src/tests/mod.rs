//! Tests that need no root and no mount.

mod budgets;
mod documents;
mod faults;
mod large_tables;
mod races;
mod rig;
