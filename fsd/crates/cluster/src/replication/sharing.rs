//! How members and addresses pass between a leader's registry and a follower's. Pure.
//!
//! A follower reports all that its own processes have registered. The leader gives out the indexes,
//! and sends everybody the whole table. Both are states and not changes, so a lost message does no harm.

use yarn_sysfs_client::Address;
use yarn_sysfs_node::{Listed, NodeError, Registration, Registry, StoredAddress};

use super::protocol::{OwnedAddress, Report, Request, SharedRegistration, Table};

/// Every node learns this one from YARN.
const MASTER_ADDRESS: &str = "am";

pub(super) fn share(registration: &Registration, own_node: &str) -> SharedRegistration {
    SharedRegistration {
        node: registration.node.clone().unwrap_or_else(|| own_node.into()),
        key: registration.key.clone(),
        container: registration.container.clone(),
        member: registration.member.clone(),
    }
}

fn remote(
    SharedRegistration {
        node,
        key,
        container,
        member,
    }: SharedRegistration,
) -> Registration {
    Registration {
        key,
        node: Some(node),
        container,
        member,
        ..Registration::default()
    }
}

/// A peer's words become lines of a file, and file names.
fn is_sound(shared: &SharedRegistration) -> bool {
    shared
        .member
        .as_ref()
        .is_none_or(|member| yarn_sysfs_node::check_member(member).is_ok())
}

pub(super) fn table(registry: &Registry, own_node: &str, is_complete: bool) -> Table {
    let registrations = registry
        .registrations
        .iter()
        .map(|each| share(each, own_node))
        .collect();
    Table {
        registrations,
        address_owners: registry.address_owners(),
        is_complete,
    }
}

/// What a follower has that the leader of `attempt` may lack.
pub(super) fn report(registry: &Registry, own_node: &str, attempt: u32) -> Report {
    let own = registry.registrations.iter().filter(|each| each.is_local());
    let is_unlisted = |stored: &&StoredAddress| {
        stored.listed_in != Some(attempt) && stored.address.name.as_str() != MASTER_ADDRESS
    };
    let addresses = registry.addresses.iter().filter(is_unlisted);
    Report {
        node: own_node.into(),
        registrations: own.map(|each| share(each, own_node)).collect(),
        addresses: addresses
            .map(|it| OwnedAddress {
                address: it.address.clone(),
                owner: it.owner.clone(),
            })
            .collect(),
        ..Report::default()
    }
}

/// The leader's side. Returns the index that a join has got.
pub(super) fn accept(
    registry: &mut Registry,
    listed: Listed<'_>,
    report: Report,
    own_node: &str,
    is_complete: bool,
) -> Result<Option<u32>, NodeError> {
    let Report {
        node,
        registrations,
        addresses,
        of_other_nodes,
        request,
    } = report;
    let is_own = |shared: &SharedRegistration| shared.node == node && is_sound(shared);
    registry.replace_remote(
        |other| other == node,
        registrations.into_iter().filter(is_own).map(remote),
    );
    if !is_complete {
        // A node whose daemon is down cannot report, so the others' memory of it counts.
        let is_known = |node: &str| {
            registry
                .registrations
                .iter()
                .any(|each| each.node.as_deref() == Some(node))
        };
        let is_news = |it: &SharedRegistration| it.node != node && it.node != own_node && !is_known(&it.node);
        let second_hand: Vec<_> = of_other_nodes
            .into_iter()
            .filter(is_news)
            .filter(is_sound)
            .map(remote)
            .collect();
        registry.replace_remote(|_| false, second_hand);
    }
    for OwnedAddress { address, owner } in addresses {
        // A stale one is put right by the next news.
        let _ = registry.set_address(StoredAddress::new(address, owner), false);
    }
    match request {
        None => {}
        Some(Request::Join(joining)) => {
            let Some(member) = &joining.member else {
                return Ok(None);
            };
            yarn_sysfs_node::check_member(member)?;
            let instances = listed(&member.component)?;
            let joined = registry.register(
                Registration {
                    node: Some(node),
                    ..remote(joining)
                },
                &instances,
            )?;
            return Ok(joined.member.and_then(|member| member.index));
        }
        Some(Request::SetIfAbsent(OwnedAddress { address, owner })) => {
            registry.set_address(StoredAddress::new(address, owner), true)?;
        }
        Some(Request::Remove(name)) => drop(registry.remove_address(&name)),
    }
    Ok(None)
}

/// The follower's side. An incomplete table only adds.
pub(super) fn mirror(
    registry: &mut Registry,
    table: &Table,
    addresses: Vec<Address>,
    own_node: &str,
    attempt: u32,
) {
    let Table {
        registrations,
        address_owners,
        is_complete,
    } = table;
    let is_replaced = |node: &str| *is_complete || registrations.iter().any(|shared| shared.node == node);
    let others = registrations
        .iter()
        .filter(|shared| shared.node != own_node && is_sound(shared));
    registry.replace_remote(is_replaced, others.cloned().map(remote));

    let is_listed = |stored: &StoredAddress| {
        addresses
            .iter()
            .any(|address| address.name == stored.address.name)
    };
    registry
        .addresses
        .retain(|stored| stored.listed_in != Some(attempt) || is_listed(stored));
    for address in addresses {
        let owner = address_owners.get(address.name.as_str()).cloned();
        // The leader has moved on from what it once listed, even if to an address with an earlier time.
        if registry
            .address(&address.name)
            .is_some_and(|it| it.listed_in == Some(attempt) && it.address != address)
            && address.name.as_str() != MASTER_ADDRESS
        {
            registry.remove_address(&address.name);
        }
        // One of this node's own may be newer. It is reported.
        if registry
            .set_address(StoredAddress::new(address.clone(), owner), false)
            .is_ok()
        {
            let same = registry
                .addresses
                .iter_mut()
                .filter(|stored| stored.address == address);
            same.for_each(|stored| stored.listed_in = Some(attempt));
        }
    }
}

#[cfg(test)]
mod tests {
    use yarn_sysfs_client::Member;

    use super::*;

    fn joining(key: &str) -> Registration {
        let mut member = Member::default();
        (member.component, member.state) = ("web".into(), "READY".into());
        Registration {
            key: key.into(),
            member: Some(member),
            ..Registration::default()
        }
    }

    fn address(name: &str, timestamp: u64) -> Address {
        let app_id = "application_1_0001".parse().unwrap();
        Address {
            name: name.parse().unwrap(),
            app_id,
            attempt_id: 0,
            host: "h".into(),
            port: 1,
            timestamp,
        }
    }

    fn send(leader: &mut Registry, report: Report, is_complete: bool) -> Option<u32> {
        accept(leader, &|_| Ok(Vec::new()), report, "leader", is_complete).unwrap()
    }

    fn join(leader: &mut Registry, follower: &mut Registry, node: &str, key: &str) -> u32 {
        let mut new = joining(key);
        let request = Some(Request::Join(share(&new, node)));
        let index = send(
            leader,
            Report {
                request,
                ..report(follower, node, 1)
            },
            true,
        );
        new.member.as_mut().unwrap().index = index;
        follower.register(new, &[]).unwrap();
        index.unwrap()
    }

    fn follow(leader: &Registry, follower: &mut Registry, node: &str, attempt: u32) {
        let addresses = leader
            .addresses
            .iter()
            .map(|stored| stored.address.clone())
            .collect();
        mirror(follower, &table(leader, "leader", true), addresses, node, attempt);
    }

    #[test]
    fn a_new_leader_keeps_the_index_of_a_node_that_cannot_report() {
        let [mut leader, mut a, mut b, mut next] = std::array::from_fn(|_| Registry::default());
        assert_eq!(
            [
                join(&mut leader, &mut a, "a", "k"),
                join(&mut leader, &mut b, "b", "k")
            ],
            [0, 1]
        );
        follow(&leader, &mut b, "b", 1);

        let of_other_nodes = table(&b, "b", true).registrations;
        send(
            &mut next,
            Report {
                of_other_nodes,
                ..report(&b, "b", 2)
            },
            false,
        );
        assert_eq!(join(&mut next, &mut b, "b", "later"), 2);
        a.registrations.clear();
        send(&mut next, report(&a, "a", 2), true);
        follow(&next, &mut b, "b", 2);
        assert_eq!(join(&mut next, &mut b, "b", "last"), 0);
    }

    #[test]
    fn a_removed_address_does_not_come_back_and_one_that_was_never_sent_stays() {
        let [mut leader, mut follower] = std::array::from_fn(|_| Registry::default());
        follower
            .set_address(StoredAddress::new(address("sent", 1), None), false)
            .unwrap();
        send(&mut leader, report(&follower, "a", 1), true);
        follow(&leader, &mut follower, "a", 1);
        assert_eq!(report(&follower, "a", 1).addresses, []);
        assert_eq!(
            report(&follower, "a", 2).addresses.len(),
            1,
            "a new leader may lack it"
        );

        follower
            .set_address(StoredAddress::new(address("unsent", 1), None), false)
            .unwrap();
        leader.remove_address(&"sent".parse().unwrap());
        follow(&leader, &mut follower, "a", 1);
        assert_eq!(
            follower.addresses,
            [StoredAddress::new(address("unsent", 1), None)]
        );
    }
}
