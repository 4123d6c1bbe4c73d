//! OffsetCommit and OffsetFetch.

use offset_fetch_request::OffsetFetchRequestGroup;

use crate::support::*;

fn full_commit(offset: i64) -> Commit {
    Commit { offset, leader_epoch: 7, metadata: "née ✓".into() }
}

#[test]
fn every_version_of_offset_commit_stores_an_offset() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(2), client.group());
    for version in broker.versions::<OffsetCommitRequest>() {
        let commit = full_commit(100 - i64::from(version));
        assert_eq!(
            client.pin::<OffsetCommitRequest>(version).commit(&group, &topic, 1, commit.clone()),
            Ok(())
        );
        let leader_epoch = if version >= 6 { commit.leader_epoch } else { -1 };
        assert_eq!(client.committed(&group, &topic, 1), Ok(Commit { leader_epoch, ..commit }));
    }
}

#[test]
fn every_version_of_offset_fetch_answers_and_absence_is_no_error() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group, unused_group) = (client.topic(2), client.group(), client.group());
    client.commit(&group, &topic, 1, full_commit(42)).unwrap();
    for version in broker.versions::<OffsetFetchRequest>() {
        client.pin::<OffsetFetchRequest>(version);
        let leader_epoch = if version >= 5 { 7 } else { -1 };
        assert_eq!(client.committed(&group, &topic, 1), Ok(Commit { leader_epoch, ..full_commit(42) }));
        assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::none()));
        assert_eq!(client.committed(&group, &topic, 9), Ok(Commit::none()));
        assert_eq!(client.committed(&unused_group, &topic, 1), Ok(Commit::none()));
        let of_unknown_topic = if version >= 10 { Err(UnknownTopicId) } else { Ok(Commit::none()) };
        assert_eq!(client.committed(&group, &Topic::unknown(), 0), of_unknown_topic);
    }
}

#[test]
fn null_topics_fetch_all_of_a_groups_offsets() {
    // The two layouts have the same fields in different types.
    macro_rules! offsets_in {
        ($response:expr) => {{
            assert_eq!(outcome($response.error_code), Ok(()));
            let partitions = $response.topics.iter().flat_map(|topic| &topic.partitions);
            sorted(partitions.map(|partition| (partition.partition_index, partition.committed_offset)))
        }};
    }
    let broker = Broker::start();
    let mut client = broker.client();
    let (first, second) = (client.topic(3), client.topic(3));
    let groups = [client.group(), client.group(), client.group()];
    for (group, topic, partition, offset) in
        [(0, &first, 0, 10), (0, &first, 2, 12), (0, &second, 1, 21), (1, &first, 1, 11)]
    {
        client.commit(&groups[group], topic, partition, Commit::at(offset)).unwrap();
    }
    let expected = [vec![(0, 10), (1, 21), (2, 12)], vec![(1, 11)], vec![]];

    for version in broker.versions::<OffsetFetchRequest>().filter(|&version| version >= 2) {
        if version < 8 {
            let response = client
                .call_at(version, &new!(OffsetFetchRequest { group_id: text(&groups[0]), topics: None }));
            assert_eq!(offsets_in!(response), expected[0]);
            continue;
        }
        let all_of = |group: &String| new!(OffsetFetchRequestGroup { group_id: text(group), topics: None });
        let response = client
            .call_at(version, &new!(OffsetFetchRequest { groups: groups.iter().map(all_of).collect() }));
        for (group, expected) in groups.iter().zip(&expected) {
            let answer = response.groups.iter().find(|answer| answer.group_id.as_str() == group).unwrap();
            assert_eq!(&offsets_in!(answer), expected);
        }
    }
}

#[test]
fn each_partition_of_a_commit_succeeds_or_fails_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(2), client.group());
    let with_metadata = |length| Commit { metadata: "m".repeat(length), ..Commit::at(5) };
    let commits = [(0, with_metadata(4096)), (1, with_metadata(4097)), (2, Commit::at(5))];
    let outcomes = client.send_commit(&commit_request(OffsetCommitRequest::NEWEST, &group, &topic, &commits));
    assert_eq!(outcomes, [Ok(()), Err(OffsetMetadataTooLarge), Err(UnknownTopicOrPartition)]);
    assert_eq!(
        [0, 1, 2].map(|partition| client.committed(&group, &topic, partition).unwrap().offset),
        [5, -1, -1]
    );
}

#[test]
fn a_commit_to_an_unknown_topic_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    let group = client.group();
    for (version, error) in [(9, UnknownTopicOrPartition), (10, UnknownTopicId)] {
        client.pin::<OffsetCommitRequest>(version);
        assert_eq!(client.commit(&group, &Topic::unknown(), 0, Commit::at(1)), Err(error));
    }
}

#[test]
fn null_metadata_is_read_back_empty() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut request = commit_request(OffsetCommitRequest::NEWEST, &group, &topic, &[(0, Commit::at(1))]);
    request.topics[0].partitions[0].committed_metadata = None;
    assert_eq!(client.send_commit(&request), [Ok(())]);
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(1)));
}

#[test]
fn of_pipelined_commits_the_last_wins() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let request =
        |offset| commit_request(OffsetCommitRequest::NEWEST, &group, &topic, &[(0, Commit::at(offset))]);
    let pending: Vec<_> = (0..50).rev().map(|offset| client.send(&request(offset))).collect();
    for pending in pending {
        assert_eq!(only(only(client.receive(pending).topics).partitions).error_code, 0);
    }
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(0)));
}

#[test]
fn an_outsider_may_commit_only_while_the_group_is_empty() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    assert_eq!(client.commit(&group, &topic, 0, Commit::at(1)), Ok(()));
    let mut member = client.member(&group).settle();
    assert_eq!(client.commit(&group, &topic, 0, Commit::at(2)), Err(UnknownMemberId));
    member.leave().unwrap();
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(1)));
    assert_eq!(client.commit(&group, &topic, 0, Commit::at(3)), Ok(()));
}

#[test]
fn a_member_may_commit_except_between_join_and_sync() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut member = client.member(&group).settle();
    assert_eq!(member.commit(&topic, 1), Ok(()));

    let _joining = client.member(&group).start_join();
    client.await_group(&group, "PreparingRebalance", 2);
    assert_eq!(member.commit(&topic, 2), Ok(()), "a consumer commits as it gives up its partitions");

    member.join().unwrap();
    assert_eq!(member.commit(&topic, 3), Err(RebalanceInProgress));
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(2)));
}

#[test]
fn a_commit_is_checked_for_member_and_then_for_generation() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let mut zombie = client.member(&group).settle();
    zombie.generation += 1;
    assert_eq!(zombie.commit(&topic, 1), Err(IllegalGeneration));
    zombie.request.member_id = text("stranger");
    assert_eq!(zombie.commit(&topic, 1), Err(UnknownMemberId));
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::none()));

    zombie.request.group_id = text(&client.group());
    for (version, error) in [(8, IllegalGeneration), (9, GroupIdNotFound)] {
        zombie.client.pin::<OffsetCommitRequest>(version);
        assert_eq!(zombie.commit(&topic, 1), Err(error));
    }
}

#[test]
fn deleting_a_topic_deletes_its_offsets() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (doomed, kept, group) = (client.topic(1), client.topic(1), client.group());
    for topic in [&doomed, &kept] {
        client.commit(&group, topic, 0, Commit::at(1)).unwrap();
    }
    client.delete_topic(&doomed.name).unwrap();
    client.pin::<OffsetFetchRequest>(9);
    eventually_eq(|| client.committed(&group, &doomed, 0), Ok(Commit::none()));
    assert_eq!(client.committed(&group, &kept, 0), Ok(Commit::at(1)));
}

/// Lag monitors read `__consumer_offsets` directly, and find a group by Java's hash of its name.
#[test]
fn a_commit_is_stored_where_and_how_kafka_stores_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(2), client.group());
    client.commit(&group, &topic, 1, Commit::at(42)).unwrap();

    let hash = group.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let offsets = client.await_topic("__consumer_offsets", 6);
    let string = |string: &str| [&(string.len() as i16).to_be_bytes(), string.as_bytes()].concat();
    let key = [vec![0, 1], string(&group), string(&topic.name), vec![0, 0, 0, 1]].concat();
    let mut records = client.records(&offsets, hash.checked_abs().unwrap_or(0) % 6);
    records.retain(|record| record.key.as_deref() == Some(&key));
    let value = only(records).value.unwrap();
    assert_eq!((&value[2..10], &value[10..14]), (&42_i64.to_be_bytes()[..], &(-1_i32).to_be_bytes()[..]));
}
