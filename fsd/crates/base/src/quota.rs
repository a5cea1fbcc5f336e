//! One semaphore for each key that is in use: a lock for each application, or a share for each user.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::lock;

pub struct Semaphores<K> {
    permits: usize,
    in_use: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Eq + Hash> Semaphores<K> {
    /// Each key has this many permits. With one, it is a lock.
    pub fn new(permits: usize) -> Self {
        Self {
            permits: permits.min(Semaphore::MAX_PERMITS),
            in_use: Mutex::default(),
        }
    }

    pub fn of(&self, key: K) -> Arc<Semaphore> {
        let mut in_use = lock(&self.in_use);
        in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Sweeping only before the map would grow keeps the cost of a call constant.
            if in_use.len() == in_use.capacity() {
                in_use.retain(|_, semaphore| semaphore.strong_count() > 0);
            }
            let semaphore = Arc::new(Semaphore::new(self.permits));
            in_use.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }

    /// Waits for one of the key's permits. Callers get them in the order in which they asked.
    pub async fn acquire(&self, key: K) -> OwnedSemaphorePermit {
        self.of(key)
            .acquire_owned()
            .await
            .expect("nobody closes these semaphores")
    }
}

/// Shares something scarce out by uid, so that one user cannot starve another.
pub type PerUser = Semaphores<u32>;

/// Whose share a piece of work uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Party {
    /// Root or the daemon's user.
    Admin(u32),
    User(u32),
}

impl Party {
    pub fn of(uid: u32) -> Self {
        let is_admin = uid == 0 || uid == rustix::process::geteuid().as_raw();
        if is_admin {
            Self::Admin(uid)
        } else {
            Self::User(uid)
        }
    }

    pub fn daemon() -> Self {
        Self::Admin(rustix::process::geteuid().as_raw())
    }
}

/// Caps each ordinary user, and all of them together. Whatever they take, the admins keep their own room.
pub struct Shares {
    each_admin: PerUser,
    each_user: PerUser,
    all_users: Arc<Semaphore>,
}

#[must_use]
pub struct Share {
    _own: OwnedSemaphorePermit,
    _common: Option<OwnedSemaphorePermit>,
}

impl Share {
    /// Gives back the room that all users have together, and goes on holding the user's own.
    pub fn release_common(&mut self) {
        self._common = None;
    }
}

impl Shares {
    pub fn new(each_admin: usize, each_user: usize, all_users: usize) -> Self {
        Self {
            each_admin: PerUser::new(each_admin),
            each_user: PerUser::new(each_user),
            all_users: Semaphore::new(all_users.min(Semaphore::MAX_PERMITS)).into(),
        }
    }

    pub async fn acquire(&self, party: Party) -> Share {
        match party {
            Party::Admin(uid) => Share {
                _own: self.each_admin.acquire(uid).await,
                _common: None,
            },
            Party::User(uid) => {
                let own = self.each_user.acquire(uid).await;
                let common = self
                    .all_users
                    .clone()
                    .acquire_owned()
                    .await
                    .expect("nobody closes it");
                Share {
                    _own: own,
                    _common: Some(common),
                }
            }
        }
    }

    /// `None` if that much is not free.
    pub fn try_acquire(&self, party: Party, amount: u32) -> Option<Share> {
        let take = |semaphore: Arc<Semaphore>| semaphore.try_acquire_many_owned(amount).ok();
        Some(match party {
            Party::Admin(uid) => Share {
                _own: take(self.each_admin.of(uid))?,
                _common: None,
            },
            Party::User(uid) => Share {
                _own: take(self.each_user.of(uid))?,
                _common: Some(take(self.all_users.clone())?),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_together_leave_the_admins_their_room() {
        let shares = Shares::new(2, 2, 3);
        let first = shares.try_acquire(Party::User(1), 2).unwrap();
        assert!(shares.try_acquire(Party::User(1), 1).is_none());
        let _second = shares.try_acquire(Party::User(2), 1).unwrap();
        assert!(shares.try_acquire(Party::User(3), 1).is_none());
        assert!(shares.try_acquire(Party::Admin(0), 2).is_some());
        drop(first);
        assert!(shares.try_acquire(Party::User(3), 2).is_some());
    }

    #[test]
    fn a_share_without_its_common_part_holds_up_only_its_own_user() {
        let shares = Shares::new(1, 1, 1);
        let mut share = shares.try_acquire(Party::User(1), 1).unwrap();
        share.release_common();
        assert!(shares.try_acquire(Party::User(1), 1).is_none());
        assert!(shares.try_acquire(Party::User(2), 1).is_some());
    }
}
