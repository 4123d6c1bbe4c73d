//! The host of an ACL: `*`, an address, or a network such as `10.0.0.0/8`.

use std::net::IpAddr;

use crate::metadata::WILDCARD;

/// Only a malformed network is invalid. Kafka accepts any other text, and so does Millrace, but a host name matches
/// no client, because names are never resolved.
pub fn is_valid_host(host: &str) -> bool {
    !host.contains('/') || network(host).is_some()
}

pub(super) fn includes(host: &str, address: IpAddr) -> bool {
    if host == WILDCARD {
        return true;
    }
    match network(host) {
        Some((base, fixed)) => {
            base.is_ipv4() == address.is_ipv4() && (bits(base) ^ bits(address)).leading_zeros() >= fixed
        }
        None => host.parse().is_ok_and(|host: IpAddr| host.to_canonical() == address),
    }
}

/// An address, and how many of its leading bits count.
fn network(host: &str) -> Option<(IpAddr, u32)> {
    let (base, fixed) = host.split_once('/')?;
    let (base, fixed): (IpAddr, u32) = (base.parse().ok()?, fixed.parse().ok()?);
    // Clients are never seen at an IPv4 address in IPv6's form, so such a network would silently be empty.
    (fixed <= if base.is_ipv4() { 32 } else { 128 } && base == base.to_canonical()).then_some((base, fixed))
}

/// From the highest bit down.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}
