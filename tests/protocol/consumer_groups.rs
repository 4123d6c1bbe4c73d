//! Groups on the consumer protocol: ConsumerGroupHeartbeat and ConsumerGroupDescribe.

use crate::support::*;

/// A group whose one member has both partitions of a topic.
fn pair_of_partitions(broker: &Broker) -> (Client, Topic, String, Consumer) {
    let mut client = broker.client();
    let (topic, group) = (client.topic(2), client.group());
    let first = client.consumer(&group, &topic).settle(&topic, 2);
    (client, topic, group, first)
}

#[test]
fn a_member_joins_is_assigned_and_leaves_at_every_version() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(3);
    for version in broker.versions::<ConsumerGroupHeartbeatRequest>() {
        let group = client.group();
        let mut member = client.consumer(&group, &topic);
        member.client.pin::<ConsumerGroupHeartbeatRequest>(version);
        if version == 0 {
            member.joining.member_id = text("");
        }
        let mut member = member.settle(&topic, 3);
        assert_eq!((member.epoch, member.partitions(&topic)), (2, vec![0, 1, 2]));
        assert!(!member.id().is_empty());

        let steady = member.confirm().unwrap();
        assert_eq!((steady.member_epoch, steady.assignment), (2, None));
        assert!((1..=5000).contains(&steady.heartbeat_interval_ms));
        assert_eq!(member.beat_at(-1), Ok(-1));
        assert_eq!(member.beat_at(2), Err(UnknownMemberId));
        assert_eq!(&*client.describe_consumers(&group).unwrap().group_state, "Empty");
    }
}

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go() {
    let broker = Broker::start();
    let (mut client, topic, group, mut first) = pair_of_partitions(&broker);
    let mut second = client.consumer(&group, &topic);
    second.join().unwrap();
    first.await_share(&topic, 1);
    assert_eq!(first.beat_at(2), Ok(2));
    second.confirm().unwrap();
    assert_eq!((second.epoch, second.partitions(&topic)), (3, vec![]));
    assert_eq!(&*client.describe_consumers(&group).unwrap().group_state, "Reconciling");

    assert_eq!(first.confirm().unwrap().member_epoch, 3);
    second.confirm().unwrap();
    assert_eq!(sorted([first.partitions(&topic), second.partitions(&topic)]), [[0], [1]]);
    assert_eq!(&*client.describe_consumers(&group).unwrap().group_state, "Stable");
}

#[test]
fn a_member_that_does_not_let_go_is_removed_at_its_rebalance_timeout() {
    let broker = Broker::start();
    let (client, topic, group, mut first) = pair_of_partitions(&broker);
    first.send(first.request().with_rebalance_timeout_ms(100)).unwrap();
    let mut second = client.consumer(&group, &topic);
    second.join().unwrap();
    eventually_eq(|| first.beat_at(2), Err(UnknownMemberId));
    second.await_share(&topic, 2);
}

#[test]
fn zombies_are_told_apart_from_members_that_missed_an_answer() {
    let broker = Broker::start();
    let (mut client, topic, group, mut first) = pair_of_partitions(&broker);
    first.share_with(client.consumer(&group, &topic), &topic);
    for epoch in [1, 2, 4] {
        assert_eq!(first.beat_at(epoch), Err(FencedMemberEpoch));
    }
    first.epoch = 2;
    assert_eq!(first.confirm().unwrap().member_epoch, 3);
    assert!(first.join().unwrap().assignment.is_some());

    let elsewhere = client.group();
    for epoch in [3, -1] {
        assert_eq!(client.consumer(&group, &topic).beat_at(epoch), Err(UnknownMemberId));
        assert_eq!(client.consumer(&elsewhere, &topic).beat_at(epoch), Err(GroupIdNotFound));
    }
}

#[test]
fn a_malformed_heartbeat_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut member = client.consumer(&group, &topic);
    let join = member.joining.clone();
    for request in [
        join.clone().with_group_id(text("")),
        join.clone().with_member_id(text("")),
        join.clone().with_instance_id(Some(text(""))),
        join.clone().with_rack_id(Some(text(""))),
        join.clone().with_rebalance_timeout_ms(-1),
        join.clone().with_topic_partitions(None),
        join.clone().with_subscribed_topic_names(None),
        join.clone().with_member_epoch(-2),
        join.clone().with_member_epoch(-3),
    ] {
        assert_eq!(member.send(request.clone()).err(), Some(InvalidRequest), "{request:?}");
    }
    let unknown_assignor = join.clone().with_server_assignor(Some(text("sticky")));
    assert_eq!(member.send(unknown_assignor).err(), Some(UnsupportedAssignor));
    for pattern in ["[", "a)(b", "(?=a)"] {
        let request = join.clone().with_subscribed_topic_regex(Some(text(pattern)));
        assert_eq!(member.send(request).err(), Some(InvalidRegularExpression), "{pattern}");
    }
    assert_eq!(client.describe_consumers(&group).err(), Some(GroupIdNotFound));
}

#[test]
fn a_static_member_hands_its_place_to_its_successor() {
    let broker = Broker::start();
    let (client, topic, group, mut other) = pair_of_partitions(&broker);
    let mut old = other.share_with(client.consumer(&group, &topic).with_instance("i"), &topic);
    let mut new = client.consumer(&group, &topic).with_instance("i");
    assert_eq!(new.join().err(), Some(UnreleasedInstanceId));

    assert_eq!(old.beat_at(-2), Ok(-2));
    new.join().unwrap();
    assert_eq!((new.epoch, new.partitions(&topic)), (3, old.partitions(&topic)));
    assert_eq!(other.beat_at(3), Ok(3));
    for epoch in [3, -1, -2] {
        assert_eq!(old.beat_at(epoch), Err(FencedInstanceId));
    }
    assert_eq!(client.consumer(&group, &topic).with_instance("j").beat_at(3), Err(UnknownMemberId));
}

#[test]
fn a_topic_that_grows_or_goes_changes_the_assignment() {
    let broker = Broker::start();
    let (mut client, topic, _, mut member) = pair_of_partitions(&broker);
    let grown = new!(create_partitions_request::CreatePartitionsTopic {
        name: text(&topic.name),
        count: 5,
        assignments: None
    });
    client.call(&new!(CreatePartitionsRequest { topics: vec![grown], timeout_ms: 30_000 }));
    member.await_share(&topic, 5);
    client.delete_topic(&topic.name).unwrap();
    member.await_share(&topic, 0);
}

#[test]
fn a_pattern_matches_whole_names_and_takes_in_new_topics() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (prefix, group) = (unique("topic"), client.group());
    let [matched, longer] =
        ["1", "1x"].map(|end| client.topic_from(creatable(&format!("{prefix}.{end}"), 1, &[])));
    let mut member = client.consumer(&group, &matched);
    member.joining.subscribed_topic_names = None;
    member.joining.subscribed_topic_regex = Some(text(&format!(r"\Q{prefix}.\E\d")));
    let mut member = member.settle(&matched, 1);

    let later = client.topic_from(creatable(&format!("{prefix}.2"), 2, &[]));
    member.await_share(&later, 2);
    assert_eq!((member.partitions(&matched), member.partitions(&longer)), (vec![0], vec![]));
}

#[test]
fn the_range_assignor_gives_runs_in_the_order_of_instance_ids() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(4), client.group());
    let mut last = client.consumer(&group, &topic).with_instance("z");
    last.joining.server_assignor = Some(text("range"));
    let mut last = last.settle(&topic, 4);
    let first = last.share_with(client.consumer(&group, &topic).with_instance("a"), &topic);
    assert_eq!([first.partitions(&topic), last.partitions(&topic)], [[0, 1], [2, 3]]);
    assert_eq!(&*client.describe_consumers(&group).unwrap().assignor_name, "range");
}

#[test]
fn commits_and_fetches_are_checked_against_the_members_epoch() {
    let broker = Broker::start();
    let (mut client, topic, group, mut first) = pair_of_partitions(&broker);
    let mut second = first.share_with(client.consumer(&group, &topic), &topic);
    let (kept, moved) = (only(first.partitions(&topic)), only(second.partitions(&topic)));
    assert_eq!(first.commit_at(3, &topic, moved), Ok(()));
    assert_eq!(first.commit_at(2, &topic, kept), Ok(()));
    assert_eq!(first.commit_at(2, &topic, moved), Err(StaleMemberEpoch));
    assert_eq!(first.commit_at(4, &topic, kept), Err(StaleMemberEpoch));
    assert_eq!(second.commit_at(2, &topic, moved), Err(StaleMemberEpoch));
    assert_eq!(client.commit(&group, &topic, 0, Commit::at(1)), Err(UnknownMemberId));
    second.client.pin::<OffsetCommitRequest>(8);
    assert_eq!(second.commit_at(3, &topic, moved), Err(UnsupportedVersion));

    assert_eq!(client.committed(&group, &topic, kept), Ok(Commit::at(1)));
    let mut fetch_as = |id: &str, member_epoch| {
        let (group_id, member_id) = (text(&group), Some(text(id)));
        let asked = new!(offset_fetch_request::OffsetFetchRequestGroup {
            group_id,
            member_id,
            member_epoch,
            topics: None
        });
        outcome(only(client.call_at(9, &new!(OffsetFetchRequest { groups: vec![asked] })).groups).error_code)
    };
    assert_eq!(fetch_as(&first.id(), 3), Ok(()));
    assert_eq!(fetch_as(&first.id(), 2), Err(StaleMemberEpoch));
    assert_eq!(fetch_as("nobody", 3), Err(UnknownMemberId));
}

#[test]
fn a_group_is_described_at_every_version() {
    let broker = Broker::start();
    let (mut client, topic, group, mut member) = pair_of_partitions(&broker);
    member.send(member.request().with_rack_id(Some(text("rack")))).unwrap();
    for version in broker.versions::<ConsumerGroupDescribeRequest>() {
        let described =
            client.pin::<ConsumerGroupDescribeRequest>(version).describe_consumers(&group).unwrap();
        assert_eq!((&*described.group_state, &*described.assignor_name), ("Stable", "uniform"));
        assert_eq!((described.group_epoch, described.assignment_epoch), (2, 2));
        let seen = only(described.members);
        assert_eq!((seen.member_id.to_string(), seen.member_epoch), (member.id(), 2));
        assert_eq!((&*seen.client_id, &*seen.client_host), (CLIENT_ID, "/127.0.0.1"));
        assert_eq!((seen.rack_id, seen.subscribed_topic_regex), (Some(text("rack")), Some(text(""))));
        assert_eq!(seen.subscribed_topic_names, [text::<TopicName>(&topic.name)]);
        assert_eq!(seen.member_type, if version == 0 { -1 } else { 1 });
        for assignment in [seen.assignment, seen.target_assignment] {
            let assigned = only(assignment.topic_partitions);
            assert_eq!((assigned.topic_id, assigned.topic_name), (topic.id, text(&topic.name)));
            assert_eq!(sorted(assigned.partitions), [0, 1]);
        }
    }
    assert_eq!(client.describe_consumers("").err(), Some(InvalidGroupId));
}

#[test]
fn each_protocols_groups_are_listed_and_described_apart() {
    let broker = Broker::start();
    let (mut client, _, modern, _member) = pair_of_partitions(&broker);
    let classic = client.group();
    let _classic_member = client.member(&classic).settle();
    assert_eq!(outcome(client.describe_group(&modern).error_code), Err(GroupIdNotFound));
    assert_eq!(client.describe_consumers(&classic).err(), Some(GroupIdNotFound));

    for (kind, group, protocol_type) in
        [("consumer", &modern, "consumer"), ("classic", &classic, Member::PROTOCOL_TYPE)]
    {
        let mut listed = client.call(&new!(ListGroupsRequest { types_filter: vec![text(kind)] })).groups;
        listed.retain(|listed| [&modern, &classic].contains(&&listed.group_id.to_string()));
        let listed = only(listed);
        assert_eq!((&listed.group_id.to_string(), &*listed.group_type), (group, kind));
        assert_eq!((&*listed.protocol_type, &*listed.group_state), (protocol_type, "Stable"));
    }
}

#[test]
fn the_protocol_is_among_the_brokers_features() {
    let request =
        new!(ApiVersionsRequest { client_software_name: text("tests"), client_software_version: text("1") });
    let response = Broker::start().client().call(&request);
    let feature = response.finalized_features.iter().find(|feature| &*feature.name == "group.version");
    assert_eq!(feature.map(|feature| feature.max_version_level), Some(1));
}
