//! A live group's moves between the classic protocol and the consumer protocol.

use bytes::{Buf, BufMut};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::support::*;

fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(1);
    message.encode(&mut bytes, 1).unwrap();
    bytes.into()
}

/// A classic consumer joins, and says what it still owns.
#[track_caller]
fn join_owning(member: &mut Member, topic: &Topic, owned: &[i32]) -> JoinGroupResponse {
    let owned = new!(consumer_protocol_subscription::TopicPartition {
        topic: text(&topic.name),
        partitions: owned.to_vec()
    });
    let subscription =
        new!(ConsumerProtocolSubscription { topics: vec![text(&topic.name)], owned_partitions: vec![owned] });
    member.request.protocol_type = text("consumer");
    member.request.protocols[0].metadata = versioned(&subscription);
    member.join().unwrap()
}

#[track_caller]
fn synced_partitions(member: &mut Member) -> Vec<i32> {
    let mut share = member.sync(&[]).unwrap();
    assert_eq!(share.get_i16(), 1);
    let topics = ConsumerProtocolAssignment::decode(&mut share, 1).unwrap().assigned_partitions;
    sorted(topics.into_iter().flat_map(|topic| topic.partitions))
}

/// The one member of a stable classic group, with both partitions of the topic.
fn classic_consumer(client: &Client, group: &str, topic: &Topic, user_data: Option<Bytes>) -> Member {
    let mut member = client.member(group);
    join_owning(&mut member, topic, &[]);
    let both = new!(consumer_protocol_assignment::TopicPartition {
        topic: text(&topic.name),
        partitions: vec![0, 1]
    });
    let mut sync = member.sync_request(&[(&member.id(), "")]);
    sync.assignments[0].assignment =
        versioned(&new!(ConsumerProtocolAssignment { assigned_partitions: vec![both], user_data }));
    assert_eq!(outcome(member.client.call(&sync).error_code), Ok(()));
    member
}

#[test]
fn a_group_moves_to_the_consumer_protocol_and_back_under_a_cooperative_member() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(2), client.group());
    let mut old = classic_consumer(&client, &group, &topic, None);
    let mut new = client.consumer(&group, &topic);
    new.join().unwrap();
    assert_eq!(old.commit(&topic, 7), Ok(()));
    eventually_eq(|| old.heartbeat(), Err(RebalanceInProgress));

    assert_eq!(join_owning(&mut old, &topic, &[0, 1]).generation_id, 1);
    let kept = synced_partitions(&mut old);
    new.confirm().unwrap();
    assert_eq!((kept.len(), new.partitions(&topic)), (1, vec![]));
    assert_eq!(join_owning(&mut old, &topic, &kept).generation_id, 2);
    assert_eq!((synced_partitions(&mut old), old.heartbeat()), (kept.clone(), Ok(())));
    new.await_share(&topic, 1);
    assert_ne!(new.partitions(&topic), kept);
    let members = client.describe_consumers(&group).unwrap().members;
    assert_eq!(sorted(members.iter().map(|member| member.member_type)), [0, 1]);

    new.beat_at(-1).unwrap();
    assert_eq!(old.heartbeat(), Err(RebalanceInProgress));
    assert_eq!(join_owning(&mut old, &topic, &kept).leader.to_string(), old.id());
    assert_eq!(client.describe_consumers(&group).err(), Some(GroupIdNotFound));
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(7)));
}

#[test]
fn a_group_whose_members_get_more_than_partitions_stays_classic() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, opaque, custom) = (client.topic(2), client.group(), client.group());
    let members =
        [client.member(&opaque).settle(), classic_consumer(&client, &custom, &topic, Some("tasks".into()))];
    for (group, mut member) in [opaque, custom].into_iter().zip(members) {
        assert_eq!(client.consumer(&group, &topic).join().err(), Some(GroupIdNotFound));
        assert_eq!(member.heartbeat(), Ok(()));
    }
}

#[test]
fn only_consumers_can_join_a_consumer_group_until_it_is_empty() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut consumer = client.consumer(&group, &topic).settle(&topic, 1);
    let mut outsider = client.member(&group).with_instance("i");
    assert_eq!(outsider.join().err(), Some(InconsistentGroupProtocol));
    consumer.beat_at(-1).unwrap();
    outsider.settle().leave().unwrap();
    client.consumer(&group, &topic).settle(&topic, 1);
}
