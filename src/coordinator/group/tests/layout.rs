//! Our records against those that Kafka 4.4 wrote.

use super::fixture::GroupFixture;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::group::record::*;
use crate::coordinator::{Record as _, StateMachine};
use crate::metadata::OFFSETS_TOPIC;
use crate::wire::Encoder;

const GROUP_KEY: &[u8] = b"\0\x02\0\x01g";
const OFFSET_KEY: &[u8] = b"\0\x01\0\x01g\0\x06orders\0\0\0\0";

#[track_caller]
fn assert_layout(record: Record, key: &[u8], value: Option<&[u8]>) {
    assert_eq!(Record::decode(key, value).as_ref(), Ok(&record));
    let mut encoder = Encoder::default();
    assert_eq!(record.encode(&mut encoder), key.len());
    assert_eq!(encoder.into_bytes(), [key, value.unwrap_or_default()].concat());
}

fn offset(value: Option<OffsetCommitValue>) -> Record {
    Record::Offset(OffsetCommitKey { group: "g".into(), topic: "orders".into(), partition: 0 }, value)
}

#[test]
fn a_consumer_that_kafka_stored_is_not_taken_for_a_classic_one() {
    let value = b"\0\0\0\0\x02c\x02h\x02\x02t\x01\0\x09\x27\xc0\0\x01\0\x01\0";
    let Ok(Record::Consumer(_, consumer::ConsumerRecord::MemberMetadata(_, Some(metadata)))) =
        Record::decode(b"\0\x05\0\x01g\0\x01m", Some(value))
    else {
        panic!("it should be a member's record");
    };
    assert_eq!((metadata.rebalance_timeout_ms, &metadata.classic), (600_000, &None));
}

#[test]
fn an_offset() {
    let value = OffsetCommitValue {
        offset: 42,
        leader_epoch: 7,
        metadata: "note".into(),
        commit_timestamp: 0x1a2_abd5_341b,
        expire_timestamp: -1,
        topic_id: "d6YXHLVyQvGwaY726XOnmA".parse().unwrap(),
    };
    let bytes = b"\0\x04\0\0\0\0\0\0\0\x2a\0\0\0\x07\x05note\0\0\x01\xa2\xab\xd5\x34\x1b\
        \x01\0\x10\x77\xa6\x17\x1c\xb5\x72\x42\xf1\xb0\x69\x8e\xf6\xe9\x73\xa7\x98";
    assert_layout(offset(Some(value)), OFFSET_KEY, Some(bytes));
    assert_layout(offset(None), OFFSET_KEY, None);
}

#[test]
fn an_offset_with_an_expiry_time() {
    let (commit_timestamp, expire_timestamp) = (0x1a2_abd5_3438, 0x1a2_abd5_47c0);
    let value = OffsetCommitValue { offset: 43, commit_timestamp, expire_timestamp, ..Default::default() };
    let bytes = b"\0\x01\0\0\0\0\0\0\0\x2b\0\0\0\0\x01\xa2\xab\xd5\x34\x38\0\0\x01\xa2\xab\xd5\x47\xc0";
    assert_layout(offset(Some(value)), OFFSET_KEY, Some(bytes));
}

#[test]
fn a_stable_group() {
    let member_id = "one-eee5d9b2-1550-4cf1-b5ac-c88d75755e03";
    let member = MemberValue {
        member_id: member_id.into(),
        group_instance_id: Some("one".into()),
        client_id: "cli".into(),
        client_host: "/127.0.0.1".into(),
        rebalance_timeout: 30_000,
        session_timeout: 10_000,
        subscription: "sub".into(),
        assignment: "mine".into(),
    };
    let value = GroupMetadataValue {
        protocol_type: "consumer".into(),
        generation: 1,
        protocol: Some("range".into()),
        leader: Some(member_id.into()),
        current_state_timestamp: 0x1a2_abd5_33d8,
        members: vec![member],
    };
    let bytes = b"\0\x03\0\x08consumer\0\0\0\x01\0\x05range\0\x28one-eee5d9b2-1550-4cf1-b5ac-c88d75755e03\
        \0\0\x01\xa2\xab\xd5\x33\xd8\0\0\0\x01\0\x28one-eee5d9b2-1550-4cf1-b5ac-c88d75755e03\0\x03one\0\x03cli\
        \0\x0a/127.0.0.1\0\0\x75\x30\0\0\x27\x10\0\0\0\x03sub\0\0\0\x04mine";
    assert_layout(Record::Group(GroupMetadataKey { group: "g".into() }, Some(value)), GROUP_KEY, Some(bytes));
}

#[test]
fn a_group_that_its_member_has_left() {
    let mut s = GroupFixture::stable(&["a"]);
    s.now.unix_ms = 0x1a2_abd5_343e;
    s.leave(&["a"]);
    let bytes = b"\0\x03\0\x08consumer\0\0\0\x02\xff\xff\xff\xff\0\0\x01\xa2\xab\xd5\x34\x3e\0\0\0\0";
    assert_layout(s.records().pop().unwrap(), GROUP_KEY, Some(bytes));
}

#[test]
fn a_group_has_the_partition_that_javas_hash_gives_it() {
    let mut s = GroupFixture::new(&[]);
    assert_eq!(GroupCoordinator::partition_of(&s.cluster.image, "g"), None);
    s.create_topic(OFFSETS_TOPIC, 50);
    // The hashes are 0, 99162322, -1906497762, 1772899 and the one that has no absolute value.
    for (group, index) in [("", 0), ("hello", 22), ("my-group", 12), ("😀", 49), ("polygenelubricants", 0)]
    {
        assert_eq!(GroupCoordinator::partition_of(&s.cluster.image, group).unwrap().index, index, "{group}");
    }
}
