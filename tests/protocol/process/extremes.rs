//! No value in any field of a request may bring the broker down. Test builds abort on overflow.

use std::io::Read;
use std::net::Shutdown;

use crate::support::*;

/// The largest, the smallest and -1, as an integer of each width.
fn extremes() -> Vec<Vec<u8>> {
    let integer = |width: usize, first: u8, rest: u8| [vec![first], vec![rest; width - 1]].concat();
    let of_width = |width| [integer(width, 0x7f, 0xff), integer(width, 0x80, 0), integer(width, 0xff, 0xff)];
    [1, 4, 8].into_iter().flat_map(of_width).collect()
}

/// Copies of `bytes` with an extreme value at some place. `MILLRACE_TEST_EXHAUSTIVE` asks for all of them.
fn variants(bytes: &[u8], from: usize) -> Vec<Vec<u8>> {
    const SAMPLE: usize = 40;
    let mut variants = Vec::new();
    for extreme in extremes() {
        for at in from..(bytes.len() + 1).saturating_sub(extreme.len()) {
            variants.push([&bytes[..at], &extreme, &bytes[at + extreme.len()..]].concat());
        }
    }
    if std::env::var_os("MILLRACE_TEST_EXHAUSTIVE").is_none() {
        variants = fastrand::Rng::with_seed(bytes.len() as u64).choose_multiple(variants, SAMPLE);
    }
    variants
}

/// Sends each variant on a connection of its own. Whether it is answered does not matter.
fn send_variants<R: Api>(millrace: &Millrace, version: i16, request: &R) {
    let mut body = Vec::new();
    request.write(&mut body, version);
    for variant in variants(&body, 0) {
        let mut client = millrace.client();
        let (frame, _) = client.frame_body::<R>(version, &variant);
        client.write(&frame);
        let _ = client.socket.shutdown(Shutdown::Write);
        let _ = client.socket.read_to_end(&mut Vec::new());
        let is_alive = Client::try_connect(millrace.address()).is_ok();
        assert!(is_alive, "{:?} v{version} {variant:02x?}, or the one before, was fatal", R::key());
    }
}

fn send_newest_variants<R: Api>(millrace: &Millrace, request: &R) {
    send_variants(millrace, R::NEWEST, request);
}

#[track_caller]
fn assert_healthy(millrace: Millrace) {
    let mut client = millrace.client();
    let (topic, group) = (client.topic(3), client.group());
    for partition in 0..3 {
        client.append(&topic, partition, &["alive"]);
    }
    assert_eq!(client.member(&group).settle().commit(&topic, 1), Ok(()));
    // Nor may what was stored stop the next start.
    assert_eq!(millrace.kill().start().client().values(&topic, 0), ["alive"]);
}

#[test]
fn in_a_batch() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let lenient = ("message.timestamp.after.max.ms", "9223372036854775807");
    let configs =
        [lenient, ("cleanup.policy", "compact,delete"), ("segment.ms", "1000"), ("retention.ms", "1000")];
    let (topic, producer) = (client.topic_with(1, &configs), client.producer());
    let batch = Batch::new([Record::keyed("k", "v"), Record::tombstone("k")]);
    for batch in [batch.clone(), batch.clone().sent_by(producer, 0), batch.compressed(Compression::Snappy)] {
        for variant in variants(&batch.encode(), Batch::ATTRIBUTES_AT) {
            client.produce_bytes(&topic, 0, reseal(variant));
            for timestamp in [0, i64::MAX, MAX_TIMESTAMP] {
                client.call(&list_offsets_request(&topic, &[(0, timestamp)]));
            }
        }
    }
    assert_healthy(millrace);
}

#[test]
fn in_requests_for_records() {
    use offset_for_leader_epoch_request::*;
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_from(creatable("t", 3, &[]));
    client.append(&topic, 0, &["a", "b"]);

    let fetch = Fetch::of(&topic, 0, 1).wait(1, 1);
    for version in [4, FetchRequest::NEWEST] {
        send_variants(&millrace, version, &fetch.0);
    }
    send_newest_variants(&millrace, &fetch.session(0, 0).forget(&topic, 1).0);
    send_variants(&millrace, 3, &produce_request(&topic, [(1, Batch::of(["a"]).encode())]));
    for version in [0, ListOffsetsRequest::NEWEST] {
        send_variants(&millrace, version, &list_offsets_request(&topic, &[(0, 5)]));
    }
    let partitions = vec![OffsetForLeaderPartition::default()];
    let topics = vec![new!(OffsetForLeaderTopic { topic: text(&topic.name), partitions })];
    send_newest_variants(&millrace, &new!(OffsetForLeaderEpochRequest { topics }));
    send_newest_variants(&millrace, &new!(InitProducerIdRequest { transactional_id: None }));
    send_newest_variants(&millrace, &delete_records_request(&topic, 0, 1));
    assert_healthy(millrace);
}

#[test]
fn in_requests_about_transactions() {
    let millrace = Millrace::start();
    let (topic, group) = (millrace.client().topic_from(creatable("t", 1, &[])), millrace.client().group());
    let mut writer = Transactor::named(millrace.client(), Protocol::Old, "x");
    writer.write(&topic, "open").unwrap();
    send_variants(&millrace, 3, &writer.add_request(&topic, &[0]));
    send_variants(&millrace, 4, &writer.offset_request(&group, &topic, 1));
    send_newest_variants(&millrace, &writer.produce_request(&topic, Record::new("a")));
    send_newest_variants(&millrace, &writer.end_request(COMMIT));
    let init = new!(InitProducerIdRequest { transactional_id: Some(text("x")), transaction_timeout_ms: 1 });
    send_newest_variants(&millrace, &init);
    send_newest_variants(
        &millrace,
        &new!(ListTransactionsRequest { transactional_id_pattern: Some(text("x*")) }),
    );
    assert_healthy(millrace);
}

#[test]
fn in_requests_about_groups() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_from(creatable("t", 1, &[]));
    client.await_coordinator("g");
    for version in [2, OffsetCommitRequest::NEWEST] {
        send_variants(&millrace, version, &commit_request(version, "g", &topic, &[(0, Commit::at(1))]));
    }
    send_variants(&millrace, 7, &new!(OffsetFetchRequest { group_id: text("g"), topics: None }));

    let member = client.member("g").with_instance("i").settle();
    send_newest_variants(&millrace, &member.sync_request(&[("m", "a")]));
    send_newest_variants(&millrace, &member.request);
    send_variants(&millrace, 1, &client.member("h").request.with_rebalance_timeout_ms(1));
    send_newest_variants(&millrace, &new!(FindCoordinatorRequest { coordinator_keys: vec![text("g")] }));
    let consumer = client.consumer("c", &topic);
    send_newest_variants(&millrace, &consumer.joining.clone().with_subscribed_topic_regex(Some(text("t.*"))));
    send_newest_variants(&millrace, &consumer.request().with_member_epoch(2));
    send_newest_variants(&millrace, &new!(DescribeGroupsRequest { groups: vec![text("g")] }));
    assert_healthy(millrace);
}

#[test]
fn in_administrative_requests() {
    use describe_topic_partitions_request::{Cursor, TopicRequest};
    let millrace = Stopped::new().set("auto.create.topics.enable", false).start();
    let topic = millrace.client().topic_from(creatable("t", 2, &[]));

    let topics = vec![creatable("u", 1, &[("segment.ms", "1")])];
    send_newest_variants(&millrace, &new!(CreateTopicsRequest { topics, validate_only: true }));
    let grown = new!(create_partitions_request::CreatePartitionsTopic {
        name: text("t"),
        count: 3,
        assignments: None
    });
    send_newest_variants(
        &millrace,
        &new!(CreatePartitionsRequest { topics: vec![grown], validate_only: true }),
    );
    send_newest_variants(&millrace, &metadata_request(&["t"], true));
    let upsertions = vec![upsertion(SCRAM_256, "u", "p")];
    send_newest_variants(&millrace, &new!(AlterUserScramCredentialsRequest { upsertions }));
    let (topics, cursor) =
        (vec![new!(TopicRequest { name: text("t") })], new!(Cursor { topic_name: text("t") }));
    send_newest_variants(&millrace, &new!(DescribeTopicPartitionsRequest { topics, cursor: Some(cursor) }));
    send_newest_variants(&millrace, &Resource::Topic(&topic).describe(Some(&["flush.ms"])));
    send_newest_variants(&millrace, &Resource::Topic(&topic).alter(&[(Operation::Set, "flush.ms", "1")]));
    assert_healthy(millrace);
}

#[test]
fn in_requests_about_the_cluster() {
    let millrace = Millrace::start();
    let topic = millrace.client().topic_from(creatable("t", 2, &[]));
    send_newest_variants(&millrace, &election_request(&topic, Election::Unclean));
    send_newest_variants(&millrace, &reassignment_request(&topic, Some(&[NODE_ID])));
    let listed = new!(list_partition_reassignments_request::ListPartitionReassignmentsTopics {
        name: text("t"),
        partition_indexes: vec![0],
    });
    send_newest_variants(&millrace, &new!(ListPartitionReassignmentsRequest { topics: Some(vec![listed]) }));
    send_newest_variants(&millrace, &new!(UnregisterBrokerRequest { broker_id: BrokerId(9) }));
    send_newest_variants(&millrace, &describe_quorum_request());
    send_newest_variants(&millrace, &add_voter_request(NODE_ID, &millrace.node).with_timeout_ms(1));
    send_newest_variants(&millrace, &new!(RemoveRaftVoterRequest { cluster_id: None, voter_id: NODE_ID }));
    assert_healthy(millrace);
}

#[test]
fn in_a_topics_settings() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic_with(1, &[("cleanup.policy", "compact,delete"), ("segment.ms", "1")]);
    let resource = Resource::Topic(&topic);
    let settings = client.describe_configs(&resource.describe(None)).unwrap();

    for value in [i64::MAX, i32::MAX.into(), i64::MIN, -1, 1, 0].map(|value| value.to_string()) {
        for setting in &settings {
            if client.alter_configs(resource, &[(Operation::Set, &setting.name, &value)]).is_ok() {
                client.produce_bytes(&topic, 0, Batch::new([Record::tombstone("k")]).encode());
            }
        }
        // A long poll lets retention and the cleaner have a turn.
        client.fetch(Fetch::of(&topic, 0, 0).wait(250, i32::MAX));
    }
    assert_healthy(millrace);
}

#[test]
fn in_requests_about_acls() {
    let millrace = Stopped::new().with_authorizer().set("super.users", ANONYMOUS).start();
    let acl =
        allowing("10.0.0.0/8", Right::Read, On::Topic("topic")).with_resource_pattern_type(acl::PREFIXED);
    let filter = filter_for(&acl).with_pattern_type_filter(acl::MATCH);
    send_newest_variants(&millrace, &new!(CreateAclsRequest { creations: vec![acl] }));
    send_newest_variants(&millrace, &describe_acls_request(filter.clone()));
    send_newest_variants(&millrace, &new!(DeleteAclsRequest { filters: vec![filter] }));
    assert_healthy(millrace);
}
