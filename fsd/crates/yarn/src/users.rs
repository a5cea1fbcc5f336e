//! Which local uid a YARN user's containers run as. That uid owns the application's view.
//!
//! A YARN user need not be a local account, and only a secure cluster runs containers as it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Mutex;

use anyhow::{Context, bail};
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::{accounts, lock};
use yarn_sysfs_hadoop::conf::{ConfError, HadoopConf};

const NONSECURE: &str = "yarn.nodemanager.linux-container-executor.nonsecure-mode";

#[derive(Debug, PartialEq)]
enum RunAs {
    NodeManager,
    Account(String),
    Submitter,
}

impl RunAs {
    fn from_site(conf: &HadoopConf) -> Self {
        let executor = conf
            .get_trimmed("yarn.nodemanager.container-executor.class")
            .unwrap_or_default();
        if !executor.ends_with("LinuxContainerExecutor") {
            return Self::NodeManager;
        }
        let authentication = conf.get_trimmed("hadoop.security.authentication");
        let secure = authentication.is_some_and(|method| !method.eq_ignore_ascii_case("simple"));
        // Hadoop takes any other word for the default.
        let limit = conf.get_trimmed(&format!("{NONSECURE}.limit-users"));
        let limits_users = !limit.is_some_and(|limit| limit.eq_ignore_ascii_case("false"));
        if secure || !limits_users {
            return Self::Submitter;
        }
        Self::Account(
            conf.get_trimmed(&format!("{NONSECURE}.local-user"))
                .unwrap_or("nobody".into()),
        )
    }
}

pub(crate) struct ContainerUsers {
    run_as: RunAs,
    node_manager_port: u16,
    /// Kept because the kernel's tables of sockets are long on a busy node.
    node_manager_uid: Mutex<Option<u32>>,
}

impl ContainerUsers {
    pub(super) fn new(conf: &HadoopConf, configured: Option<&str>) -> Result<Self, ConfError> {
        Ok(Self {
            run_as: configured.map_or_else(|| RunAs::from_site(conf), |name| RunAs::Account(name.into())),
            node_manager_port: conf
                .node_manager_url()?
                .port_or_known_default()
                .unwrap_or_default(),
            node_manager_uid: Mutex::default(),
        })
    }

    pub(super) async fn uid(&self, yarn_user: &str) -> anyhow::Result<u32> {
        match &self.run_as {
            RunAs::NodeManager => self.node_manager_uid().await,
            RunAs::Account(name) => match name.parse() {
                Ok(uid) => Ok(uid),
                Err(_) => account(name).await,
            },
            RunAs::Submitter => account(yarn_user).await,
        }
    }

    /// Call it when the NodeManager has been away, since it may be back as another user.
    pub(super) fn forget_node_manager(&self) {
        *lock(&self.node_manager_uid) = None;
    }

    async fn node_manager_uid(&self) -> anyhow::Result<u32> {
        if let Some(uid) = *lock(&self.node_manager_uid) {
            return Ok(uid);
        }
        let port = self.node_manager_port;
        let uid = off_thread(move || owner_of_port(port)).await?;
        Ok(*lock(&self.node_manager_uid).insert(uid))
    }
}

async fn account(name: &str) -> anyhow::Result<u32> {
    let user = accounts::by_name(name, rustix::process::geteuid().as_raw()).await?;
    Ok(user
        .with_context(|| format!("containers run as {name:?}, which is no account here"))?
        .uid
        .as_raw())
}

/// The REST API does not tell the NodeManager's user, but the kernel tells who opened its port.
fn owner_of_port(port: u16) -> anyhow::Result<u32> {
    let mut uids = BTreeSet::new();
    for path in ["/proc/net/tcp", "/proc/net/tcp6"] {
        match std::fs::read_to_string(path) {
            // A kernel without IPv6 has no table for it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            table => uids.extend(listener_uids(
                &table.with_context(|| format!("cannot read {path}"))?,
                port,
            )),
        }
    }
    match Vec::from_iter(uids)[..] {
        [uid] => Ok(uid),
        ref uids => bail!(
            "cannot tell the NodeManager's user, as {} users listen on port {port}; set [yarn] container_user",
            uids.len()
        ),
    }
}

/// The owners of the sockets that listen on `port`, from a table in the form of `/proc/net/tcp`.
fn listener_uids(table: &str, port: u16) -> impl Iterator<Item = u32> {
    const LISTEN: &str = "0A";
    table.lines().filter_map(
        move |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTEN, _, _, _, uid, ..] if local.ends_with(&format!(":{port:04X}")) => {
                uid.parse().ok()
            }
            _ => None,
        },
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_executor_decides_who_runs_containers() {
        let linux = (
            "yarn.nodemanager.container-executor.class",
            "a.b.LinuxContainerExecutor",
        );
        let kerberos = ("hadoop.security.authentication", "kerberos");
        let (limit, local) = (
            format!("{NONSECURE}.limit-users"),
            format!("{NONSECURE}.local-user"),
        );
        for (pairs, expected) in [
            (&[kerberos][..], RunAs::NodeManager),
            (&[linux], RunAs::Account("nobody".into())),
            (&[linux, (&local, "jobs")], RunAs::Account("jobs".into())),
            (&[linux, (&limit, "false")], RunAs::Submitter),
            (&[linux, (&limit, "flase")], RunAs::Account("nobody".into())),
            (&[linux, kerberos], RunAs::Submitter),
        ] {
            let body: String = pairs
                .iter()
                .map(|(k, v)| format!("<property name='{k}' value='{v}'/>"))
                .collect();
            let conf = HadoopConf::parse(
                format!("<configuration>{body}</configuration>").as_bytes(),
                "x".as_ref(),
            );
            assert_eq!(RunAs::from_site(&conf.unwrap()), expected, "{pairs:?}");
        }
    }

    proptest! {
        #[test]
        fn finds_only_the_listener(port: u16, uid: u32, junk: String) {
            let row = |state, uid| format!("0: 0100007F:{port:04X} 00000000:0000 {state} 0:0 00:0 0 {uid} 0 9\n");
            let table = junk + "\n" + &row("01", 1) + &row("0A", uid);
            prop_assert_eq!(listener_uids(&table, port).collect::<Vec<_>>(), [uid]);
        }
    }
}
