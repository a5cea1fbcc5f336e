//! A container as a member: what it asks for, and how it joins.
//!
//! It joins twice. The wrapper does so for itself, since the index and the ports must go into the bundle's variables.
//! A hook then hands the membership to the container's first process. A runtime that fails in between ends it.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::member_address;
use yarn_sysfs_client::wire::members::{Join, Readiness, UnreadyCause};
use yarn_sysfs_client::{AppId, Client};
use yarn_sysfs_tools::{add_port, member_variables};

use super::choices::Compose;
use super::docker_record::DockerRecord;
use super::engine::Engine;
use super::image;
use super::index::Notes;
use super::request::{Identity, Origin};
use super::spec::{Spec, is_on};

/// What the wrapper tells the hooks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Membership {
    pub app: AppId,
    pub join: Join,
    pub instance: String,
    pub health: Option<HealthSource>,
    /// Whether `join.ip` follows the container's networks. It is known once the container has a process.
    #[serde(default)]
    pub follows_address: bool,
    pub network: Option<Network>,
    /// The signal by which the engine stops it, if that is not TERM.
    pub stop_signal: Option<String>,
    pub bundle: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HealthSource {
    pub engine_socket: PathBuf,
    pub docker_id: String,
}

/// The Docker network whose address a member gives.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Network {
    /// Compose puts its project in front of a network's name, so there may be two to try.
    pub names: Vec<String>,
    record_dir: PathBuf,
}

/// What the engine knows of a container beside its bundle.
pub(super) struct EngineFacts<'a> {
    pub id: &'a str,
    pub engine: Engine<'a>,
    pub record: Option<&'a DockerRecord>,
    pub compose: Option<&'a Compose>,
}

impl Membership {
    /// `None` for a container with no component.
    pub fn begin(
        spec: &mut Spec,
        identity: &Identity,
        facts: &EngineFacts<'_>,
        dirs: &Dirs,
    ) -> Result<Option<Self>> {
        let EngineFacts {
            id,
            engine,
            record,
            compose,
        } = *facts;
        // Whoever names the application may well publish its members too.
        let service = compose
            .and_then(|it| it.service.as_deref())
            .filter(|_| identity.origin == Origin::Compose);
        let Some(component) = spec.setting("component").or(service) else {
            return Ok(None);
        };
        let (app, bundle) = (identity.app.clone(), spec.bundle());
        let mut join = first_join(spec, component, &identity.id)?;
        let network = spec
            .setting("network")
            .map(|name| Network::new(name, facts))
            .transpose()?;
        let notes_dir = record
            .map(|it| &it.dir)
            .or(image::is_podmans(&bundle, id).then_some(&bundle));
        let joined = match notes_dir.and_then(|dir| Notes::beside(dir, id)) {
            Some(notes) => notes.join(&app, &join, compose, dirs),
            None => dirs.client().join(&app, &join).map_err(Into::into),
        };
        let member = joined.with_context(|| format!("cannot join {app}"))?;
        for (name, value) in member_variables(&member) {
            spec.set_variable(&name, &value)?;
        }

        let health = record
            .is_some_and(DockerRecord::has_health_check)
            .then(|| HealthSource {
                engine_socket: engine.0.into(),
                docker_id: id.into(),
            });
        join.index = member.index;
        join.unready = health.is_some() || spec.setting("unready").is_some_and(is_on);
        let stop_signal = match record {
            Some(record) => record.config.stop_signal.as_deref(),
            None => spec.annotation("org.opencontainers.image.stopSignal"),
        };
        Ok(Some(Self {
            app,
            follows_address: false,
            join,
            instance: member.instance.unwrap_or_default(),
            health,
            network,
            stop_signal: stop_signal.filter(|it| !it.is_empty()).map(Into::into),
            bundle: Some(bundle),
        }))
    }

    /// Gives the membership to process `pid`, whose program has not begun. It is unready while it has no address.
    pub fn hand_over(&mut self, pid: u32, client: &Client) -> Result<()> {
        self.join.pid = Some(pid);
        // On the host's network, the daemon knows best.
        let is_on_host = self.network.is_none() && member_address::is_in_own_network(pid)?;
        self.follows_address = self.join.ip.is_none() && !is_on_host;
        self.join.no_ip = false;
        if self.follows_address {
            self.set_address(self.find_address(pid)?);
        }
        let unready = self.join.unready || self.join.no_ip;
        client.join(
            &self.app,
            &Join {
                unready,
                ..self.join.clone()
            },
        )?;
        if self.join.no_ip {
            self.report(client, UnreadyCause::NoAddress, true)?;
            self.report(client, UnreadyCause::Own, self.join.unready)?;
        }
        Ok(())
    }

    pub fn set_address(&mut self, address: Option<IpAddr>) {
        self.join.ip = address.map(|ip| ip.to_string());
        self.join.no_ip = address.is_none();
    }

    pub fn find_address(&self, pid: u32) -> Result<Option<IpAddr>> {
        let Some(network) = &self.network else {
            return Ok(member_address::of_process(pid)?);
        };
        // Until Docker has recorded this start, its addresses are those of the last one.
        let record = DockerRecord::read(&network.record_dir)?.filter(|record| record.pid() == pid);
        Ok(record.and_then(|record| network.names.iter().find_map(|name| record.address_on(name))))
    }

    /// Tells the daemon whether one cause of being unready applies.
    pub fn report(&self, client: &Client, cause: UnreadyCause, applies: bool) -> Result<()> {
        let detail = match cause {
            UnreadyCause::NoAddress => self
                .network
                .as_ref()
                .map(|it| format!("it is not on the network {}", it.names.join(" or "))),
            UnreadyCause::Own => self
                .health
                .as_ref()
                .map(|_| "Docker does not call it healthy".into()),
            _ => None,
        };
        let readiness = Readiness {
            ready: !applies,
            cause,
            detail: detail.filter(|_| applies),
        };
        Ok(client.set_readiness(&self.app, &self.instance, &readiness)?)
    }
}

/// The wrapper's own, which only holds the place.
fn first_join(spec: &Spec, component: &str, container: &str) -> Result<Join> {
    let index = spec.setting("index").map(|text| {
        text.parse()
            .with_context(|| format!("bad YARN_SYSFS_INDEX: {text:?} is not a whole number"))
    });
    let ip = spec.setting("ip").map(String::from);
    let mut join = Join {
        component: component.into(),
        container: Some(container.into()),
        index: index.transpose()?,
        no_ip: ip.is_none(),
        ip,
        keep: spec.setting("keep").is_some_and(is_on),
        pid: Some(std::process::id()),
        unready: true,
        ..Join::default()
    };
    let ports = spec.setting("ports").unwrap_or_default().split(',');
    for port in ports.filter(|port| !port.trim().is_empty()) {
        add_port(&mut join, port).context("bad YARN_SYSFS_PORTS")?;
    }
    Ok(join)
}

impl Network {
    fn new(name: &str, facts: &EngineFacts<'_>) -> Result<Self> {
        let record = facts
            .record
            .context("only Docker can follow YARN_SYSFS_NETWORK; give YARN_SYSFS_IP")?;
        let in_project = facts.compose.map(|compose| format!("{}_{name}", compose.project));
        Ok(Self {
            names: in_project.into_iter().chain([name.into()]).collect(),
            record_dir: record.dir.clone(),
        })
    }
}
