//! CreateAcls, DescribeAcls and DeleteAcls.

use create_acls_request::AclCreation;
use delete_acls_request::DeleteAclsFilter;

use crate::support::acl::*;
use crate::support::*;

/// Each ACL's resource name and pattern type.
fn described(client: &mut Client, filter: DeleteAclsFilter) -> Vec<(String, i8)> {
    let response = client.call(&describe_acls_request(filter));
    assert_eq!(outcome(response.error_code), Ok(()));
    let resources = response.resources.iter();
    sorted(resources.flat_map(|it| it.acls.iter().map(|_| (it.resource_name.to_string(), it.pattern_type))))
}

#[test]
fn every_version_makes_lists_and_deletes_an_acl() {
    let mut broker = Guarded::start();
    for version in broker.implementation.versions::<CreateAclsRequest>() {
        let admin = &mut broker.admin;
        admin
            .pin::<CreateAclsRequest>(version)
            .pin::<DescribeAclsRequest>(version)
            .pin::<DeleteAclsRequest>(version);
        let (name, host) = (unique("group"), User::new().host);
        let acl = allowing(&host, Right::Read, On::Group(&name)).with_permission_type(DENY);
        admin.add_acl(acl.clone());
        admin.add_acl(acl.clone());

        let resource = only(admin.call(&describe_acls_request(filter_for(&acl))).resources);
        assert_eq!(
            (resource.resource_type, resource.resource_name.as_str(), resource.pattern_type),
            (3, &*name, LITERAL)
        );
        let found = only(resource.acls);
        let expected = (ANONYMOUS, &*host, Right::Read as i8, DENY);
        assert_eq!(
            (found.principal.as_str(), found.host.as_str(), found.operation, found.permission_type),
            expected
        );

        let request = new!(DeleteAclsRequest { filters: vec![filter_for(&acl)] });
        let gone = only(only(admin.call(&request).filter_results).matching_acls);
        assert_eq!(
            (gone.principal.as_str(), gone.host.as_str(), gone.operation, gone.permission_type),
            expected
        );
        assert_eq!(only(admin.call(&request).filter_results).matching_acls, []);
    }
}

#[test]
fn a_filter_selects_by_pattern_or_by_what_a_name_falls_under() {
    let (mut broker, user) = (Guarded::start(), User::new());
    let all = [("*", LITERAL), ("a", PREFIXED), ("ab", LITERAL), ("ab", PREFIXED), ("abc", PREFIXED)];
    for (name, pattern) in all {
        broker.admin.add_acl(user.right(Right::Read, On::Topic(name)).with_resource_pattern_type(pattern));
    }
    let of_ab = filter_for(&user.right(Right::Read, On::Topic("ab")));
    let all = all.map(|(name, pattern)| (name.to_owned(), pattern));
    for (filter, expected) in [
        (of_ab.clone(), &all[2..3]),
        (of_ab.clone().with_pattern_type_filter(ANY), &all[2..4]),
        (of_ab.clone().with_pattern_type_filter(MATCH), &all[..4]),
        (of_ab.clone().with_pattern_type_filter(MATCH).with_resource_type_filter(ANY), &all[..4]),
        (of_ab.clone().with_pattern_type_filter(ANY).with_resource_name_filter(None), &all[..]),
        (of_ab.clone().with_operation(ANY).with_permission_type(ANY).with_principal_filter(None), &all[2..3]),
        (of_ab.clone().with_operation(Right::All as i8), &[]),
        (of_ab.clone().with_principal_filter(Some(text("User:*"))), &[]),
    ] {
        assert_eq!(described(&mut broker.admin, filter.clone()), expected, "{filter:?}");
    }

    let filters = vec![of_ab.clone().with_pattern_type_filter(MATCH), of_ab.clone()];
    let results = broker.admin.call(&new!(DeleteAclsRequest { filters })).filter_results;
    assert_eq!(results.iter().map(|it| it.matching_acls.len()).collect::<Vec<_>>(), [4, 1]);
    let rest = of_ab.with_pattern_type_filter(ANY).with_resource_name_filter(None);
    eventually_eq(|| described(&mut broker.admin, rest.clone()), &all[4..]);
}

#[test]
fn a_malformed_acl_is_refused_and_its_neighbours_are_made() {
    let mut broker = Guarded::start();
    let good = || User::new().right(Right::Read, On::Topic("t"));
    let bad: [AclCreation; 8] = [
        good().with_resource_type(ANY),
        good().with_resource_pattern_type(MATCH),
        good().with_operation(ANY),
        good().with_permission_type(ANY),
        good().with_resource_name(text("")),
        good().with_resource_type(4),
        good().with_principal(text("alice")),
        good().with_host(text("10.0.0.0/33")),
    ];
    for bad in bad {
        // Kafka's own classes throw at some of these before its controller sees them.
        if broker.implementation == Implementation::Kafka
            && [bad.resource_type, bad.operation, bad.permission_type, bad.resource_pattern_type - 1]
                .contains(&ANY)
        {
            continue;
        }
        assert_eq!(
            broker.admin.create_acls(vec![bad.clone(), good()]),
            [Err(InvalidRequest), Ok(())],
            "{bad:?}"
        );
    }
}

#[test]
fn without_an_authorizer_there_are_no_acls() {
    let broker = Broker::start();
    let (mut client, acl) = (broker.client(), allowing("*", Right::Read, On::Topic("t")));
    assert_eq!(
        outcome(client.call(&describe_acls_request(filter_for(&acl))).error_code),
        Err(SecurityDisabled)
    );
    let deleted = client.call(&new!(DeleteAclsRequest { filters: vec![filter_for(&acl)] }));
    assert_eq!(outcome(only(deleted.filter_results).error_code), Err(SecurityDisabled));
    assert_eq!(client.create_acls(vec![acl]), [Err(SecurityDisabled)]);
}
