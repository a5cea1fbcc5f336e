//! One node's part in keeping an application's table. It is a state machine with no I/O and no clock.
//!
//! YARN picks the leader (the master's node), numbers the attempts, and says which nodes are lost.
//! The leader puts every request in one order, and followers only copy. A caller is answered once two
//! nodes have stored its change. A new leader first takes the latest copy, in a `handover`.
//!
//! Its caller must store [`Replica::saved`] and the table before it sends what [`Replica::flush`]
//! returns. Messages may be lost, repeated or reordered: [`Replica::retry`] makes up for that.

#[cfg(test)]
mod checks;
mod exercise;
mod follower;
mod handover;
mod leader;
mod local;
mod log;
mod machine;
mod message;
mod outbox;
mod safeguard;

pub use exercise::exercise;
pub use handover::Census;
pub use local::{Evicted, Master, Saved};
pub use log::{Position, Reply};
pub use machine::{Replica, Standing};
pub use message::{Answer, Expected, Message, Request};
