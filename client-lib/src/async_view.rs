//! Waiting on a view from tokio.
//!
//! Reads stay synchronous: the kernel serves them from memory in microseconds.

use std::ops::Deref;
use std::time::Instant;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::watch::MOUNT_CHECK_INTERVAL;
use crate::{Address, Change, View, ViewError, Watcher};

/// A [`View`] whose waiting methods are `async`.
#[derive(Clone, Debug)]
pub struct AsyncView(View);

impl From<View> for AsyncView {
    fn from(view: View) -> Self {
        Self(view)
    }
}

impl Deref for AsyncView {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

impl AsyncView {
    /// See [`View::find`].
    pub fn find() -> Result<Self, ViewError> {
        View::find().map(Self)
    }

    /// See [`View::watch`].
    #[allow(unsafe_code)]
    pub fn watch(&self) -> Result<AsyncWatcher, ViewError> {
        let watcher = self.0.watch()?;
        // SAFETY: a `Watcher` owns one descriptor, which it neither closes nor replaces while it lives.
        let watcher = unsafe { AsyncFd::register_with_interest(watcher, Interest::READABLE) };
        watcher.map(AsyncWatcher).map_err(|error| ViewError::Io {
            path: self.path().to_owned(),
            source: error.into(),
        })
    }

    /// See [`View::wait_for`].
    pub async fn wait_for<T>(
        &self,
        deadline: impl Into<Option<Instant>>,
        mut check: impl FnMut(&View) -> Result<Option<T>, ViewError>,
    ) -> Result<T, ViewError> {
        let deadline = deadline.into();
        if let Some(found) = check(self)? {
            return Ok(found);
        }
        let mut watcher = self.watch()?;
        loop {
            if let Some(found) = check(self)? {
                return Ok(found);
            }
            watcher.wait(deadline).await?;
        }
    }

    /// See [`View::wait_ready`].
    pub async fn wait_ready(
        &self,
        component: &str,
        count: usize,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Vec<String>, ViewError> {
        self.wait_for(deadline, |view| view.at_least_ready(component, count))
            .await
    }

    /// See [`View::get_address`].
    pub async fn get_address(
        &self,
        name: &str,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Address, ViewError> {
        self.wait_for(deadline, |view| view.address(name)).await
    }

    /// See [`View::next_address`].
    pub async fn next_address(
        &self,
        failed: &Address,
        deadline: impl Into<Option<Instant>>,
    ) -> Result<Address, ViewError> {
        self.wait_for(deadline, |view| view.replacement_of(failed)).await
    }
}

/// A [`Watcher`] for tokio.
#[derive(Debug)]
pub struct AsyncWatcher(AsyncFd<Watcher>);

impl AsyncWatcher {
    /// See [`Watcher::wait`]. Cancelling it loses no change.
    pub async fn wait(&mut self, deadline: impl Into<Option<Instant>>) -> Result<Vec<Change>, ViewError> {
        match deadline.into() {
            Some(deadline) => tokio::time::timeout_at(deadline.into(), self.next())
                .await
                .map_err(|_| ViewError::TimedOut)?,
            None => self.next().await,
        }
    }

    async fn next(&mut self) -> Result<Vec<Change>, ViewError> {
        loop {
            let changes = self.0.get_mut().pending()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            let Ok(ready) = tokio::time::timeout(MOUNT_CHECK_INTERVAL, self.0.readable()).await else {
                continue;
            };
            ready
                .map_err(|source| ViewError::Io {
                    path: "inotify".into(),
                    source,
                })?
                .clear_ready();
        }
    }
}
