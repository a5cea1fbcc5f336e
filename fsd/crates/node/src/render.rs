//! Turns the node's state into the files of the tree. Pure.
//!
//! Entries are listed in the order in which they change, which keeps the promise "Ordered".

use std::collections::BTreeMap;

use bytes::Bytes;
use yarn_sysfs_base::json;
use yarn_sysfs_client::wire::AddressList;
use yarn_sysfs_client::{Address, AppId};
use yarn_sysfs_tree::{Entries, Patch};

use crate::app::ContainerFiles;
use crate::membership::{ChangedFiles, Identities, Membership};
use crate::owner::Owner;

pub const APPS: &str = "apps";
const VIEW: &str = "sysfs";
const LOOPBACK_LINES: &str = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";

/// The files that the root and every view hold, by name.
pub type NodeFiles = BTreeMap<&'static str, Bytes>;

fn one(name: &str, patch: Patch) -> Entries {
    vec![(name.to_owned(), patch)]
}

fn directory(entries: Entries) -> Patch {
    Patch::Dir {
        owner: None,
        entries,
        exact: true,
    }
}

pub fn root(files: &NodeFiles) -> Entries {
    [
        node_files(files),
        one(
            APPS,
            Patch::Dir {
                owner: None,
                entries: Vec::new(),
                exact: false,
            },
        ),
    ]
    .concat()
}

/// A whole application, created if need be.
pub fn app(id: &AppId, owner: &Owner, mut view: Entries) -> Entries {
    // Each container has its own `containers/ID` mounted here.
    view.push(("self".into(), directory(Vec::new())));
    let view = one(
        VIEW,
        Patch::Dir {
            owner: None,
            entries: view,
            exact: false,
        },
    );
    in_apps(
        id,
        Patch::Dir {
            owner: Some(owner.uid),
            entries: view,
            exact: true,
        },
    )
}

/// Part of a view that exists.
pub fn in_view(id: &AppId, entries: Entries) -> Entries {
    in_apps(id, Patch::Within(one(VIEW, Patch::Within(entries))))
}

pub fn removal(id: &AppId) -> Entries {
    in_apps(id, Patch::Absent)
}

fn in_apps(id: &AppId, patch: Patch) -> Entries {
    one(APPS, Patch::Within(one(id.as_str(), patch)))
}

pub fn node_files(files: &NodeFiles) -> Entries {
    files
        .iter()
        .map(|(name, bytes)| (name.to_string(), Patch::File(bytes.clone())))
        .collect()
}

pub fn service(document: Option<Bytes>, membership: &Membership) -> Entries {
    let (app_json, service_json) = match document {
        Some(document) => (Patch::File(document), Patch::SameAsPrevious),
        None => (Patch::Absent, Patch::Absent),
    };
    let mut entries = members(membership, None);
    entries.extend([
        ("app.json".into(), app_json),
        ("service.json".into(), service_json),
    ]);
    entries
}

/// With no `changed`, all of the files.
pub fn members(membership: &Membership, changed: Option<&ChangedFiles>) -> Entries {
    let mut entries = Entries::new();
    if changed.is_none_or(|changed| changed.hosts) {
        // It is bound over /etc/hosts, and a bind stays on its inode.
        let etc_hosts = [LOOPBACK_LINES, membership.hosts()].concat();
        entries.push(("etc-hosts".into(), Patch::InPlace(etc_hosts.into())));
        entries.push(("hosts".into(), Patch::File(membership.hosts.to_bytes())));
    }
    let file = |lines: String| Patch::File(lines.into());
    let components = match changed {
        None => {
            let all = membership.components();
            directory(all.map(|(name, lines)| (name.into(), file(lines))).collect())
        }
        Some(changed) => {
            let patch = |name: &String| {
                (
                    name.clone(),
                    membership.component(name).map_or(Patch::Absent, file),
                )
            };
            Patch::Within(changed.components.iter().map(patch).collect())
        }
    };
    entries.push(("components".into(), components));
    if changed.is_none_or(|changed| changed.members) {
        entries.push(("members".into(), Patch::File(membership.members.to_bytes())));
    }
    entries
}

pub fn addresses(addresses: &[Address]) -> Entries {
    let file = |address: &Address| {
        (
            address.name.to_string(),
            Patch::File(format!("{}\n", address.endpoint()).into()),
        )
    };
    vec![
        (
            "addresses".into(),
            directory(addresses.iter().map(file).collect()),
        ),
        (
            "addresses.json".into(),
            Patch::File(json(&AddressList {
                addresses: addresses.to_vec(),
            })),
        ),
    ]
}

pub fn sync(stale_since: Option<u64>) -> Entries {
    let state = match stale_since {
        Some(since) => serde_json::json!({"state": "stale", "since": since}),
        None => serde_json::json!({"state": "current"}),
    };
    one("sync.json", Patch::File(json(&state)))
}

pub fn containers(
    containers: &BTreeMap<String, ContainerFiles>,
    identities: &Identities,
    hosts: &[u8],
) -> Entries {
    let container = |(id, files): (&String, &ContainerFiles)| {
        let mut entries = vec![
            ("limits.json".into(), Patch::File(files.limits.clone())),
            ("usage.json".into(), Patch::Sampled(files.usage_recipe.clone())),
        ];
        if let Some(own) = &files.own_hosts {
            entries.push((
                "etc-hosts".into(),
                Patch::InPlace([&own[..], hosts].concat().into()),
            ));
        }
        let words = identities
            .get(id)
            .into_iter()
            .flat_map(|identity| identity.split(' '));
        let own = ["component", "index", "instance", "ip"].into_iter().zip(words);
        entries.extend(own.map(|(name, word)| (name.into(), Patch::File(format!("{word}\n").into()))));
        (id.clone(), directory(entries))
    };
    one(
        "containers",
        directory(containers.iter().map(container).collect()),
    )
}
