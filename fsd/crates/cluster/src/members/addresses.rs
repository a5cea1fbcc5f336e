//! Addresses that are ephemeral or set only if absent, and their removal.

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::members::AddressOptions;
use yarn_sysfs_client::{Address, AddressName, AppId};
use yarn_sysfs_node::{NodeError, Registration, StoredAddress};

use super::error::MemberError;
use super::joining::{Members, key_of};
use super::requester::Requester;

impl Members {
    pub async fn set_address(
        &self,
        requester: &Requester,
        address: Address,
        options: AddressOptions,
    ) -> Result<(), MemberError> {
        let (id, if_absent) = (address.app_id.clone(), options.if_absent == Some(true));
        let owner = match options.ephemeral {
            Some(true) => Some(self.register_owner(requester, &id, options.container).await?),
            _ => None,
        };
        let new = StoredAddress::new(address, owner);
        let writer = requester.caller.writer();
        let registrar = if if_absent {
            self.registrar(&self.app(requester, &id)?).await?
        } else {
            None
        };
        match registrar.as_ref().filter(|registrar| !registrar.is_leader()) {
            Some(registrar) => {
                registrar.set_if_absent(&new).await?;
                // The leader has said that whatever this node still shows is gone.
                self.change(requester, &id, |registry, _| {
                    registry.remove_address(&new.address.name);
                    registry.set_address(new, false).map(drop)
                })
                .await
            }
            None => Ok(self
                .node
                .set_owned_address(writer, new, if_absent)
                .await
                .map(drop)?),
        }
    }

    pub async fn remove_address(
        &self,
        requester: &Requester,
        id: &AppId,
        name: AddressName,
    ) -> Result<(), MemberError> {
        let app = self.app(requester, id)?;
        if app.registry.address(&name).is_none() {
            return Err(MemberError::NotFound(format!(
                "{id} has no address called {name}"
            )));
        }
        let registrar = self.registrar(&app).await?;
        if let Some(registrar) = &registrar {
            registrar.remove_address(&name).await?;
        }
        let writer = requester.caller.writer();
        let (_, write) = self
            .node
            .change_registry(writer, id, move |registry, _| Ok(registry.remove_address(&name)))
            .await?;
        match write {
            Some(write) => Ok(write.stored().await.map_err(NodeError::NotDurable)?),
            None => Ok(()),
        }
    }

    /// Returns the key of a registration that lasts as long as the container, or else the caller.
    async fn register_owner(
        &self,
        requester: &Requester,
        id: &AppId,
        container: Option<String>,
    ) -> Result<String, MemberError> {
        let process = match &container {
            Some(container) => self.first_process(requester, id, container).await?,
            None => {
                let asking = requester.clone();
                off_thread(move || asking.process(None, false)).await?
            }
        };
        let new = Registration {
            key: key_of(process),
            container,
            ..Registration::default()
        };
        Ok(self.register(requester, id, process, new, false).await?.key)
    }
}
