//! Rights are asked for again in fetches that name no partitions, or that began earlier.

use crate::support::*;

fn is_denied(fetched: Fetched) -> bool {
    let partition = fetched.only();
    partition.outcome == Err(TopicAuthorizationFailed) && partition.batches.is_empty()
}

#[test]
fn a_session_loses_a_topic_with_the_right_and_regains_it() {
    let mut broker = Guarded::start();
    let topic = broker.admin.topic(1);
    let (user, mut client) = broker.user(&[(Right::Read, On::Topic(&topic.name))]);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 0));
    let mut sessionless = user.connect(broker.address);
    assert_eq!(sessionless.readable(&topic), Ok(vec![]));

    // The record has been reported to both before the right goes.
    broker.admin.append(&topic, 0, &["secret"]);
    broker.admin.remove_acl(user.right(Right::Read, On::Topic(&topic.name)));
    assert!(is_denied(sessionless.fetch(Fetch::of(&topic, 0, 0))));
    // New connections go to other cores than the session's.
    let mut others = [(); 3].map(|()| user.connect(broker.address));
    for client in others.iter_mut().chain([&mut client]) {
        assert!(is_denied(client.fetch(session.poll())));
    }

    broker.admin.add_acl(user.right(Right::Read, On::Topic(&topic.name)));
    assert_eq!(client.fetch(session.poll()).only().values(), ["secret"]);
}

#[test]
fn a_parked_fetch_ends_when_its_right_does_and_at_no_other_change() {
    let mut broker = Guarded::start();
    let topic = broker.admin.topic(1);
    let (user, mut client) = broker.user(&[(Right::Read, On::Topic(&topic.name))]);
    let pending = client.park(Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1));
    broker.admin.add_acl(user.right(Right::Write, On::Topic(&topic.name)));
    client.assert_no_response_yet();
    broker.admin.remove_acl(user.right(Right::Read, On::Topic(&topic.name)));
    if broker.implementation == Implementation::Kafka {
        broker.admin.append(&topic, 0, &["secret"]);
        return assert_eq!(client.receive_fetch(pending).only().values(), ["secret"]);
    }
    assert!(is_denied(client.receive_fetch(pending)));
}

#[test]
fn a_session_cannot_be_used_or_closed_by_another() {
    let mut broker = Guarded::start();
    let topic = broker.admin.topic(1);
    let (mut session, _) = Session::open(&mut broker.admin, Fetch::of(&topic, 0, 0));
    broker.admin.append(&topic, 0, &["secret"]);
    if broker.implementation == Implementation::Kafka {
        let (_, mut stranger) = broker.user(&[]);
        assert!(is_denied(stranger.fetch(session.poll())));
        stranger.fetch(Fetch::default().session(session.id, -1));
        return assert_eq!(broker.admin.fetch(session.poll()).outcome, Err(FetchSessionIdNotFound));
    }
    for (_, mut stranger) in [(); 3].map(|()| broker.user(&[])) {
        assert_eq!(
            stranger.fetch(Fetch::default().session(session.id, 1)).outcome,
            Err(FetchSessionIdNotFound)
        );
        stranger.fetch(Fetch::default().session(session.id, -1));
    }
    assert_eq!(broker.admin.fetch(session.poll()).only().values(), ["secret"]);
}

#[test]
fn only_nodes_may_ask_for_offsets_as_a_replica() {
    use offset_for_leader_epoch_request::*;
    let mut broker = Guarded::start();
    let topic = broker.admin.topic(1);
    let (user, mut client) = broker.user(&[(Right::Read, On::Topic(&topic.name))]);
    let offsets = list_offsets_request(&topic, &[(0, LATEST)]).with_replica_id(BrokerId(7));
    let topics =
        vec![new!(OffsetForLeaderTopic { topic: text(&topic.name), partitions: vec![Default::default()] })];
    let epochs = new!(OffsetForLeaderEpochRequest { replica_id: BrokerId(7), topics });
    let mut ask = || {
        [
            client.call(&offsets).topics[0].partitions[0].error_code,
            client.call(&epochs).topics[0].partitions[0].error_code,
        ]
        .map(outcome)
    };
    let is_kafka = broker.implementation == Implementation::Kafka;
    assert_eq!(ask(), [if is_kafka { Ok(()) } else { Err(TopicAuthorizationFailed) }; 2]);
    broker.admin.add_acl(user.right(Right::ClusterAction, On::Cluster));
    assert_eq!(ask(), [Ok(()); 2]);
}
