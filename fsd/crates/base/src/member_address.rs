//! The address at which a process's peers can reach it.
//!
//! It is the source address of the default route, or else any other that is of use. That rules out loopback and
//! link-local addresses, a bridge of local containers, and a link that is down. IPv4 comes first.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::net::if_::InterfaceFlags;

/// Addresses that are set aside for documentation, so only a default route leads there.
const FAR_AWAY: [(&str, &str); 2] = [
    ("0.0.0.0:0", "203.0.113.77:9"),
    ("[::]:0", "[2001:db8:ffff::77]:9"),
];
const LOCAL_BRIDGES: [&str; 6] = ["docker", "podman", "cni", "virbr", "lxcbr", "lxdbr"];

struct Candidate {
    ip: IpAddr,
    is_routed: bool,
}

/// It blocks, and needs no privilege. `None` if the network of `pid` has no such address.
pub fn of_process(pid: u32) -> io::Result<Option<IpAddr>> {
    let candidates = if is_in_own_network(pid)? {
        in_own_network()?
    } else {
        in_network_of(pid)?
    };
    Ok(best(candidates))
}

/// Whether `pid` has the network namespace of this process.
pub fn is_in_own_network(pid: u32) -> io::Result<bool> {
    // Each namespace has its own files here, and unlike `ns/net` they are open to all.
    let theirs = fs::metadata(format!("/proc/{pid}/net/dev"))?;
    Ok(theirs.ino() == fs::metadata("/proc/self/net/dev")?.ino())
}

fn best(candidates: Vec<Candidate>) -> Option<IpAddr> {
    let reachable = candidates.into_iter().filter(|it| !is_local_only(it.ip));
    let best = reachable.min_by_key(|it| (!it.is_routed, it.ip.is_ipv6()));
    best.map(|it| it.ip)
}

/// Whether it is a loopback or a link-local address.
pub fn is_local_only(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local(),
    }
}

fn is_local_bridge(interface: &str) -> bool {
    let is_network_id = |id: &str| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    LOCAL_BRIDGES.iter().any(|prefix| interface.starts_with(prefix))
        || interface.strip_prefix("br-").is_some_and(is_network_id)
}

fn in_own_network() -> io::Result<Vec<Candidate>> {
    // Connecting a UDP socket sends nothing. It only has the kernel choose a route, and fails if there is none.
    let source = |(local, remote): (&str, &str)| {
        let socket = UdpSocket::bind(local).ok()?;
        socket.connect(remote).ok()?;
        Some(socket.local_addr().ok()?.ip())
    };
    let routed = FAR_AWAY.map(source);
    let mut candidates = Vec::new();
    for interface in nix::ifaddrs::getifaddrs()? {
        let is_up = interface
            .flags
            .contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING);
        let Some(address) = interface.address else {
            continue;
        };
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        let v6 = address.as_sockaddr_in6().map(|it| IpAddr::from(it.ip()));
        if let Some(ip) = v4.or(v6)
            && is_up
            && !is_local_bridge(&interface.interface_name)
        {
            let is_routed = routed.contains(&Some(ip));
            candidates.push(Candidate { ip, is_routed });
        }
    }
    Ok(candidates)
}

/// Only root may enter another namespace, but anybody may read its tables.
fn in_network_of(pid: u32) -> io::Result<Vec<Candidate>> {
    let table = |name: &str| fs::read_to_string(format!("/proc/{pid}/net/{name}"));
    let mut candidates = ipv4_candidates(&table("fib_trie")?, &table("route")?);
    match table("if_inet6") {
        // The kernel has no IPv6.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        addresses => candidates.extend(ipv6_candidates(&addresses?, &table("ipv6_route")?)),
    }
    Ok(candidates)
}

struct Route<'a> {
    interface: &'a str,
    destination: u32,
    mask: u32,
}

fn ipv4_candidates(trie: &str, routes: &str) -> Vec<Candidate> {
    let number = |hex: &str| u32::from_str_radix(hex, 16).ok().map(u32::from_be);
    let routes = Vec::from_iter(routes.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        Some(Route {
            interface: words.first()?,
            destination: number(words.get(1)?)?,
            mask: number(words.get(7)?)?,
        })
    }));
    // They are listed by metric, and a link that is down has none.
    let default = routes
        .iter()
        .find(|route| route.mask == 0)
        .map(|route| route.interface);

    let mut candidates = Vec::new();
    let mut leaf: Option<Ipv4Addr> = None;
    for line in trie.lines().map(str::trim) {
        if let Some(address) = line.strip_prefix("|-- ") {
            leaf = address.parse().ok();
        } else if let Some(ip) = leaf.filter(|_| line == "/32 host LOCAL") {
            let subnets = routes
                .iter()
                .filter(|it| it.mask != 0 && ip.to_bits() & it.mask == it.destination);
            let subnet = subnets
                .max_by_key(|route| route.mask)
                .map(|route| route.interface);
            // An address with no subnet is of use only with a default route.
            if subnet
                .or(default)
                .is_some_and(|interface| !is_local_bridge(interface))
            {
                candidates.push(Candidate {
                    ip: ip.into(),
                    is_routed: subnet == default,
                });
            }
        }
    }
    candidates
}

fn ipv6_candidates(addresses: &str, routes: &str) -> Vec<Candidate> {
    let has_default = |interface: &str| {
        let mut routes = routes.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        routes.any(|words| words.get(1) == Some(&"00") && words.last() == Some(&interface))
    };
    let candidate = |line: &str| {
        let mut words = line.split_whitespace();
        let ip = Ipv6Addr::from_bits(u128::from_str_radix(words.next()?, 16).ok()?);
        let interface = words.last().filter(|interface| !is_local_bridge(interface))?;
        Some(Candidate {
            ip: ip.into(),
            is_routed: has_default(interface),
        })
    };
    addresses.lines().filter_map(candidate).collect()
}
