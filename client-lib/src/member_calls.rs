//! The calls by which a process joins its application, and manages its addresses.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use crate::client::{Client, ClientError, Method, encode};
use crate::wire::SetAddress;
use crate::wire::members::{AddressOptions, Join, Member, Readiness};
use crate::{Address, AddressName, AppId};

/// How long a join waits for a daemon that is being restarted.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);

impl Client {
    /// Makes a process, by default this one, a member until it ends.
    pub fn join(&self, app: &AppId, join: &Join) -> Result<Member, ClientError> {
        across_restarts(|| self.call(Method::Post, &format!("/v1/apps/{app}/members"), join))
    }

    pub fn set_ready(&self, app: &AppId, instance: &str, ready: bool) -> Result<(), ClientError> {
        let path = format!("/v1/apps/{app}/members/{}/ready", encode(instance));
        across_restarts(|| self.call(Method::Put, &path, &Readiness::from(ready)))
    }

    /// Ends a membership before its process ends.
    pub fn leave(&self, app: &AppId, instance: &str) -> Result<(), ClientError> {
        self.call(
            Method::Delete,
            &format!("/v1/apps/{app}/members/{}", encode(instance)),
            &(),
        )
    }

    /// Like [`Client::set_address`]. It fails on a daemon that would ignore the options.
    pub fn set_address_with(
        &self,
        app: &AppId,
        name: &AddressName,
        address: &SetAddress,
        options: &AddressOptions,
    ) -> Result<Address, ClientError> {
        let handshake = across_restarts(|| self.handshake())?;
        if !handshake
            .operations
            .iter()
            .any(|operation| operation == "remove_address")
        {
            let operation = "ephemeral and conditional addresses".into();
            return Err(ClientError::Unsupported {
                operation,
                release: handshake.release,
            });
        }
        let [ephemeral, if_absent] = [options.ephemeral, options.if_absent].map(|flag| flag == Some(true));
        let mut path = format!("/v1/apps/{app}/addresses/{name}?ephemeral={ephemeral}&if_absent={if_absent}");
        path.extend(
            options
                .container
                .iter()
                .map(|id| format!("&container={}", encode(id))),
        );
        self.call(Method::Put, &path, address)
    }

    pub fn remove_address(&self, app: &AppId, name: &AddressName) -> Result<(), ClientError> {
        self.call(Method::Delete, &format!("/v1/apps/{app}/addresses/{name}"), &())
    }
}

/// For a call that is safe to repeat. A container's own socket is closed while the agent is replaced.
fn across_restarts<T>(call: impl Fn() -> Result<T, ClientError>) -> Result<T, ClientError> {
    let began = Instant::now();
    loop {
        let outcome = call();
        let is_passing = match &outcome {
            Err(ClientError::NotRunning { socket }) => socket.exists(),
            Err(ClientError::Io { source, .. }) => source.kind() != ErrorKind::PermissionDenied,
            _ => false,
        };
        if !is_passing || began.elapsed() > RESTART_TIMEOUT {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
