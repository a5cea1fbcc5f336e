//! The calls by which a process joins its application, and manages its addresses.

use crate::client::{Client, ClientError, Method, encode};
use crate::retry::Retry::AcrossRestarts;
use crate::wire::members::{AddressOptions, Join, Member, Readiness};
use crate::wire::{AddressList, SetAddress};
use crate::{Address, AddressName, AppId};

impl Client {
    /// Makes a process, by default this one, a member until it ends.
    pub fn join(&self, app: &AppId, join: &Join) -> Result<Member, ClientError> {
        let path = format!("/v1/apps/{app}/members");
        self.call_with(AcrossRestarts, Method::Post, &path, |_| join)
    }

    pub fn set_ready(&self, app: &AppId, instance: &str, ready: bool) -> Result<(), ClientError> {
        self.set_readiness(app, instance, &ready.into())
    }

    /// Like [`Client::set_ready`], with the cause.
    pub fn set_readiness(
        &self,
        app: &AppId,
        instance: &str,
        readiness: &Readiness,
    ) -> Result<(), ClientError> {
        let path = format!("/v1/apps/{app}/members/{}/ready", encode(instance));
        self.call_with(AcrossRestarts, Method::Put, &path, |_| readiness)
    }

    /// Drops a kept member that has stopped, or a live one of this node.
    pub fn leave(&self, app: &AppId, instance: &str) -> Result<(), ClientError> {
        let path = format!("/v1/apps/{app}/members/{}", encode(instance));
        self.call_with(AcrossRestarts, Method::Delete, &path, |_| ())
    }

    pub fn addresses(&self, app: &AppId) -> Result<Vec<Address>, ClientError> {
        let path = format!("/v1/apps/{app}/addresses");
        let list: AddressList = self.call_with(AcrossRestarts, Method::Get, &path, |_| ())?;
        Ok(list.addresses)
    }

    /// Registers an address. An outdated one fails with the code `stale_address`.
    pub fn set_address(
        &self,
        app: &AppId,
        name: &AddressName,
        address: &SetAddress,
        options: &AddressOptions,
    ) -> Result<Address, ClientError> {
        let ephemeral = options.ephemeral == Some(true);
        let if_absent = options.if_absent == Some(true);
        let mut path = format!("/v1/apps/{app}/addresses/{name}?ephemeral={ephemeral}&if_absent={if_absent}");
        if let Some(id) = &options.container {
            path += &format!("&container={}", encode(id));
        }
        self.call_with(AcrossRestarts, Method::Put, &path, |_| address)
    }

    pub fn remove_address(&self, app: &AppId, name: &AddressName) -> Result<(), ClientError> {
        let path = format!("/v1/apps/{app}/addresses/{name}");
        self.call_with(AcrossRestarts, Method::Delete, &path, |_| ())
    }
}
