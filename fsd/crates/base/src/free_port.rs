//! Picks a port for a member that asks for any.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

/// Below the ports that Linux gives outgoing connections, so none of those takes it before the member listens.
const RANGE: Range<u16> = 20_000..32_768;

/// A port that is not in `taken`, and that no TCP or UDP socket on this machine has.
pub fn pick(taken: &BTreeSet<u16>) -> io::Result<u16> {
    pick_from(RANGE, taken)
}

fn pick_from(range: Range<u16>, taken: &BTreeSet<u16>) -> io::Result<u16> {
    // A port that was given up a moment ago may still get calls that are meant for its last holder.
    let start = fastrand::u16(range.clone());
    for port in (start..range.end).chain(range.start..start) {
        if !taken.contains(&port) && is_free(port)? {
            return Ok(port);
        }
    }
    let message = format!("no port from {} to {} is free", range.start, range.end - 1);
    Err(io::Error::new(io::ErrorKind::AddrInUse, message))
}

pub fn is_free(port: u16) -> io::Result<bool> {
    for (family, any) in [
        (AddressFamily::INET, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        (AddressFamily::INET6, Ipv6Addr::UNSPECIFIED.into()),
    ] {
        for kind in [SocketType::STREAM, SocketType::DGRAM] {
            let bound = socket_with(family, kind, SocketFlags::CLOEXEC, None).and_then(|socket| {
                // As servers do, so that the closed connections of the port's last holder do not count.
                sockopt::set_socket_reuseaddr(&socket, kind == SocketType::STREAM)?;
                bind(socket, &SocketAddr::new(any, port))
            });
            match bound {
                Ok(()) | Err(Errno::AFNOSUPPORT) => {}
                Err(Errno::ADDRINUSE) => return Ok(false),
                Err(errno) => return Err(errno.into()),
            }
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_is_bound_or_promised_is_passed_over() {
        let none = BTreeSet::new();
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        for port in [tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port()] {
            assert!(pick_from(port..port + 1, &none).is_err());
        }
        let port = pick(&none).unwrap();
        let others = RANGE.filter(|other| *other != port).collect();
        assert_eq!(pick(&others).unwrap(), port);
        assert!(pick(&RANGE.collect()).is_err());
    }
}
