//! Threads whose failure ends the process, so that the supervisor replaces it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Starts a thread that must run for as long as the process does.
pub fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_finite(name, move || {
        work();
        tracing::error!(thread = name, "a thread ended; exiting");
        std::process::exit(1);
    })
}

/// Starts a thread that may finish, such as one that serves a connection. Only its panic is a failure.
pub fn spawn_finite(name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            tracing::error!(thread = name, "a thread panicked; exiting");
            std::process::exit(1);
        }
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    const CASE: &str = "THREAD_TEST_CASE";

    /// It runs itself in a process of its own for each case.
    #[test]
    fn a_failed_thread_ends_the_process() {
        if let Ok(case) = std::env::var(CASE) {
            match case.as_str() {
                "ends" => spawn("test", || ()).unwrap(),
                _ => spawn_finite("test", || panic!("on purpose")).unwrap(),
            }
            return std::thread::sleep(Duration::from_secs(60));
        }
        for case in ["ends", "panics"] {
            let mut itself = Command::new(std::env::current_exe().unwrap());
            let ran = itself
                .arg("a_failed_thread_ends_the_process")
                .env(CASE, case)
                .output()
                .unwrap();
            assert_eq!(ran.status.code(), Some(1), "{case}");
        }
    }
}
