//! The calls that start and stop containers.

use std::time::Duration;

use crate::client::{Client, ClientError, Method, encode};
use crate::retry::Retry::{AcrossRestarts, Never};
use crate::wire::containers::{ContainerInfo, NewContainer, SignalContainer, Started, StopContainer};
use crate::wire::drain::{DrainReport, DrainRequest};

impl Client {
    /// Makes a process a container.
    pub fn start_container(&self, new: &NewContainer) -> Result<Started, ClientError> {
        self.call_with(AcrossRestarts, Method::Post, "/v1/containers", |_| new)
    }

    /// Sends TERM, then KILL, and waits until the container has gone. The client's timeout must allow for that.
    pub fn stop_container(&self, id: &str, grace_seconds: Option<u64>) -> Result<ContainerInfo, ClientError> {
        let path = format!("/v1/containers/{}/stop", encode(id));
        self.call_with(AcrossRestarts, Method::Post, &path, |spent| StopContainer {
            grace_seconds: what_is_left(grace_seconds, spent),
        })
    }

    /// Signals the container's first process.
    pub fn signal_container(&self, id: &str, signal: i32) -> Result<ContainerInfo, ClientError> {
        let path = format!("/v1/containers/{}/signal", encode(id));
        self.call_with(Never, Method::Post, &path, |_| SignalContainer { signal })
    }

    /// Starts a drain, or changes the one that is under way.
    pub fn drain(&self, request: &DrainRequest) -> Result<DrainReport, ClientError> {
        self.call_with(AcrossRestarts, Method::Post, "/v1/drain", |spent| DrainRequest {
            timeout_seconds: what_is_left(request.timeout_seconds, spent),
            ..request.clone()
        })
    }
}

fn what_is_left(seconds: Option<u64>, spent: Duration) -> Option<u64> {
    seconds.map(|seconds| seconds.saturating_sub(spent.as_secs()))
}
