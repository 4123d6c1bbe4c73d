//! The in-sync replicas, and the high watermark that they decide.

use crate::support::*;

fn write(topic: &Topic, value: &str) -> ProduceRequest {
    produce_request(topic, [(0, Batch::of([value]).encode())])
}

/// Brokers that stay registered however long they are paused.
pub fn patient(brokers: i32) -> Cluster {
    Cluster::isolated(brokers).set("broker.session.timeout.ms", FOREVER_MS)
}

#[test]
fn nothing_is_acknowledged_or_read_until_every_in_sync_replica_has_it() {
    let mut cluster = patient(3).set("replica.lag.time.max.ms", FOREVER_MS).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    let (mut client, mut writer, mut reader) = (cluster.client(1), cluster.client(1), cluster.client(1));
    client.append(&topic, 0, &["committed"]);
    cluster.pause(3);

    assert_eq!(client.produce_unreplicated(&topic, 0, "one ack"), 1);
    assert_eq!(produced(client.call(&write(&topic, "timed out").with_timeout_ms(50))), Err(RequestTimedOut));
    let writing = writer.send(&write(&topic, "all acks"));
    writer.assert_no_response_yet();
    let reading = reader.park(Fetch::of(&topic, 0, 1).wait(FOREVER_MS, 1));
    assert_eq!(client.high_watermark(&topic), Ok(1));
    cluster.await_all(|client| client.readable(&topic), Ok(vec!["committed".to_owned()]));
    let ahead = client.fetch(Fetch::of(&topic, 0, 2)).only();
    assert_eq!((ahead.outcome, ahead.batches.len()), (Ok(()), 0));

    cluster.resume(3);
    assert_eq!(produced(writer.receive(writing)), Ok(3));
    assert_eq!(reader.receive_fetch(reading).only().values()[0], "one ack");
    assert_eq!(client.values(&topic, 0), ["committed", "one ack", "timed out", "all acks"]);
}

#[test]
fn a_follower_that_lags_leaves_and_returns_when_it_has_caught_up() {
    let mut cluster = patient(2).set("replica.lag.time.max.ms", 1000).started();
    let topic = cluster.topic_on(&[1, 2], &[]);
    let strict = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    for topic in [&topic, &strict] {
        eventually_eq(|| cluster.client(1).produce(topic, 0, &Batch::of(["level"])).err(), None);
        cluster.await_leader(topic, 1, &[1, 2]);
    }
    cluster.pause(2);
    let mut waiting = cluster.client(1);
    let doubtful = waiting.send(&write(&strict, "ahead"));

    cluster.client(1).append(&topic, 0, &["ahead"]);
    cluster.await_leader(&topic, 1, &[1]);
    assert_eq!(cluster.any().broker_ids(), [1, 2]);
    assert_eq!(produced(waiting.receive(doubtful)), Err(NotEnoughReplicasAfterAppend));

    cluster.resume(2);
    for topic in [&topic, &strict] {
        cluster.await_leader(topic, 1, &[1, 2]);
        assert_eq!(cluster.await_identical_logs(topic).last().unwrap(), "ahead");
    }
}

#[test]
fn below_the_minimum_nothing_is_appended_for_all_acks_and_nothing_is_committed() {
    let mut cluster = Cluster::isolated(3).started();
    let topic = cluster.topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    let mut leader = cluster.client(1);
    cluster.kill(3);
    assert_eq!(leader.produce(&topic, 0, &Batch::of(["two copies"])), Ok(0));

    cluster.kill(2);
    cluster.await_leader(&topic, 1, &[1]);
    assert_eq!(leader.produce(&topic, 0, &Batch::of(["refused"])), Err(NotEnoughReplicas));
    assert_eq!(leader.produce_unreplicated(&topic, 0, "one copy"), 1);
    assert_eq!(leader.values(&topic, 0), ["two copies"]);

    cluster.start(&[3]);
    cluster.await_leader(&topic, 1, &[1, 3]);
    eventually_eq(|| leader.values(&topic, 0), ["two copies", "one copy"]);
    assert_eq!(leader.produce(&topic, 0, &Batch::of(["again"])), Ok(2));
}

/// `OutOfOrderSequenceNumber` would make librdkafka take a new epoch, and store its retries twice.
#[test]
fn batches_behind_a_refused_one_are_refused_alike_even_once_the_cause_has_passed() {
    let mut cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    let mut leader = cluster.client(1);
    let (known, new) = (leader.producer(), leader.producer());
    let mut send =
        |producer, sequence| leader.produce(&topic, 0, &Batch::of(["v"]).sent_by(producer, sequence));
    eventually_eq(|| send(known, 0), Ok(0));

    cluster.kill(2);
    cluster.await_leader(&topic, 1, &[1]);
    eventually_eq(|| send(known, 5), Err(NotEnoughReplicas));
    assert_eq!([send(known, 1), send(known, 2), send(new, 7)], [Err(NotEnoughReplicas); 3]);

    cluster.start(&[2]);
    eventually("writes are taken", || cluster.client(1).produce(&topic, 0, &Batch::of(["v"])).is_ok());
    assert_eq!([send(known, 3), send(new, 8)], [Err(NotEnoughReplicas); 2]);
    assert_eq!([send(known, 1), send(known, 2), send(new, 7), send(new, 8)], [2, 3, 4, 5].map(Ok));
}

#[test]
fn a_returning_leader_drops_what_its_successor_never_had() {
    let cluster = patient(3).set("replica.lag.time.max.ms", FOREVER_MS).set("replica.fetch.max.bytes", 1000);
    let mut cluster = cluster.started();
    let topic = cluster.topic_on(&[1, 2, 3], &[]);
    cluster.client(1).append(&topic, 0, &["committed"]);
    cluster.pause(2);
    cluster.pause(3);
    // This fills the answer to a fetch that is already waiting, so the next record stays on the leader.
    let filler = "x".repeat(2000);
    for value in [&filler, "lost", "lost too"] {
        cluster.client(1).produce_unreplicated(&topic, 0, value);
    }
    cluster.kill(1);
    cluster.resume(2);
    cluster.resume(3);

    let successor = cluster.await_isr(&topic, &[2, 3]);
    cluster.client(successor).append(&topic, 0, &["kept"]);
    cluster.start(&[1]);
    cluster.await_leader(&topic, successor, &[1, 2, 3]);
    let mut values = cluster.await_identical_logs(&topic);
    values.retain(|value| *value != filler);
    assert_eq!(values, ["committed", "kept"]);
}

#[test]
fn a_follower_that_is_behind_the_start_of_the_leaders_log_starts_afresh() {
    let mut cluster = Cluster::isolated(2).started();
    let topic = cluster.topic_on(&[1, 2], &[]);
    let mut leader = cluster.client(1);
    leader.append(&topic, 0, &["a"]);
    cluster.terminate(2);
    leader.append(&topic, 0, &["b", "c", "d"]);
    assert_eq!(leader.delete_records(&topic, 0, 3), Ok(3));

    cluster.start(&[2]);
    cluster.await_leader(&topic, 1, &[1, 2]);
    cluster.kill(1);
    cluster.await_leader(&topic, 2, &[2]);
    eventually_eq(|| cluster.client(2).high_watermark(&topic), Ok(4));
    assert_eq!(cluster.client(2).values(&topic, 0), ["d"]);
}

#[test]
fn a_broker_that_was_away_drops_the_replicas_that_it_lost_meanwhile() {
    let mut cluster = Cluster::isolated(2).started();
    let [deleted, moved] = [(); 2].map(|()| cluster.topic_on(&[1, 2], &[]));
    cluster.terminate(2);
    assert_eq!(cluster.any().delete_topic(&deleted.name), Ok(()));
    assert_eq!(cluster.any().reassign(&moved, &[1]), Ok(()));
    cluster.await_replicas(&moved, &[1]);

    let directories = [deleted, moved].map(|topic| cluster.node(2).data().join(format!("{}-0", topic.name)));
    assert!(directories.iter().all(|directory| directory.exists()));
    cluster.start(&[2]);
    eventually("the replicas are gone", || !directories.iter().any(|directory| directory.exists()));
}
