//! Changes to an application's members and addresses.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;

use yarn_sysfs_client::{Address, AppId, Member};
use yarn_sysfs_store::PendingWrite;

use crate::app::NodeEvent;
use crate::caller::Writer;
use crate::error::NodeError;
use crate::locked_app::LockedApp;
use crate::membership::{self, Membership, is_word};
use crate::node::Node;
use crate::record::APP_RECORDS;
use crate::registry::{ListedInstance, Registry, StoredAddress};
use crate::state::Content;
use crate::view::Part;

/// Reads which instances of a component the document lists.
pub type Listed<'a> = &'a dyn Fn(&str) -> Result<Vec<ListedInstance>, NodeError>;

const MAX_PORTS: usize = 32;

/// Whether each field is safe in a line of `members` and `hosts`, and the component as a file's name.
pub fn check_member(member: &Member) -> Result<(), NodeError> {
    let require = |is_sound: bool, field: &str, rule: &str| {
        if is_sound {
            Ok(())
        } else {
            Err(NodeError::InvalidMember(format!("{field}: {rule}")))
        }
    };
    let is_name = |name: &str, most: usize| {
        let is_plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        is_plain
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= most
            && is_word(name)
    };
    let require_names = |names: &mut dyn Iterator<Item = &String>, field: &str, most: usize| {
        if names.filter(|name| !is_name(name, most)).count() == 0 {
            return Ok(());
        }
        let rule =
            format!("use up to {most} letters, digits, '.', '_' and '-', starting with a letter or digit");
        require(false, field, &rule)
    };
    require_names(&mut [&member.component].into_iter(), "component", 63)?;
    require_names(&mut member.instance.iter(), "instance", 80)?;
    require_names(&mut member.hostname.iter(), "hostname", 253)?;
    require(
        member.ip.iter().all(|ip| ip.parse::<IpAddr>().is_ok()),
        "ip",
        "it is not an IP address",
    )?;
    require_names(&mut member.ports.keys(), "ports", 63)?;
    require(
        member.ports.values().all(|port| *port != 0),
        "ports",
        "a port is from 1 to 65535",
    )?;
    match member.ports.len() {
        0..=MAX_PORTS => Ok(()),
        _ => require(false, "ports", &format!("a member has at most {MAX_PORTS}")),
    }
}

impl Node {
    /// Returns false if exactly this address was already set.
    pub async fn set_address(&self, writer: Writer, address: Address) -> Result<bool, NodeError> {
        self.set_owned_address(writer, StoredAddress::new(address, None), false)
            .await
    }

    /// It succeeds only once the address is on the disk.
    pub async fn set_owned_address(
        &self,
        writer: Writer,
        new: StoredAddress,
        if_absent: bool,
    ) -> Result<bool, NodeError> {
        let id = new.address.app_id.clone();
        let set = move |app: &LockedApp| {
            let (has_changed, content) = edit(app, |registry, _| registry.set_address(new, if_absent))?;
            match content {
                Some(content) => app.replace_addresses(content)?,
                // The address is there, but its sync may have failed.
                None if app.context.store.is_unsaved(APP_RECORDS, app.id.as_str()) => {
                    app.replace_addresses(app.content()?)?
                }
                None => app.announce(Part::Addresses)?,
            }
            Ok(has_changed)
        };
        self.workers.with_app_lock(writer, &id, set).await
    }

    /// Makes a change under the application's lock. It takes effect at once, and is stored when the disk allows:
    /// a member that has died must not wait for a sync. The caller may wait for the write that is returned.
    pub async fn change_registry<T: Send + 'static>(
        &self,
        writer: Writer,
        id: &AppId,
        change: impl FnOnce(&mut Registry, Listed<'_>) -> Result<T, NodeError> + Send + 'static,
    ) -> Result<(T, Option<PendingWrite>), NodeError> {
        let apply = |app: &LockedApp| match edit(app, change)? {
            (outcome, Some(content)) => Ok((outcome, Some(commit(app, content)?))),
            (outcome, None) => app.sync_view().map(|()| (outcome, None)),
        };
        self.workers.with_app_lock(writer, id, apply).await
    }
}

/// Returns the application with the change, unless that changes nothing.
fn edit<T>(
    app: &LockedApp,
    change: impl FnOnce(&mut Registry, Listed<'_>) -> Result<T, NodeError>,
) -> Result<(T, Option<Content>), NodeError> {
    let mut content = app.content()?;
    let before = content.record.registry.clone();
    let mut registry = Registry::clone(&before);
    // A crowd that joins in one change reads the document once for each component.
    let found = RefCell::new(BTreeMap::<String, Vec<ListedInstance>>::new());
    let listed = |component: &str| match found.borrow_mut().entry(component.into()) {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(unknown) => {
            let instances = app
                .read_document()?
                .map(|it| membership::listed_instances(&it, component));
            Ok(unknown.insert(instances.transpose()?.unwrap_or_default()).clone())
        }
    };
    let outcome = change(&mut registry, &listed)?;
    registry.normalize();
    if registry == *before {
        return Ok((outcome, None));
    }
    let limits = app.context.limits();
    if registry.addresses.len() > limits.addresses.max(before.addresses.len()) {
        return Err(NodeError::limit(
            format!("another address for {}", app.id),
            limits.addresses,
            "addresses",
        ));
    }
    if registry.registrations.len() > limits.members.max(before.registrations.len()) {
        return Err(NodeError::limit(
            format!("another member of {}", app.id),
            limits.members,
            "members",
        ));
    }
    Arc::make_mut(&mut content.record).registry = registry.into();
    Ok((outcome, Some(content)))
}

fn commit(app: &LockedApp, content: Content) -> Result<PendingWrite, NodeError> {
    let (before, record) = (app.content()?.record, content.record.clone());
    app.reserve(content)?.commit();
    let write = app
        .context
        .store
        .put_eventually(APP_RECORDS, app.id.as_str(), &*record);
    app.context.notify(NodeEvent::Registry(app.id.clone()));
    let announce = || {
        if !record.registry.members().eq(before.registry.members()) {
            let membership = Membership::of_stored(app.read_document()?.as_deref(), &record.registry)?;
            app.count_derived(&membership);
            app.announce(Part::Members(membership))?;
        }
        if record.addresses() != before.addresses() {
            app.announce(Part::Addresses)?;
        }
        Ok(write)
    };
    announce().inspect_err(|_| app.context.mark_dirty(&app.id))
}
