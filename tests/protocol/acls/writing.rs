//! Which rules allow a write, and that one which is denied leaves nothing behind.

use crate::support::acl::*;
use crate::support::*;

fn write(client: &mut Client, topic: &Topic) -> Result<(), ResponseError> {
    client.produce(topic, 0, &Batch::of(["a"])).map(drop)
}

#[test]
fn each_kind_of_grant_works_until_it_is_denied_or_revoked() {
    let mut broker = Guarded::start();
    let topic = broker.admin.topic(1);
    let (user, mut client) = broker.user(&[]);
    let literal = user.right(Right::Write, On::Topic(&topic.name));
    let grants = [
        literal.clone(),
        user.right(Right::All, On::Topic("*")),
        user.right(Right::Write, On::Topic("top")).with_resource_pattern_type(PREFIXED),
        literal.clone().with_principal(text("User:*")),
        literal.clone().with_host(text("*")),
        literal.clone().with_host(text("127.0.0.0/8")),
    ];
    let denial = user
        .right(Right::Write, On::Topic("t"))
        .with_resource_pattern_type(PREFIXED)
        .with_permission_type(DENY);
    for grant in &grants {
        broker.admin.add_acl(grant.clone());
        assert_eq!(write(&mut client, &topic), Ok(()), "{grant:?}");
        broker.admin.add_acl(denial.clone());
        assert_eq!(write(&mut client, &topic), Err(TopicAuthorizationFailed), "{grant:?}");
        broker.admin.remove_acl(denial.clone());
        assert_eq!(write(&mut client, &topic), Ok(()), "{grant:?}");
        broker.admin.remove_acl(grant.clone());
        assert_eq!(write(&mut client, &topic), Err(TopicAuthorizationFailed), "{grant:?}");
    }
    assert_eq!(broker.admin.bounds(&topic, 0), (0, 2 * grants.len() as i64));
}

#[test]
fn one_request_writes_only_to_the_topics_that_are_allowed() {
    let mut broker = Guarded::start();
    let (open, closed) = (broker.admin.topic(1), broker.admin.topic(1));
    let (_, mut client) =
        broker.user(&[(Right::Write, On::Topic(&open.name)), (Right::Read, On::Topic(&closed.name))]);
    let to = |topic| produce_request(topic, [(0, Batch::of(["a"]).encode())]);
    let both = to(&open).with_topic_data([to(&open).topic_data, to(&closed).topic_data].concat());
    let codes = client
        .call(&both)
        .responses
        .into_iter()
        .map(|it| (it.topic_id, it.partition_responses[0].error_code));
    assert_eq!(sorted(codes), sorted([(open.id, 0), (closed.id, TopicAuthorizationFailed.code())]));

    let _unanswered = client.send(&to(&closed).with_acks(0));
    client.assert_closed();
    assert_eq!([&open, &closed].map(|topic| broker.admin.bounds(topic, 0).1), [1, 0]);
}

#[test]
fn an_open_transaction_takes_no_writes_from_those_who_may_not_use_its_id() {
    let mut broker = Guarded::start();
    let (topic, other) = (broker.admin.topic(1), broker.admin.topic(1));
    let mut writer = Transactor::new(broker.admin.another(), Protocol::Old);
    assert_eq!(writer.write(&topic, "a"), Ok(0));
    let (user, mut client) = broker.user(&[(Right::Write, On::Topic(&topic.name))]);
    let request = writer.produce_request(&topic, Record::new("b"));
    for request in [request.clone(), request.with_transactional_id(None)] {
        assert_eq!(produced(client.call_at(11, &request)), Err(TransactionalIdAuthorizationFailed));
    }

    broker.admin.add_acl(user.right(Right::Write, On::TransactionalId(&writer.id)));
    let mut add = writer.add_request(&topic, &[0]);
    add.v3_and_below_topics.extend(writer.add_request(&other, &[0]).v3_and_below_topics);
    let results = client.call_at(3, &add).results_by_topic_v3_and_below;
    let code_of = |topic: &Topic| {
        let result = results.iter().find(|it| it.name.as_str() == topic.name).unwrap();
        outcome(result.results_by_partition[0].partition_error_code)
    };
    assert_eq!(
        [code_of(&topic), code_of(&other)],
        [Err(OperationNotAttempted), Err(TopicAuthorizationFailed)]
    );

    assert_eq!(writer.add(&other, 0), Ok(()));
    let described =
        client.call(&new!(DescribeTransactionsRequest { transactional_ids: vec![text(&writer.id)] }));
    assert_eq!(only(only(described.transaction_states).topics).topic.as_str(), topic.name);
}

#[test]
fn first_use_makes_a_topic_only_for_those_who_may_create_it() {
    let mut broker = Guarded::start();
    let name = unique("topic");
    let (user, mut client) = broker.user(&[(Right::Write, On::Topic(&name))]);
    let mut ask =
        |creates| outcome(only(client.call(&metadata_request(&[&name], creates)).topics).error_code);
    assert_eq!([ask(true), ask(false)], [Err(TopicAuthorizationFailed), Err(UnknownTopicOrPartition)]);
    broker.admin.add_acl(user.right(Right::Create, On::Topic(&name)));
    eventually_eq(|| ask(true), Ok(()));
}
