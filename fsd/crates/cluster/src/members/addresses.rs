//! Setting and removing addresses.

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::SetAddress;
use yarn_sysfs_client::wire::members::AddressOptions;
use yarn_sysfs_client::{Address, AddressName, AppId};
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::table::{Change, NewAddress, Outcome, Row};

use super::error::MemberError;
use super::joining::{Members, key_of};
use super::requester::Requester;

impl Members {
    /// Returns the address as it was set, with its attempt and timestamp.
    pub async fn set_address(
        &self,
        requester: &Requester,
        id: &AppId,
        name: AddressName,
        wanted: SetAddress,
        options: AddressOptions,
    ) -> Result<Address, MemberError> {
        self.app(requester, id)?;
        let owner = match options.ephemeral {
            Some(true) => Some(self.owner(requester, id, options.container.as_deref()).await?),
            _ => None,
        };
        let holder = owner.map(|process| self.holders.holder(process));
        let new = NewAddress {
            name,
            host: wanted.host,
            port: wanted.port,
            attempt: wanted.attempt_id,
            timestamp: wanted.timestamp,
            if_absent: options.if_absent == Some(true),
            owner: owner.map(|process| Row {
                key: key_of(process).into(),
                container: options.container,
                holder: holder.clone(),
                ..Row::default()
            }),
        };
        match self
            .change(requester, id, holder, Change::SetAddress(new.into()))
            .await?
        {
            Outcome::Address(address) => Ok(*address),
            _ => Err(MemberError::OddReply),
        }
    }

    pub async fn remove_address(
        &self,
        requester: &Requester,
        id: &AppId,
        name: AddressName,
    ) -> Result<(), MemberError> {
        self.app(requester, id)?;
        self.change(requester, id, None, Change::RemoveAddress(name))
            .await
            .map(drop)
    }

    /// The process that an ephemeral address goes with: the container's first, or else the caller.
    async fn owner(
        &self,
        requester: &Requester,
        id: &AppId,
        container: Option<&str>,
    ) -> Result<Process, MemberError> {
        match container {
            Some(container) => self.first_process(requester, id, container).await,
            None => {
                let asking = requester.clone();
                off_thread(move || asking.process(None, false)).await
            }
        }
    }
}
