//! Drives real replicas through faults, and checks the promises: at random, and exhaustively for three nodes.

mod exhaustive;
mod ledger;
mod progress;
mod random;
mod world;

/// What broke, in words.
type Verdict<T = ()> = Result<T, String>;
