//! Work beside the agent's one runtime thread, and the set that owns every background task.

use std::fmt;

use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Runs blocking work without holding up the agent's one runtime thread.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// Finishes `work` even if the caller hangs up, which would otherwise leave it half done.
pub async fn to_completion<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    joined(tokio::spawn(work)).await
}

/// A task's result. Its panic passes to the caller.
pub async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels a task, and the caller goes with it.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The agent's background tasks. When one fails the agent exits, and the supervisor replaces it.
///
/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Tasks {
    failure: watch::Sender<Option<TaskFailure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskFailure {
    pub name: &'static str,
    pub panicked: bool,
}

impl fmt::Display for TaskFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the task {:?} {}",
            self.name,
            if self.panicked { "panicked" } else { "ended" }
        )
    }
}

impl std::error::Error for TaskFailure {}

impl Tasks {
    /// Starts a task that must run for as long as the agent does.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let tasks = self.clone();
        self.spawn_finite(name, async move {
            task.await;
            tasks.fail(TaskFailure {
                name,
                panicked: false,
            });
        });
    }

    /// Starts a task that may finish, such as following one container. Only its panic is a failure.
    pub fn spawn_finite(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let tasks = self.clone();
        let task = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(task));
        tokio::spawn(async move {
            if task.await.is_err() {
                tasks.fail(TaskFailure { name, panicked: true });
            }
        });
    }

    /// Waits for the first failure.
    pub async fn failure(&self) -> TaskFailure {
        let mut changes = self.failure.subscribe();
        let failure = changes
            .wait_for(Option::is_some)
            .await
            .expect("this holds the sender");
        failure.expect("it was waited for")
    }

    fn fail(&self, failure: TaskFailure) {
        self.failure.send_modify(|first| *first = first.or(Some(failure)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_must_last_fails_by_ending() {
        let tasks = Tasks::default();
        tasks.spawn_finite("short", async {});
        tasks.spawn("loop", tokio::task::yield_now());
        assert_eq!(
            tasks.failure().await,
            TaskFailure {
                name: "loop",
                panicked: false
            }
        );
    }

    #[tokio::test]
    async fn any_task_fails_by_a_panic() {
        let tasks = Tasks::default();
        tasks.spawn("loop", std::future::pending());
        tasks.spawn_finite("short", async { panic!("on purpose") });
        assert_eq!(
            tasks.failure().await,
            TaskFailure {
                name: "short",
                panicked: true
            }
        );
    }
}
