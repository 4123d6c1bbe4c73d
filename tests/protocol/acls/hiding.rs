//! What a caller may not describe does not show: not its name, nor that it exists.

use crate::support::Right::*;
use crate::support::*;

fn bits(rights: &[Right]) -> i32 {
    rights.iter().map(|&right| 1 << right as i32).sum()
}

#[test]
fn listings_hold_only_what_may_be_described() {
    let mut broker = Guarded::start();
    let (shown, hidden, group) = (broker.admin.topic(1), broker.admin.topic(1), broker.admin.group());
    for topic in [&shown, &hidden] {
        assert_eq!(broker.admin.commit(&group, topic, 0, Commit::at(1)), Ok(()));
    }
    let (_, mut client) = broker.user(&[(Write, On::Topic(&shown.name)), (Read, On::Group(&group))]);
    assert_eq!(only(client.call(&new!(MetadataRequest { topics: None })).topics).topic_id, shown.id);
    assert_eq!(only(client.call(&DescribeTopicPartitionsRequest::default()).topics).topic_id, shown.id);
    let offsets = client.call_at(7, &new!(OffsetFetchRequest { group_id: text(&group), topics: None }));
    assert_eq!(only(offsets.topics).name.as_str(), shown.name);
}

#[test]
fn a_hidden_topic_looks_like_one_that_does_not_exist() {
    let mut broker = Guarded::start();
    let (hidden, (_, mut client)) = (broker.admin.topic(1), broker.user(&[]));
    client.pin::<ProduceRequest>(12).pin::<FetchRequest>(12);
    for topic in [&hidden, &Topic::unknown()] {
        let described = only(client.call(&metadata_request(&[&topic.name], true)).topics);
        assert_eq!(
            (outcome(described.error_code), described.topic_id),
            (Err(TopicAuthorizationFailed), Uuid::nil())
        );
        let outcomes = [
            client.produce(topic, 0, &Batch::of(["a"])).map(drop),
            client.readable(topic).map(drop),
            client.high_watermark(topic).map(drop),
            client.describe_configs(&Resource::Topic(topic).describe(None)).map(drop),
            client.create_topic(creatable(&topic.name, 1, &[])),
            client.delete_topic(&topic.name),
        ];
        assert_eq!(outcomes, [Err(TopicAuthorizationFailed); 6]);
    }
}

#[test]
fn an_id_gives_away_no_name() {
    let mut broker = Guarded::start();
    let (topic, (user, mut client)) = (broker.admin.topic(1), broker.user(&[]));
    let mut ask = |topic_id| {
        let topics = Some(vec![new!(metadata_request::MetadataRequestTopic { topic_id, name: None })]);
        let described = only(client.call(&new!(MetadataRequest { topics })).topics);
        let topics = vec![new!(delete_topics_request::DeleteTopicState { topic_id })];
        let deleted = only(client.call(&new!(DeleteTopicsRequest { topics, timeout_ms: 30_000 })).responses);
        [(outcome(described.error_code), described.name), (outcome(deleted.error_code), deleted.name)]
    };
    assert_eq!(ask(topic.id), [(Err(TopicAuthorizationFailed), None), (Err(TopicAuthorizationFailed), None)]);
    assert_eq!(ask(Topic::unknown().id), [(Err(UnknownTopicId), None), (Err(UnknownTopicId), None)]);
    broker.admin.add_acl(user.right(Describe, On::Topic(&topic.name)));
    let name = || Some(text(&topic.name));
    assert_eq!(ask(topic.id), [(Ok(()), name()), (Err(TopicAuthorizationFailed), name())]);
}

#[test]
fn a_new_topics_settings_are_for_those_who_may_describe_them() {
    let mut broker = Guarded::start();
    let (user, mut client) = broker.user(&[(Create, On::Cluster)]);
    let mut create = || {
        let request = new!(CreateTopicsRequest { topics: vec![creatable(&unique("topic"), 1, &[])] });
        let made = only(client.call(&request).topics);
        assert_eq!(outcome(made.error_code), Ok(()));
        (
            outcome(made.topic_config_error_code),
            made.num_partitions,
            made.configs.unwrap_or_default().is_empty(),
        )
    };
    assert_eq!(create(), (Err(TopicAuthorizationFailed), -1, true));
    broker.admin.add_acl(user.right(DescribeConfigs, On::Topic("*")));
    assert_eq!(create(), (Ok(()), 1, false));
}

#[test]
fn authorized_operations_are_the_callers() {
    let mut broker = Guarded::start();
    let (topic, group) = (broker.admin.topic(1), broker.admin.group());
    assert_eq!(broker.admin.commit(&group, &topic, 0, Commit::at(1)), Ok(()));
    let (user, mut client) = broker.user(&[
        (Write, On::Topic(&topic.name)),
        (Delete, On::Group(&group)),
        (AlterConfigs, On::Cluster),
    ]);

    let request = metadata_request(&[&topic.name], false).with_include_topic_authorized_operations(true);
    assert_eq!(only(client.call(&request).topics).topic_authorized_operations, bits(&[Write, Describe]));
    let paged = only(client.call(&DescribeTopicPartitionsRequest::default()).topics);
    assert_eq!(paged.topic_authorized_operations, bits(&[Write, Describe]));
    let request =
        new!(DescribeGroupsRequest { groups: vec![text(&group)], include_authorized_operations: true });
    assert_eq!(only(client.call(&request).groups).authorized_operations, bits(&[Delete, Describe]));

    let request = new!(DescribeClusterRequest { include_cluster_authorized_operations: true });
    assert_eq!(client.call(&request).cluster_authorized_operations, 0);
    broker.admin.add_acl(user.right(Describe, On::Cluster));
    assert_eq!(
        client.call(&request).cluster_authorized_operations,
        bits(&[Describe, DescribeConfigs, AlterConfigs])
    );
}

#[test]
fn a_pattern_matches_only_topics_that_its_member_may_describe() {
    let mut broker = Guarded::start();
    let (shown, hidden, group) = (broker.admin.topic(1), broker.admin.topic(1), broker.admin.group());
    let (user, client) = broker.user(&[(Read, On::Topic(&shown.name)), (Read, On::Group(&group))]);
    let mut member = client.consumer(&group, &shown);
    member.client = client;
    member.joining.subscribed_topic_names = None;
    member.joining.subscribed_topic_regex = Some(text(&format!("{}|{}", shown.name, hidden.name)));
    let mut member = member.settle(&shown, 1);
    assert_eq!(member.partitions(&hidden), [0; 0]);

    let (_, mut onlooker) = broker.user(&[(Describe, On::Group(&group))]);
    assert_eq!(onlooker.describe_consumers(&group).err(), Some(TopicAuthorizationFailed));

    // Kafka takes ten minutes to notice.
    if broker.implementation == Implementation::Millrace {
        broker.admin.add_acl(user.right(Read, On::Topic(&hidden.name)));
        broker.admin.remove_acl(user.right(Read, On::Topic(&shown.name)));
        member.await_share(&shown, 0);
        member.await_share(&hidden, 1);

        // A second subscriber narrows the pattern to what both may describe, for as long as it stays.
        let (_, client) = broker.user(&[(Read, On::Group(&group))]);
        let mut second = client.consumer(&group, &shown);
        second.client = client;
        second.joining = member.joining.clone().with_member_id(text("second"));
        second.join().unwrap();
        member.await_share(&hidden, 0);
        member.confirm().unwrap();
        assert_eq!((second.confirm().map(drop), second.partitions(&hidden)), (Ok(()), vec![]));
        second.beat_at(-1).unwrap();
        member.await_share(&hidden, 1);
    }
}
