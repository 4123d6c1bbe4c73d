//! Quotas. A broker may be shared, so each test limits only client ids of its own.
//!
//! A fresh quota allows a burst of ten seconds' worth. Tests bound waits from below only.

use std::time::{Duration, Instant};

use crate::support::*;

const PRODUCED: &str = "producer_byte_rate";
const FETCHED: &str = "consumer_byte_rate";
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

#[test]
fn quotas_are_set_changed_and_removed_one_by_one() {
    let broker = Broker::start();
    for version in broker.versions::<AlterClientQuotasRequest>() {
        let (mut client, user) = (broker.client(), unique("user"));
        client.pin::<AlterClientQuotasRequest>(version).pin::<DescribeClientQuotasRequest>(version);
        let entity: Entity = &[("user", Some(&user))];
        let values = |client: &mut Client| {
            client.await_quotas();
            client.quotas(&[("user", EXACT, Some(&user))], true).unwrap().pop().map(|(_, values)| values)
        };

        client.alter_quotas(entity, &[(PRODUCED, Some(1000.0)), ("request_percentage", Some(2.5))]).unwrap();
        assert_eq!(values(&mut client).unwrap(), "producer_byte_rate=1000,request_percentage=2.5");
        client
            .alter_quotas(entity, &[(PRODUCED, None), (FETCHED, Some(7.0)), ("no_such_quota", None)])
            .unwrap();
        let dry_run = quota_request(entity, &[(FETCHED, None)]).with_validate_only(true);
        assert_eq!(only(client.call(&dry_run).entries).error_code, 0);
        assert_eq!(values(&mut client).unwrap(), "consumer_byte_rate=7,request_percentage=2.5");
        client.alter_quotas(entity, &[(FETCHED, None), ("request_percentage", None)]).unwrap();
        assert_eq!(values(&mut client), None);
    }
}

#[test]
fn a_filter_matches_a_name_the_default_or_any_and_strictly_nothing_more() {
    let broker = Broker::start();
    let (mut client, user) = (broker.client(), unique("user"));
    let own = ("user", Some(user.as_str()));
    for entity in [&[own][..], &[own, ("client-id", None)], &[("client-id", Some("app")), own]] {
        client.alter_quotas(entity, &[(PRODUCED, Some(1.0))]).unwrap();
    }
    client.await_quotas();
    let mut found = |more: &[(&str, i8, Option<&str>)], strict| -> Vec<String> {
        let quotas = client.quotas(&[&[("user", EXACT, own.1)], more].concat(), strict).unwrap();
        quotas.into_iter().map(|(entity, _)| entity.replace(&user, "u")).collect()
    };
    assert_eq!(found(&[], false), ["client-id=*,user=u", "client-id=app,user=u", "user=u"]);
    assert_eq!(found(&[], true), ["user=u"]);
    assert_eq!(found(&[("client-id", ANY, None)], true), ["client-id=*,user=u", "client-id=app,user=u"]);
    assert_eq!(found(&[("client-id", DEFAULT, None)], true), ["client-id=*,user=u"]);
    assert_eq!(found(&[("client-id", EXACT, Some("app"))], false), ["client-id=app,user=u"]);
    assert_eq!(client.quotas(&[], true), Ok(vec![]));
}

#[test]
fn bad_entities_values_and_filters_are_refused() {
    let broker = Broker::start();
    let (mut client, name) = (broker.client(), unique("user"));
    let (user, ip) = (("user", Some(name.as_str())), ("ip", Some("192.0.2.1")));
    let changes: [(Entity, &str, f64); 11] = [
        (&[], PRODUCED, 1.0),
        (&[("group", Some("g"))], PRODUCED, 1.0),
        (&[("user", Some(""))], PRODUCED, 1.0),
        (&[user, ip], PRODUCED, 1.0),
        (&[user], "no_such_quota", 1.0),
        (&[user], "connection_creation_rate", 1.0),
        (&[ip], PRODUCED, 1.0),
        (&[ip], "connection_creation_rate", 3e9),
        (&[user], PRODUCED, 0.0),
        (&[user], PRODUCED, 1.5),
        (&[user], "request_percentage", -1.0),
    ];
    for (entity, key, value) in changes {
        assert_eq!(
            client.alter_quotas(entity, &[(key, Some(value))]),
            Err(InvalidRequest),
            "{entity:?} {key}={value}"
        );
    }
    assert_eq!(
        client.alter_quotas(&[user], &[(PRODUCED, Some(1.0)), (FETCHED, Some(0.0))]),
        Err(InvalidRequest)
    );
    client.await_quotas();
    assert_eq!(client.quotas(&[("user", EXACT, user.1)], false), Ok(vec![]));
    assert_eq!(client.alter_quotas(&[user], &[(PRODUCED, Some(1.0)), (PRODUCED, None)]), Err(InvalidRequest));

    let filters: [&[(&str, i8, Option<&str>)]; 6] = [
        &[("", ANY, None)],
        &[("user", EXACT, None)],
        &[("user", DEFAULT, Some("alice"))],
        &[("user", 3, None)],
        &[("user", ANY, None), ("user", DEFAULT, None)],
        &[("user", ANY, None), ("ip", ANY, None)],
    ];
    for filter in filters {
        assert_eq!(client.quotas(filter, false), Err(InvalidRequest), "{filter:?}");
    }
    assert_eq!(client.quotas(&[("group", ANY, None)], false), Err(UnsupportedVersion));
}

#[test]
fn a_producer_over_its_quota_is_told_how_long_to_wait_and_is_not_heard_meanwhile() {
    let broker = Broker::start();
    let mut admin = broker.client();
    let (topic, id) = (admin.topic(1), admin.limited_id(PRODUCED, 10_000.0));
    let (mut client, start) = (broker.client().with_id(&id), Instant::now());
    let throttle = client.throttle_after_producing(&topic, 110_000);
    assert!((1000..1050).contains(&throttle), "{throttle}");
    assert_eq!(admin.throttle_after_producing(&topic, 110_000), 0);
    client.call(&ApiVersionsRequest::default());
    assert!(start.elapsed() >= Duration::from_millis(1000));
}

#[test]
fn a_producer_that_takes_no_replies_is_slowed_all_the_same() {
    let broker = Broker::start();
    let mut admin = broker.client();
    let (topic, id) = (admin.topic(1), admin.limited_id(PRODUCED, 2000.0));
    let mut client = broker.client().with_id(&id);
    let frames = [22_000, 100].map(|bytes| {
        client.frame(7, &produce_request(&topic, [(0, Batch::sized(bytes).encode())]).with_acks(0)).0
    });
    let start = Instant::now();
    client.write(&frames.concat());
    eventually_eq(|| admin.bounds(&topic, 0), (0, 2));
    assert!(start.elapsed() >= Duration::from_millis(1000));
}

#[test]
fn a_users_quota_for_a_client_id_beats_the_client_ids_own() {
    let broker = Broker::start();
    let mut admin = broker.client();
    let (topic, id) = (admin.topic(1), admin.limited_id(PRODUCED, 1e9));
    admin
        .alter_quotas(&[("user", Some("ANONYMOUS")), ("client-id", Some(&id))], &[(PRODUCED, Some(100.0))])
        .unwrap();
    admin.await_quotas();
    assert!(broker.client().with_id(&id).throttle_after_producing(&topic, 5000) >= 40_000);
}

#[test]
fn a_throttled_consumer_misses_nothing_of_its_session() {
    let broker = Broker::start();
    let mut admin = broker.client();
    let (topic, id) = (admin.topic(1), admin.limited_id(FETCHED, 10_000.0));
    (0..25).for_each(|offset| assert_eq!(admin.produce(&topic, 0, &Batch::sized(5000)), Ok(offset)));
    let from = |offset| Fetch::of(&topic, 0, offset).partition_max_bytes(5000);

    let (mut client, start) = (broker.client().with_id(&id), Instant::now());
    let (mut session, _) = Session::open(&mut client, from(0));
    let (mut offset, mut throttled_ms) = (1, 0);
    while offset < 25 {
        let response = client.call(&session.next(from(offset)).0);
        throttled_ms += response.throttle_time_ms;
        offset += Fetched::from(response).batch_counts().first().map_or(0, |&(_, count)| count as i64);
    }
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert!(throttled_ms > 0 || start.elapsed() >= Duration::from_millis(2500));
}

#[test]
fn request_time_throttles_any_api_for_one_window_at_most() {
    let broker = Broker::start();
    let id = broker.client().limited_id("request_percentage", 1e-6);
    let client = || broker.client().with_id(&id);
    eventually_eq(|| client().call(&metadata_request(&[], false)).throttle_time_ms, 1000);
    assert_eq!(client().call(&ListGroupsRequest::default()).throttle_time_ms, 1000);
    assert_eq!(client().call(&DescribeClusterRequest::default()).throttle_time_ms, 1000);
    assert_eq!(broker.client().call(&metadata_request(&[], false)).throttle_time_ms, 0);
}

/// Each request has a new connection, since the last is muted for minutes.
#[test]
fn mutations_are_refused_while_in_debt_but_old_clients_only_wait() {
    let broker = Broker::start();
    let mut admin = broker.client();
    let id = admin.limited_id("controller_mutation_rate", 0.01);
    let client = || broker.client().with_id(&id);
    let create = |version, name: &str| {
        let request = new!(CreateTopicsRequest { topics: vec![creatable(name, 3, &[])] });
        let response = client().call_at(version, &request);
        (outcome(only(response.topics).error_code), response.throttle_time_ms > 200_000)
    };
    let name = unique("topic");
    assert_eq!(create(6, &name), (Ok(()), false));
    assert_eq!(create(6, &name).0, Err(TopicAlreadyExists));
    assert_eq!(create(6, &unique("topic")), (Err(ThrottlingQuotaExceeded), true));
    assert_eq!(create(5, &unique("topic")), (Ok(()), true));

    let more = new!(create_partitions_request::CreatePartitionsTopic {
        name: text(&name),
        count: 4,
        assignments: None
    });
    let grow = new!(CreatePartitionsRequest { topics: vec![more], timeout_ms: 30_000 });
    let delete = new!(DeleteTopicsRequest { topic_names: vec![text(&name)], timeout_ms: 30_000 });
    for (version, expected) in [(3, Err(ThrottlingQuotaExceeded)), (2, Ok(()))] {
        let response = client().call_at(version, &grow);
        assert_eq!(
            (outcome(only(response.results).error_code), response.throttle_time_ms > 0),
            (expected, true)
        );
    }
    for (version, expected) in [(5, Err(ThrottlingQuotaExceeded)), (4, Ok(()))] {
        let response = client().call_at(version, &delete);
        assert_eq!(
            (outcome(only(response.responses).error_code), response.throttle_time_ms > 0),
            (expected, true)
        );
    }

    let on_first_use = only(client().call(&metadata_request(&[&unique("topic")], true)).topics);
    assert_eq!(outcome(on_first_use.error_code), Err(UnknownTopicOrPartition));
}
