//! When a call to the daemon is made again.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

/// How long a daemon may take to come back from a crash or an upgrade.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(10);
/// An attempt that took this long to fail had reached a daemon. So the wait for an absent daemon starts again
/// from zero.
const HELD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retry {
    /// The call may have had its effect, and a second one would do harm.
    Never,
    /// Repeats a call that was cut off, but reports at once that no daemon listens.
    IfCutOff,
    /// Also waits for a daemon that has crashed or is being replaced.
    AcrossRestarts,
}

/// The attempts at one call.
pub(crate) struct Attempts<'a> {
    retry: Retry,
    socket: &'a Path,
    timeout: Duration,
    daemon_wait: Option<Duration>,
    /// Whether an earlier attempt may have had its effect.
    pub was_cut_off: bool,
}

impl<'a> Attempts<'a> {
    pub fn new(retry: Retry, socket: &'a Path, timeout: Duration, daemon_wait: Option<Duration>) -> Self {
        Self {
            retry,
            socket,
            timeout,
            daemon_wait,
            was_cut_off: false,
        }
    }

    /// `attempt` is given the time that has been spent, and the time that is left.
    pub fn run<T>(&mut self, attempt: impl Fn(Duration, Duration) -> io::Result<T>) -> io::Result<T> {
        let began = Instant::now();
        let mut away_since = began;
        let mut spent = Duration::ZERO;
        loop {
            let sent = Instant::now();
            let error = match attempt(spent, self.timeout - spent) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if sent.elapsed() > HELD {
                away_since = Instant::now();
            }
            if away_since.elapsed() >= self.patience(&error) {
                return Err(error);
            }
            // The first failure is most often an idle connection that the daemon has closed.
            if !spent.is_zero() {
                std::thread::sleep(PAUSE);
            }
            self.was_cut_off |= is_cut_off(&error);
            spent = began.elapsed();
            if spent >= self.timeout {
                return Err(error);
            }
        }
    }

    /// How long to keep trying while attempts end in `error`.
    fn patience(&self, error: &io::Error) -> Duration {
        let is_absent = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused);
        // A daemon that was stopped on purpose has removed its socket.
        let is_restarting = || self.was_cut_off || self.socket.exists();
        match (self.retry, self.daemon_wait) {
            (_, Some(wait)) if is_absent => wait,
            (Retry::AcrossRestarts, None) if is_absent && is_restarting() => RESTART_TIMEOUT,
            (Retry::IfCutOff | Retry::AcrossRestarts, _) if is_cut_off(error) => RESTART_TIMEOUT,
            _ => Duration::ZERO,
        }
    }
}

fn is_cut_off(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
    )
}
