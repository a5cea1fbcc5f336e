//! A container as a member: what it asks for, and how it joins.
//!
//! It joins twice. The wrapper does so for itself, since the index must go into the bundle's variables. A hook then
//! hands the membership to the container's first process. A runtime that fails in between ends it.

use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns};
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::members::Join;
use yarn_sysfs_client::{AppId, Client};
use yarn_sysfs_tools::{first_address, parse_port, variables_of};

use super::choices::Compose;
use super::docker_record::DockerRecord;
use super::request::{Identity, Origin};
use super::spec::{Spec, is_on};

/// What the wrapper tells the hooks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Membership {
    pub app: AppId,
    pub join: Join,
    pub instance: String,
    pub health: Option<HealthSource>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HealthSource {
    pub engine_socket: PathBuf,
    pub docker_id: String,
}

impl Membership {
    /// `None` for a container with no component. `health` is used if the container has a health check.
    pub fn begin(
        spec: &mut Spec,
        identity: &Identity,
        record: Option<&DockerRecord>,
        compose: Option<&Compose>,
        health: HealthSource,
        client: &Client,
    ) -> Result<Option<Self>> {
        // Whoever names the application may well publish its members too.
        let service = compose
            .and_then(|it| it.service.as_deref())
            .filter(|_| identity.origin == Origin::Compose);
        let Some(component) = spec.setting("component").or(service) else {
            return Ok(None);
        };
        let index = spec.setting("index").map(str::parse).transpose();
        let ports = spec
            .setting("ports")
            .into_iter()
            .flat_map(|ports| ports.split(','))
            .map(parse_port);
        let mut join = Join {
            component: component.into(),
            container: Some(identity.id.clone()),
            index: index.context("bad YARN_SYSFS_INDEX")?,
            ip: spec.setting("ip").map(Into::into),
            ports: ports
                .collect::<Result<_, _>>()
                .map_err(|error| anyhow!("bad YARN_SYSFS_PORTS: {error}"))?,
            pid: Some(std::process::id()),
            unready: true,
            ..Join::default()
        };
        // This process is in the node's network, whose address is not the container's.
        let first = Join {
            no_ip: join.ip.is_none(),
            ..join.clone()
        };
        let member = client
            .join(&identity.app, &first)
            .with_context(|| format!("cannot join {}", identity.app))?;

        let health = record
            .is_some_and(DockerRecord::has_health_check)
            .then_some(health);
        join.index = member.index;
        join.unready = health.is_some() || spec.setting("unready").is_some_and(is_on);
        for (name, value) in variables_of(&member) {
            spec.set_variable(name, &value)?;
        }
        Ok(Some(Self {
            app: identity.app.clone(),
            join,
            instance: member.instance.unwrap_or_default(),
            health,
        }))
    }

    /// Gives the membership to process `pid`. It stays unready while it has no address.
    pub fn hand_over(&mut self, pid: u32, client: &Client) -> Result<()> {
        self.join.pid = Some(pid);
        if self.join.ip.is_none() {
            self.join.ip = address_of(pid)?.map(|ip| ip.to_string());
        }
        let mut join = self.join.clone();
        join.unready |= join.ip.is_none();
        Ok(client.join(&self.app, &join).map(drop)?)
    }
}

/// The first address in the network namespace of `pid`.
pub(super) fn address_of(pid: u32) -> Result<Option<IpAddr>> {
    let namespace = File::open(format!("/proc/{pid}/ns/net")).context("cannot open its network namespace")?;
    let look = || {
        setns(&namespace, CloneFlags::CLONE_NEWNET).context("cannot enter its network namespace")?;
        first_address()
    };
    // The thread stays in that namespace, so it is one that ends afterwards.
    std::thread::scope(|scope| scope.spawn(look).join()).map_err(|_| anyhow!("the hook panicked"))?
}
