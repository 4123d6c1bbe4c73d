//! A host and a port, as settings write them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

use super::value::quote;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    /// A name, an address without brackets, or empty for every interface.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// The address to bind, IPv4 for choice. It may wait for DNS.
    pub fn resolve(&self) -> io::Result<SocketAddr> {
        if self.host.is_empty() {
            return Ok((Ipv4Addr::UNSPECIFIED, self.port).into());
        }
        let addresses = (self.host.as_str(), self.port).to_socket_addrs()?;
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("the name has no address"))
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
            let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c));
            is_host.then_some(Self { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse()
            .ok_or_else(|| format!("{} is not allowed; use host:port, with a port up to 65535", quote(text)))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
