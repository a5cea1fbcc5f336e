//! Where a named part of an application listens.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io, vec};

use serde::{Deserialize, Serialize};

use crate::ids::ParseError;
use crate::names::{AddressName, AppId};

/// One entry of `addresses.json`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Address {
    pub name: AddressName,
    pub app_id: AppId,
    /// The number of the application attempt that registered it.
    pub attempt_id: u32,
    /// A host name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
    /// Milliseconds since the epoch.
    pub timestamp: u64,
}

impl Address {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            host: self.host.clone(),
            port: self.port,
        }
    }

    /// The higher attempt wins, then the later timestamp.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        (self.attempt_id, self.timestamp) > (other.attempt_id, other.timestamp)
    }
}

/// `HOST:PORT`, with an IPv6 address in brackets. Pass it to `TcpStream::connect`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// Checks that `host` is a host name or an IP address, and that `port` is not 0.
    pub fn new(host: &str, port: u16) -> Result<Self, ParseError> {
        let trimmed = host.trim();
        let bare = trimmed
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .unwrap_or(trimmed);
        let is_name = |text: &str| {
            (1..=253).contains(&text.len())
                && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'))
        };
        let (ip, zone) = bare.split_once('%').unwrap_or((bare, "0"));
        if !(is_name(bare) || (ip.parse::<Ipv6Addr>().is_ok() && is_name(zone))) {
            return Err(ParseError::new(host, "a host name or an IP address"));
        }
        if port == 0 {
            return Err(ParseError::new("0", "a port from 1 to 65535"));
        }
        Ok(Self {
            host: bare.to_owned(),
            port,
        })
    }
}

impl FromStr for Endpoint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bad = || ParseError::new(text, "HOST:PORT, such as node1:8030 or [2001:db8::1]:8030");
        let (host, port) = text.trim().rsplit_once(':').ok_or_else(bad)?;
        if host.contains(':') && !host.starts_with('[') {
            return Err(bad());
        }
        Self::new(
            host,
            port.parse()
                .map_err(|_| ParseError::new(port, "a port from 1 to 65535"))?,
        )
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

impl ToSocketAddrs for Endpoint {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        (self.host.as_str(), self.port).to_socket_addrs()
    }
}
