//! Where the site files say that Hadoop's web servers are.

use std::net::SocketAddr;

use url::{Host, Url};

use super::error::ConfError;
use super::properties::HadoopConf;
use crate::machine;

const NODE_MANAGER: &str = "yarn.nodemanager";
const RESOURCE_MANAGER: &str = "yarn.resourcemanager";
/// The keys that name a ResourceManager's machine. A NodeManager needs only the first.
const RESOURCE_MANAGER_HOSTS: [&str; 5] = [
    "resource-tracker.address",
    "hostname",
    "address",
    "scheduler.address",
    "admin.address",
];

/// A web server's scheme and default port, and the end of the key that holds its address.
#[derive(Clone, Copy)]
struct Web {
    scheme: &'static str,
    port: u16,
    key: &'static str,
}

impl HadoopConf {
    /// The root of this node's NodeManager's web server. Its port is 0 if the NodeManager picks one at random.
    pub fn node_manager_url(&self) -> Result<Url, ConfError> {
        let web = self.yarn_web(8042, 8044);
        let key = |name: &str| format!("{NODE_MANAGER}.{name}");
        let advertised = || {
            let named = || {
                Ok(self
                    .host_in(&key("hostname"), web)?
                    .unwrap_or_else(|| self.this_machine(web)))
            };
            match self.url_in(&key(web.key), web)? {
                Some(url) if is_wildcard(&url) => Ok(with_port_of(named()?, &url)),
                Some(url) => Ok(url),
                None => named(),
            }
        };
        let Some(bound) = self.host_in(&key("bind-host"), web)? else {
            return advertised();
        };
        // Beside a bind-host, Hadoop takes only the port from the address, whatever stands before it.
        let port = self
            .get_trimmed(&key(web.key))
            .and_then(|address| address.rsplit(':').next()?.parse().ok());
        let bound = with_port(bound, port.unwrap_or(web.port));
        // A certificate names the machine, and not its address.
        Ok(advertised()
            .ok()
            .filter(|url| web.scheme == "https" && is_same_server(url, &bound))
            .unwrap_or(bound))
    }

    /// The host that this node's NodeManager registers with, if the files name one.
    pub fn node_manager_host(&self) -> Option<String> {
        let host_in = |name| {
            self.host_in(&format!("{NODE_MANAGER}.{name}"), self.yarn_web(0, 0))
                .ok()?
        };
        ["address", "hostname"]
            .into_iter()
            .find_map(host_in)?
            .host_str()
            .map(String::from)
    }

    /// The root of each ResourceManager's web server: several under high availability.
    pub fn resource_manager_urls(&self) -> Result<Vec<Url>, ConfError> {
        let (urls, mut faults) = self.resource_managers();
        if urls.is_empty() {
            Err(faults.remove(0))
        } else {
            Ok(urls)
        }
    }

    /// What Hadoop lets pass in the files, though the operator may not have meant it.
    pub fn warnings(&self) -> Vec<String> {
        const POLICY: &str = "yarn.http.policy";
        let is_known = |policy: &String| {
            ["HTTP_ONLY", "HTTPS_ONLY", "HTTP_AND_HTTPS"]
                .iter()
                .any(|known| policy.eq_ignore_ascii_case(known))
        };
        let (_, mut faults) = self.resource_managers();
        if self.get(POLICY).is_some_and(|policy| !is_known(&policy)) {
            faults.push(self.bad_value(POLICY, "YARN does not know it, and serves plain HTTP"));
        }
        let mut warnings = self.load_warnings.clone();
        warnings.extend(faults.iter().map(ToString::to_string));
        warnings.dedup();
        warnings
    }

    /// Those that can be found, and the faults on the way. A NodeManager starts in spite of such faults:
    /// it never reads a web address, and it needs only one ResourceManager.
    pub(super) fn resource_managers(&self) -> (Vec<Url>, Vec<ConfError>) {
        const IDS: &str = "yarn.resourcemanager.ha.rm-ids";
        let mut faults = Vec::new();
        let suffixes = match self.is_true("yarn.resourcemanager.ha.enabled") {
            true => self.get_list(IDS).iter().map(|id| format!(".{id}")).collect(),
            false => vec![String::new()],
        };
        if suffixes.is_empty() {
            faults.push(self.bad_value(IDS, "high availability needs the ResourceManagers' ids"));
        }
        let urls = suffixes
            .iter()
            .filter_map(|suffix| self.resource_manager(suffix, &mut faults))
            .collect();
        (urls, faults)
    }

    fn resource_manager(&self, suffix: &str, faults: &mut Vec<ConfError>) -> Option<Url> {
        let web = self.yarn_web(8088, 8090);
        let key = |name: &str| format!("{RESOURCE_MANAGER}.{name}{suffix}");
        let earlier_faults = faults.len();
        let mut noted =
            |found: Result<Option<Url>, ConfError>| found.map_err(|fault| faults.push(fault)).ok()?;
        let written = noted(self.url_in(&key(web.key), web));
        let named = match &written {
            Some(url) if !is_wildcard(url) => return written,
            Some(_) => None,
            // Hadoop's default for the web address.
            None => noted(self.host_in(&key("hostname"), web)),
        };
        let named = named.or_else(|| {
            RESOURCE_MANAGER_HOSTS
                .iter()
                .find_map(|name| noted(self.host_in(&key(name), web)))
        });
        let is_set = |name: &&str| self.origin(&key(name)).is_some();
        let url = match named {
            Some(url) => url,
            None if faults.len() > earlier_faults
                && self.host_in(&key(RESOURCE_MANAGER_HOSTS[0]), web).is_err() =>
            {
                return None;
            }
            None if suffix.is_empty() || written.is_some() || RESOURCE_MANAGER_HOSTS.iter().any(is_set) => {
                self.this_machine(web)
            }
            None => {
                faults.push(self.bad_value(&key("hostname"), format!("set it or {}", key(web.key))));
                return None;
            }
        };
        Some(match &written {
            Some(written) => with_port_of(url, written),
            None => url,
        })
    }

    /// The root of each web server behind a `webhdfs://` or `swebhdfs://` URI's authority.
    pub(crate) fn web_hdfs_urls(&self, authority: &str, https: bool) -> Result<Vec<Url>, ConfError> {
        let web = match https {
            true => Web {
                scheme: "https",
                port: 9871,
                key: "https-address",
            },
            false => Web {
                scheme: "http",
                port: 9870,
                key: "http-address",
            },
        };
        let ids = self.get_list(&format!("dfs.ha.namenodes.{authority}"));
        if !ids.is_empty() {
            return ids
                .iter()
                .map(|id| self.name_node(&format!("{authority}.{id}"), web))
                .collect();
        }
        if self
            .get_list("dfs.nameservices")
            .iter()
            .any(|service| service == authority)
        {
            return Ok(vec![self.name_node(authority, web)?]);
        }
        Ok(vec![
            root_url(authority, web).map_err(|why| self.bad_value(authority, why))?,
        ])
    }

    fn name_node(&self, suffix: &str, web: Web) -> Result<Url, ConfError> {
        let key = format!("dfs.namenode.{}.{suffix}", web.key);
        let by_rpc = || self.host_in(&format!("dfs.namenode.rpc-address.{suffix}"), web);
        match self.url_in(&key, web)? {
            Some(url) if is_wildcard(&url) => Ok(with_port_of(
                by_rpc()?.unwrap_or_else(|| self.this_machine(web)),
                &url,
            )),
            Some(url) => Ok(url),
            None => by_rpc()?.ok_or_else(|| self.bad_value(&key, "it is not set")),
        }
    }

    /// YARN serves plain HTTP under any other policy, a misspelt one or one with spaces around it included.
    pub(crate) fn uses_https(&self) -> bool {
        self.get("yarn.http.policy")
            .is_some_and(|policy| policy.eq_ignore_ascii_case("HTTPS_ONLY"))
    }

    fn yarn_web(&self, http_port: u16, https_port: u16) -> Web {
        match self.uses_https() {
            true => Web {
                scheme: "https",
                port: https_port,
                key: "webapp.https.address",
            },
            false => Web {
                scheme: "http",
                port: http_port,
                key: "webapp.address",
            },
        }
    }

    /// The address that the files give for `key`.
    fn url_in(&self, key: &str, web: Web) -> Result<Option<Url>, ConfError> {
        let address = self.origin(key).and_then(|_| self.get_trimmed(key));
        address
            .map(|address| root_url(&address, web).map_err(|why| self.bad_value(key, why)))
            .transpose()
    }

    /// The default port on the host that `key` names, unless that is the wildcard.
    fn host_in(&self, key: &str, web: Web) -> Result<Option<Url>, ConfError> {
        Ok(self
            .url_in(key, web)?
            .filter(|url| !is_wildcard(url))
            .map(|url| with_port(url, web.port)))
    }

    /// Where a server that listens everywhere is reached. Its certificate and its principal name the machine.
    fn this_machine(&self, web: Web) -> Url {
        let needs_name = web.scheme == "https" || self.web_uses_kerberos();
        let named = needs_name
            .then(machine::full_name)
            .and_then(|name| root_url(&name, web).ok());
        named.unwrap_or_else(|| root_url("127.0.0.1", web).expect("it is an address"))
    }
}

fn root_url(authority: &str, Web { scheme, port, .. }: Web) -> Result<Url, String> {
    if authority.contains("${") {
        return Err("it names a variable that is not defined".into());
    }
    let authority = authority
        .split_once("://")
        .map_or(authority, |(_, rest)| rest)
        .trim_end_matches('/');
    let text = if authority.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("{scheme}://[{authority}]:{port}/")
    } else if authority.ends_with(']') || !authority.contains(':') {
        format!("{scheme}://{authority}:{port}/")
    } else {
        format!("{scheme}://{authority}/")
    };
    match Url::parse(&text) {
        Ok(url) if url.path() == "/" && !authority.contains(['@', '?', '#']) => Ok(url),
        Ok(_) => Err("write HOST:PORT".into()),
        Err(why) => Err(format!("{why}; write HOST:PORT")),
    }
}

fn is_wildcard(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.is_unspecified(),
        _ => false,
    }
}

fn with_port(mut url: Url, port: u16) -> Url {
    url.set_port(Some(port)).expect("an HTTP URL has a host");
    url
}

fn with_port_of(url: Url, other: &Url) -> Url {
    with_port(
        url,
        other.port_or_known_default().expect("HTTP has a default port"),
    )
}

fn is_same_server(one: &Url, other: &Url) -> bool {
    // A name that does not resolve leads to no server.
    let addresses = |url: &Url| -> Vec<SocketAddr> { url.socket_addrs(|| None).unwrap_or_default() };
    let others = addresses(other);
    addresses(one).iter().any(|address| others.contains(address))
}
