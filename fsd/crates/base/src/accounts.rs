//! Looks up user accounts. A look-up may go to a directory server, so it can take any time, or fail.

use std::sync::LazyLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Uid;
pub use nix::unistd::User as Account;

use crate::quota::{Party, Shares};
use crate::task::off_thread;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
/// A name is only a label, so nothing waits long for one.
const LABEL_TIMEOUT: Duration = Duration::from_secs(2);

/// A look-up cannot be cancelled, so this bounds the threads that one user can leave waiting.
static THREADS: LazyLock<Shares> = LazyLock::new(|| Shares::new(16, 4, 32));

/// It is not known whether the account exists.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("cannot look up the account {account:.100?}: {cause}")]
    Failed { account: String, cause: Errno },
    #[error("the look-up of the account {account:.100?} timed out; is the directory server down?")]
    TimedOut { account: String },
}

/// `asker` is the uid whose request needs the answer, and whose share of threads it uses.
pub async fn by_name(name: &str, asker: u32) -> Result<Option<Account>, LookupError> {
    let account = name.to_owned();
    let found = bounded(asker, LOOKUP_TIMEOUT, move || by_name_blocking(&account)).await;
    found.unwrap_or_else(|| Err(LookupError::TimedOut { account: name.into() }))
}

/// The account's name, or else the uid in digits, which names the same user.
pub async fn label(uid: u32) -> String {
    bounded(uid, LABEL_TIMEOUT, move || label_blocking(uid))
        .await
        .unwrap_or_else(|| uid.to_string())
}

pub fn by_name_blocking(name: &str) -> Result<Option<Account>, LookupError> {
    match Account::from_name(name) {
        // Some name services say "no such account" in these ways.
        Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
        found => found.map_err(|cause| LookupError::Failed {
            account: name.into(),
            cause,
        }),
    }
}

pub fn label_blocking(uid: u32) -> String {
    match Account::from_uid(Uid::from_raw(uid)) {
        Ok(Some(account)) => account.name,
        Ok(None) | Err(_) => uid.to_string(),
    }
}

/// `None` if the time ran out.
async fn bounded<T: Send + 'static>(
    asker: u32,
    limit: Duration,
    look_up: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let answer = async {
        let permit = THREADS.acquire(Party::of(asker)).await;
        off_thread(move || {
            let _permit = permit;
            look_up()
        })
        .await
    };
    tokio::time::timeout(limit, answer).await.ok()
}
