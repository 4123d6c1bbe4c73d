//! DeleteGroups and OffsetDelete.

use crate::support::*;

fn delete_group(client: &mut Client, group: &str) -> Result<(), ResponseError> {
    let result = only(client.call(&new!(DeleteGroupsRequest { groups_names: vec![text(group)] })).results);
    assert_eq!(result.group_id, text::<GroupId>(group));
    outcome(result.error_code)
}

/// The group's outcome, and then the partition's.
fn delete_offset(
    client: &mut Client,
    group: &str,
    topic: &Topic,
    partition_index: i32,
) -> Result<Result<(), ResponseError>, ResponseError> {
    use offset_delete_request::*;
    let partitions = vec![new!(OffsetDeleteRequestPartition { partition_index })];
    let topics = vec![new!(OffsetDeleteRequestTopic { name: text(&topic.name), partitions })];
    let response = client.call(&new!(OffsetDeleteRequest { group_id: text(group), topics }));
    outcome(response.error_code).map(|()| outcome(only(only(response.topics).partitions).error_code))
}

#[test]
fn a_group_is_deleted_with_its_offsets_once_it_is_empty_at_every_version() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for version in broker.versions::<DeleteGroupsRequest>() {
        let group = client.pin::<DeleteGroupsRequest>(version).group();
        let mut member = client.member(&group).settle();
        member.commit(&topic, 5).unwrap();
        assert_eq!(delete_group(&mut client, &group), Err(NonEmptyGroup));
        member.leave().unwrap();
        assert_eq!(delete_group(&mut client, &group), Ok(()));
        assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::none()));
        assert_eq!(delete_group(&mut client, &group), Err(GroupIdNotFound));
    }
}

#[test]
fn a_consumer_group_gives_up_only_what_its_members_do_not_use() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (read, unread, group) = (client.topic(1), client.topic(1), client.group());
    let mut member = client.consumer(&group, &read).settle(&read, 1);
    for topic in [&read, &unread] {
        member.commit_at(member.epoch, topic, 0).unwrap();
    }
    assert_eq!(delete_offset(&mut client, &group, &read, 0), Ok(Err(GroupSubscribedToTopic)));
    assert_eq!(delete_offset(&mut client, &group, &unread, 0), Ok(Ok(())));
    assert_eq!(client.committed(&group, &read, 0), Ok(Commit::at(1)));
    assert_eq!(client.committed(&group, &unread, 0), Ok(Commit::none()));

    assert_eq!(delete_group(&mut client, &group), Err(NonEmptyGroup));
    member.beat_at(-1).unwrap();
    assert_eq!(delete_group(&mut client, &group), Ok(()));
    assert_eq!(client.describe_consumers(&group).err(), Some(GroupIdNotFound));
}

#[test]
fn deleting_an_offset_needs_its_group_and_partition_and_no_member_that_might_use_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    assert_eq!(delete_offset(&mut client, "", &topic, 0), Err(InvalidGroupId));
    assert_eq!(delete_offset(&mut client, &group, &topic, 0), Err(GroupIdNotFound));
    let mut member = client.member(&group).settle();
    member.commit(&topic, 5).unwrap();
    assert_eq!(delete_offset(&mut client, &group, &topic, 0), Err(NonEmptyGroup));
    member.leave().unwrap();
    assert_eq!(delete_offset(&mut client, &group, &topic, 1), Ok(Err(UnknownTopicOrPartition)));
    assert_eq!(delete_offset(&mut client, &group, &Topic::unknown(), 0), Ok(Err(UnknownTopicOrPartition)));
    assert_eq!(delete_offset(&mut client, &group, &topic, 0), Ok(Ok(())));
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::none()));
}
