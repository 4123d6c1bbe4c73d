//! Fuzzes the host of an ACL.

use std::net::IpAddr;

use super::hosts::{includes, is_valid_host};
use crate::fuzz::{Parser, texts};

pub const HOST: Parser = Parser { check, seeds: || texts(["10.1.0.0/16", "fe80::1/128", "::ffff:10.0.0.1"]) };

/// A host includes the address that it is written with, and none of the other family.
fn check(input: &[u8]) -> bool {
    let host = String::from_utf8_lossy(input);
    let written = host.split('/').next().and_then(|base| base.parse().ok()).filter(|_| is_valid_host(&host));
    let Some(address) = written.as_ref().map(IpAddr::to_canonical) else {
        assert_eq!(includes(&host, [10, 1, 0, 0].into()), host == "*");
        return false;
    };
    let other = if address.is_ipv4() { IpAddr::from([0u16; 8]) } else { IpAddr::from([0u8; 4]) };
    assert!(includes(&host, address) && !includes(&host, other));
    true
}
