//! The files whose many old versions have yet to be touched, and the one thread that does so while there are any.

use std::sync::{Arc, Mutex};

use yarn_sysfs_base::lock;

use crate::protocol::DeferredFile;

#[derive(Default)]
pub struct Backlog(Mutex<State>);

#[derive(Default)]
struct State {
    files: Vec<DeferredFile>,
    has_thread: bool,
}

impl Backlog {
    /// `touch` gets all that has gathered since its last call, so a burst of changes costs one pass.
    pub fn add(
        self: &Arc<Self>,
        files: Vec<DeferredFile>,
        touch: impl Fn(Vec<DeferredFile>) + Clone + Send + 'static,
    ) {
        let mut state = lock(&self.0);
        for file in files {
            state
                .files
                .retain(|earlier| (earlier.parent, &earlier.name) != (file.parent, &file.name));
            state.files.push(file);
        }
        if std::mem::replace(&mut state.has_thread, true) {
            return;
        }
        drop(state);
        let backlog = self.clone();
        let work = move || std::iter::from_fn(|| backlog.take()).for_each(&touch);
        if yarn_sysfs_base::thread::spawn_finite("old-versions", work.clone()).is_err() {
            work();
        }
    }

    fn take(&self) -> Option<Vec<DeferredFile>> {
        let mut state = lock(&self.0);
        state.has_thread = !state.files.is_empty();
        state.has_thread.then(|| std::mem::take(&mut state.files))
    }
}
