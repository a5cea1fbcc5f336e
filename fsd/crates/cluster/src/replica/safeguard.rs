//! The rules that safety rests on, by name. The simulation takes each out in turn, to show that it notices.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// The leader answers its own callers only once a follower has the change.
    SecondCopy,
    /// A follower's copy counts only once an earlier follower knows of that follower.
    KnownFollower,
    /// A request that is sent again is applied once.
    ApplyOnce,
    /// A follower takes nothing from a term before the one that it has promised.
    RefuseOlderTerms,
    /// A new leader takes the latest copy.
    LatestCopy,
    /// Without the last leader's table, a new leader waits for every node that YARN has not lost.
    WaitForEveryNode,
    /// The last leader is the one of the attempt just before.
    LastAttempt,
    /// A node that lost its disk may have led this attempt before, so it must ask every node.
    NeverLed,
    /// One follower must promise too, in case the last leader loses its disk.
    SecondPromise,
    /// A member that the table has dropped joins again under its index.
    Rejoin,
}

#[cfg(test)]
thread_local! {
    pub static TAKEN_OUT: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}

impl Safeguard {
    #[cfg(not(test))]
    pub fn holds(self) -> bool {
        true
    }

    #[cfg(test)]
    pub fn holds(self) -> bool {
        TAKEN_OUT.get() != Some(self)
    }
}
