//! A member's address and ports: chooses those that it leaves open, and refuses those that another member has.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use yarn_sysfs_base::{free_port, lock, member_address};
use yarn_sysfs_client::{AppId, Member};
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::table::{RefusalKind, Row, check_member};
use yarn_sysfs_node::{App, Node, NodeError};

use super::error::MemberError;

/// Every method blocks.
pub(super) struct Endpoints {
    node: Node,
    /// `ip` in the config.
    node_ip: Option<IpAddr>,
    /// The joins that are under way, and so in no table yet.
    joining: Mutex<Vec<Arc<Claim>>>,
}

/// A member on this node.
#[derive(Clone)]
struct Claim {
    app: AppId,
    owner: u32,
    row: Arc<Row>,
}

/// Keeps other joins off a member's ports until it is dropped.
pub(super) struct Reservation {
    endpoints: Arc<Endpoints>,
    claim: Arc<Claim>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.endpoints.joining).retain(|claim| !Arc::ptr_eq(claim, &self.claim));
    }
}

impl Endpoints {
    pub fn new(node: Node, node_ip: Option<IpAddr>) -> Self {
        Self {
            node,
            node_ip,
            joining: Mutex::default(),
        }
    }

    /// `yarn_host` is this node's name in YARN, for a member that goes by that name.
    pub fn default_address(&self, pid: u32, yarn_host: Option<&str>) -> io::Result<Option<IpAddr>> {
        if !member_address::is_in_own_network(pid)? {
            return member_address::of_process(pid);
        }
        if let Some(ip) = self.node_ip.or_else(|| address_of_host(yarn_host?)) {
            return Ok(Some(ip));
        }
        // The peers of a machine with no network are all on that machine.
        Ok(member_address::of_process(pid)?.or(Some(Ipv4Addr::LOCALHOST.into())))
    }

    /// Gives the row's member a port for each of `automatic`, and checks its other ports.
    pub fn reserve(
        self: &Arc<Self>,
        app: &App,
        mut row: Row,
        automatic: &BTreeSet<String>,
    ) -> Result<(Row, Option<Reservation>), MemberError> {
        let Some(mut member) = row
            .member
            .clone()
            .filter(|it| !it.ports.is_empty() || !automatic.is_empty())
        else {
            return Ok((row, None));
        };
        let mut joining = lock(&self.joining);
        let shares_a_port = |other: &Row| ports_of(other).any(|port| ports_of(&row).any(|own| own == port));
        let mut others = self.members_here(|other| !automatic.is_empty() || shares_a_port(other));
        others.extend(joining.iter().map(|claim| Claim::clone(claim)));
        others.retain(|other| other.app != app.id || other.row.key != row.key);

        for other in others.iter().filter(|other| is_rival(other, app, &row)) {
            refuse_shared_port(&member, other, app)?;
        }
        if !automatic.is_empty() {
            add_automatic_ports(&mut member, automatic, predecessor(app, &row), &others)?;
        }
        row.member = Some(member);

        let claim = Arc::new(Claim {
            app: app.id.clone(),
            owner: app.owner.uid,
            row: row.clone().into(),
        });
        joining.push(claim.clone());
        let endpoints = self.clone();
        Ok((row, Some(Reservation { endpoints, claim })))
    }

    fn members_here(&self, matters: impl Fn(&Row) -> bool) -> Vec<Claim> {
        let mut claims = Vec::new();
        for app in self.node.apps() {
            claims.extend(app.table.own_rows().filter(|row| matters(row)).map(|row| Claim {
                app: app.id.clone(),
                owner: app.owner.uid,
                row: row.clone(),
            }));
        }
        claims
    }
}

/// YARN's other nodes reach this one by its name. Debian lists that name as 127.0.1.1, which is of no use to them.
fn address_of_host(host: &str) -> Option<IpAddr> {
    if let Ok(ip) = host.parse() {
        return Some(ip);
    }
    let ips = (host, 0).to_socket_addrs().ok()?.map(|address| address.ip());
    ips.filter(|ip| !member_address::is_local_only(*ip))
        .min_by_key(IpAddr::is_ipv6)
}

fn ports_of(row: &Row) -> impl Iterator<Item = u16> {
    row.member
        .iter()
        .flat_map(|member| member.ports.values().copied())
}

/// Whether `other` may keep `row` from a port.
fn is_rival(other: &Claim, app: &App, row: &Row) -> bool {
    let is_same_container = row.container.is_some() && other.row.container == row.container;
    // Ignore an address that another user only claims to have. Otherwise anybody could block this job's start.
    let is_hearsay = other.owner != app.owner.uid && other.row.chose_address;
    !other.row.is_stopped() && other.row.holder != row.holder && !is_same_container && !is_hearsay
}

fn refuse_shared_port(member: &Member, other: &Claim, app: &App) -> Result<(), MemberError> {
    let ip_of = |member: &Member| member.ip.as_deref()?.parse::<IpAddr>().ok();
    let Some(port) = ports_of(&other.row).find(|port| member.ports.values().any(|own| own == port)) else {
        return Ok(());
    };
    let Some(ip) = ip_of(member).filter(|ip| other.row.member.as_ref().and_then(ip_of) == Some(*ip)) else {
        return Ok(());
    };
    // A server that is restarted at once can get here before the news of its end.
    if has_ended(&other.row)? {
        return Ok(());
    }
    let holder = match (other.row.instance(), other.owner == app.owner.uid) {
        (Some(instance), true) => format!("{instance} of {}", other.app),
        _ => "another member on this node".into(),
    };
    let endpoint = SocketAddr::new(ip, port);
    let why = format!("{holder} already has {endpoint}; give another port, or NAME=auto");
    Err(NodeError::from(RefusalKind::Taken.because(why)).into())
}

fn has_ended(row: &Row) -> Result<bool, MemberError> {
    let Some(holder) = &row.holder else {
        return Ok(true);
    };
    let process = Process {
        pid: holder.pid,
        started: holder.started,
    };
    process
        .has_ended()
        .map_err(|error| MemberError::Inspect(holder.pid, error))
}

/// The row that `row` is about to replace.
fn predecessor<'a>(app: &'a App, row: &Row) -> Option<&'a Row> {
    let member = row.member.as_ref()?;
    let is_its_place = |other: &Row| {
        other.place().is_some_and(|(component, index)| {
            component == member.component && member.index.is_none_or(|wanted| wanted == index)
        })
    };
    let kept = || {
        let stopped = app
            .table
            .own_rows()
            .filter(|other| row.keep && other.is_stopped() && is_its_place(other));
        stopped.min_by_key(|other| other.place())
    };
    app.table.own_row(&row.key).or_else(kept).map(|row| &**row)
}

/// A member keeps its ports where it can, since its peers may have stored them.
fn add_automatic_ports(
    member: &mut Member,
    names: &BTreeSet<String>,
    predecessor: Option<&Row>,
    others: &[Claim],
) -> Result<(), MemberError> {
    for name in names {
        if member.ports.insert(name.clone(), u16::MAX).is_some() {
            return Err(MemberError::Invalid(format!(
                "auto_ports: {name:.80?} is in ports too"
            )));
        }
    }
    check_member(member).map_err(MemberError::Invalid)?;

    let is_in_use = |port| {
        others
            .iter()
            .any(|it| !it.row.is_stopped() && ports_of(&it.row).any(|it| it == port))
    };
    let mut taken: BTreeSet<u16> = others.iter().flat_map(|other| ports_of(&other.row)).collect();
    taken.extend(predecessor.into_iter().flat_map(ports_of));
    for name in names {
        taken.extend(member.ports.values());
        let earlier = predecessor.and_then(|row| row.member.as_ref()?.ports.get(name).copied());
        let is_live = predecessor.is_some_and(|row| !row.is_stopped());
        let port = match earlier.filter(|port| member.ports.values().all(|own| own != port)) {
            Some(port) if is_live => port,
            Some(port) if !is_in_use(port) && free_port::is_free(port).map_err(MemberError::NoPort)? => port,
            _ => free_port::pick(&taken).map_err(MemberError::NoPort)?,
        };
        member.ports.insert(name.clone(), port);
    }
    Ok(())
}
