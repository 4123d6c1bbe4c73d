use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::Operation::*;
use super::*;
use crate::config::AuthorizerConfig;
use crate::metadata::Permission::{self, Allow, Deny};
use crate::metadata::{Acl, AclEntry, Image, PatternType, Record, records};

/// A name that ends in `+` is a prefix.
fn acl(permission: Permission, operation: Operation, name: &str) -> Acl {
    let (name, pattern_type) =
        name.strip_suffix('+').map_or((name, PatternType::Literal), |prefix| (prefix, PatternType::Prefixed));
    let entry = AclEntry { principal: "User:a".into(), host: "*".into(), operation, permission };
    Acl { resource_type: ResourceType::Topic, pattern_type, resource_name: name.into(), entry }
}

fn held_by(principal: &str, mut acl: Acl) -> Acl {
    acl.entry.principal = principal.into();
    acl
}

fn image(acls: &[Acl]) -> Image {
    let mut image = Image::default();
    acls.iter().for_each(|acl| image.replay(&Record::Acl(acl.clone())).unwrap());
    image
}

fn user(name: &str) -> Requester {
    Requester { principal: Principal::parse(&format!("User:{name}")).unwrap(), host: [10, 0, 0, 1].into() }
}

fn allows(config: &AuthorizerConfig, acls: &[Acl], operation: Operation, topic: &str) -> bool {
    Authorizer { config, acls: Some(image(acls).acls()) }.allows(
        &user("a"),
        operation,
        Resource::Topic(topic),
    )
}

#[test]
fn a_denial_outweighs_any_grant_and_implies_nothing() {
    for (acls, operation, expected) in [
        (vec![], Read, false),
        (vec![acl(Allow, Read, "abc")], Read, true),
        (vec![acl(Allow, Read, "ab")], Read, false),
        (vec![acl(Allow, Read, "ab+")], Read, true),
        (vec![acl(Allow, Read, "*")], Read, true),
        (vec![acl(Allow, Read, "*+")], Read, false),
        (vec![acl(Allow, Read, "abc")], Write, false),
        (vec![acl(Allow, Read, "abc")], Describe, true),
        (vec![acl(Allow, Create, "abc")], Describe, false),
        (vec![acl(Allow, AlterConfigs, "abc")], DescribeConfigs, true),
        (vec![acl(Allow, Read, "abc"), acl(Deny, All, "a+")], Read, false),
        (vec![acl(Allow, All, "abc"), acl(Deny, Read, "abc")], Read, false),
        (vec![acl(Allow, All, "abc"), acl(Deny, Read, "abc")], Describe, true),
        (vec![held_by("User:b", acl(Allow, All, "abc"))], Read, false),
        (vec![held_by("User:*", acl(Allow, All, "abc"))], Read, true),
        (vec![acl(Allow, Read, "abc"), held_by("User:*", acl(Deny, Read, "*"))], Read, false),
    ] {
        assert_eq!(
            allows(&AuthorizerConfig::default(), &acls, operation, "abc"),
            expected,
            "{operation:?} {acls:?}"
        );
    }
}

#[test]
fn anybodys_acl_closes_a_resource_that_was_open_to_everyone() {
    let config = AuthorizerConfig { allows_without_acls: true, ..Default::default() };
    let acls = [held_by("User:b", acl(Deny, Write, "a+"))];
    assert_eq!(["abc", "b"].map(|topic| allows(&config, &acls, Read, topic)), [false, true]);
}

#[test]
fn only_super_users_outweigh_a_denial_or_a_stale_image() {
    let config = AuthorizerConfig { super_users: ["User:a".into()].into(), allows_without_acls: true };
    assert!(allows(&config, &[acl(Deny, All, "*")], Read, "t"));
    let stale = Authorizer { config: &config, acls: None };
    assert_eq!(["a", "b"].map(|name| stale.allows(&user(name), Read, Resource::Topic("t"))), [true, false]);
}

#[test]
fn a_grant_counts_as_some_write_unless_all_of_it_is_denied() {
    for (granted, denied, expected) in [
        ("a", "b", true),
        ("a", "a", false),
        ("ab", "a+", false),
        ("a+", "a", true),
        ("a+", "ab+", true),
        ("ab+", "a+", false),
        ("*", "a+", true),
        ("a+", "*", false),
    ] {
        let image = image(&[acl(Allow, Write, granted), acl(Deny, All, denied), acl(Allow, Read, "z")]);
        let rules = Authorizer { config: &AuthorizerConfig::default(), acls: Some(image.acls()) };
        assert_eq!(rules.allows_some_write(&user("a")), expected, "{granted} but not {denied}");
    }
}

#[test]
fn a_host_is_an_address_or_a_network() {
    for (host, address, expected) in [
        ("10.0.0.1", "10.0.0.1", true),
        ("10.0.0.1", "10.0.0.10", false),
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("10.0.0.0/9", "10.127.0.1", true),
        ("10.0.0.0/9", "10.128.0.1", false),
        ("10.0.0.1/32", "10.0.0.1", true),
        ("0.0.0.0/0", "::1", false),
        ("fd00::/8", "fd12::1", true),
        ("localhost", "127.0.0.1", false),
    ] {
        assert_eq!(hosts::includes(host, address.parse().unwrap()), expected, "{address} in {host}");
    }
    assert!(!["10.0.0.0/33", "10.0.0.0/", "a/8", "::ffff:10.0.0.0/104"].into_iter().any(is_valid_host));
}

#[test]
fn the_write_cache_is_cleared_under_other_acls_or_another_principal() {
    let mut memo = WriteCache::default();
    let topic = Resource::Topic("t");
    let a = user("a").principal;
    let b = user("b").principal;
    for (generation, principal, resource) in
        [(2, &a, topic), (1, &b, topic), (1, &a, Resource::TransactionalId("t"))]
    {
        assert!(memo.may_write(1, &a, topic, || true));
        assert!(memo.may_write(1, &a, topic, || unreachable!()));
        assert!(!memo.may_write(generation, principal, resource, || false));
    }
}

#[test]
fn repeats_and_floods_are_counted_and_not_logged() {
    let mut log = DenialLog::default();
    let now = Instant::now();
    assert_eq!([0, 0, 0, 1].map(|denial| log.admit(denial, now)), [Some(0), None, None, Some(2)]);
    assert_eq!((2..1000).filter_map(|denial| log.admit(denial, now)).count(), 48);
    assert_eq!(log.admit(0, now + Duration::from_secs(60)), Some(950));
}

proptest! {
    #[test]
    fn the_index_finds_what_a_scan_would(
        names in prop::collection::vec("[abéè*]{1,4}\\+?", 0..200),
        removed in 0..100usize,
        topic in "[abéè*]{0,6}",
    ) {
        let acls: Vec<_> = names.iter().map(|name| acl(Allow, Read, name)).collect();
        let mut image = image(&acls);
        acls.iter().take(removed).for_each(|acl| image.replay(&Record::RemoveAcl(acl.clone())).unwrap());

        let key = |pattern: crate::metadata::AclPattern<'_>| (pattern.pattern_type, pattern.name.clone());
        let mut found: Vec<_> = image.acls().covering(ResourceType::Topic, &topic).map(key).collect();
        found.sort();
        let scanned: Vec<_> = image.acls().patterns().filter(|it| it.covers(&topic)).map(key).collect();
        prop_assert_eq!(found, scanned);

        let mut restored = Image::default();
        restored.replay_encoded(records::encode(image.snapshot())).unwrap();
        prop_assert_eq!(restored, image);
    }
}
