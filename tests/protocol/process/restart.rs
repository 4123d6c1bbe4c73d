//! What survives a restart. Each test runs after a clean stop and after kill -9.

use std::fs;

use crate::support::*;

/// Gives what `prepare` returns to `check`, after each of two restarts of each kind.
fn across_restarts<T>(prepare: impl Fn(&mut Client) -> T, check: impl Fn(&mut Client, &mut T)) {
    for (how, stop) in [("SIGKILL", Millrace::kill as fn(_) -> _), ("SIGTERM", Millrace::terminate)] {
        let mut millrace = Millrace::start();
        let mut state = prepare(&mut millrace.client());
        for cores in [2, 5] {
            println!("after {how}, on {cores} cores");
            millrace = stop(millrace).set("millrace.cores", cores).start();
            check(&mut millrace.client(), &mut state);
        }
    }
}

#[test]
fn records_and_their_indexes() {
    let prepare = |client: &mut Client| {
        let topic = client.topic_with(5, &[("segment.ms", "25"), ("index.interval.bytes", "100")]);
        for n in 0..50 {
            let batch = Batch::at([n, n + 1]).compressed(CODECS[n as usize / 10]);
            client.produce(&topic, n as i32 % 5, &batch).unwrap();
        }
        let logs: Vec<_> = (0..5).map(|partition| client.batches(&topic, partition)).collect();
        (topic, logs)
    };
    across_restarts(prepare, |client, (topic, logs)| {
        assert_eq!(client.await_topic(&topic.name, 5), *topic);
        for (partition, log) in (0..).zip(logs) {
            assert_eq!(client.batches(topic, partition), *log);
            assert_eq!(client.list_offset(topic, partition, 30 + i64::from(partition)).unwrap().offset, 12);

            let end = log.last().unwrap().next_offset;
            assert_eq!(client.produce(topic, partition, &Batch::at([60])), Ok(end));
            log.extend(client.fetch(Fetch::of(topic, partition, end)).only().batches);
        }
    });
}

/// Their headers are walked on a helper thread, whose report is its last.
#[test]
fn records_that_are_too_few_for_a_fetchs_min_bytes() {
    const BATCH: usize = 20_000;
    let prepare = |client: &mut Client| {
        let topic = client.topic(1);
        (0..4).for_each(|_| _ = client.produce(&topic, 0, &Batch::sized(BATCH)).unwrap());
        (topic, 4)
    };
    across_restarts(prepare, |client, (topic, held)| {
        client.await_topic(&topic.name, 1);
        let one_more = |wait_ms| Fetch::of(topic, 0, 0).wait(wait_ms, ((*held + 1) * BATCH) as i32);
        assert_eq!(client.fetch(one_more(50)).batch_counts(), [(0, *held)]);
        let pending = client.park(one_more(FOREVER_MS));
        client.another().produce(topic, 0, &Batch::sized(BATCH)).unwrap();
        *held += 1;
        assert_eq!(client.receive_fetch(pending).batch_counts(), [(0, *held)]);
    });
}

#[test]
fn topics_settings_and_deletions() {
    let prepare = |client: &mut Client| {
        let (kept, deleted, old) = (client.topic(1), client.topic(1), client.topic(1));
        client.set(&kept, "retention.bytes", "5000");
        client.alter_configs(Resource::Cluster, &[(Operation::Set, "message.max.bytes", "2000")]).unwrap();
        client.append(&old, 0, &["of the old topic"]);
        for topic in [&deleted, &old] {
            client.delete_topic(&topic.name).unwrap();
        }
        (kept, deleted, client.topic_from(creatable(&old.name, 1, &[])))
    };
    across_restarts(prepare, |client, (kept, deleted, recreated)| {
        assert_eq!(client.config(Resource::Topic(kept), "retention.bytes").0, "5000");
        assert_eq!(client.topic_metadata(&deleted.name).err(), Some(UnknownTopicOrPartition));
        assert_eq!(client.await_topic(&recreated.name, 1), *recreated);
        assert_eq!(client.produce(recreated, 0, &Batch::sized(2001)), Err(MessageTooLarge));
        assert_eq!(client.bounds(recreated, 0), (0, 0));
    });
}

#[test]
fn the_log_start() {
    let prepare = |client: &mut Client| {
        let topic = client.topic(2);
        for (partition, start) in [(0, 2), (1, 3)] {
            client.append(&topic, partition, &["a", "b", "c"]);
            client.delete_records(&topic, partition, start).unwrap();
        }
        topic
    };
    across_restarts(prepare, |client, topic| {
        client.await_topic(&topic.name, 2);
        assert_eq!([client.bounds(topic, 0), client.bounds(topic, 1)], [(2, 3), (3, 3)]);
    });
}

#[test]
fn a_producers_last_five_batches_and_its_claim_to_its_id() {
    let batch = |producer, sequence| Batch::of(["value"]).sent_by(producer, sequence);
    let prepare = |client: &mut Client| {
        let (topic, producer) = (client.topic(1), client.producer());
        for sequence in 0..5 {
            client.produce(&topic, 0, &batch(producer, sequence)).unwrap();
        }
        (topic, vec![producer], 5)
    };
    across_restarts(prepare, |client, (topic, producers, next)| {
        client.await_topic(&topic.name, 1);
        assert_eq!(client.produce(topic, 0, &batch(producers[0], *next + 1)), Err(OutOfOrderSequenceNumber));
        for sequence in *next - 5..=*next {
            assert_eq!(client.produce(topic, 0, &batch(producers[0], sequence)), Ok(sequence.into()));
        }
        *next += 1;

        let fresh = client.producer();
        assert!(!producers.contains(&fresh), "{fresh:?} was given out twice");
        producers.push(fresh);
    });
}

#[test]
fn committed_offsets() {
    let commit = |offset| Commit { offset, leader_epoch: 7, metadata: "metadata".into() };
    let prepare = |client: &mut Client| {
        let (topic, groups) = (client.topic(1), [(); 8].map(|()| client.group()));
        for (offset, group) in (0..).zip(&groups) {
            client.commit(group, &topic, 0, commit(999)).unwrap();
            client.commit(group, &topic, 0, commit(offset)).unwrap();
        }
        (topic, groups)
    };
    across_restarts(prepare, |client, (topic, groups)| {
        for (offset, group) in (0..).zip(groups) {
            // A coordinator that is loading may ask for a retry, but must never say that there is no offset.
            let mut answer = Err(CoordinatorLoadInProgress);
            eventually("the coordinator has loaded", || {
                answer = client.committed(group, topic, 0);
                !matches!(answer, Err(CoordinatorLoadInProgress | NotCoordinator))
            });
            assert_eq!(answer, Ok(commit(offset)));
        }
    });
}

#[test]
fn a_stable_group() {
    let prepare = |client: &mut Client| {
        let group = client.group();
        let mut leader = client.member(&group).settle();
        let follower = leader.share_with(client.member(&group).with_instance("instance"));
        (group, [leader, follower])
    };
    across_restarts(prepare, |client, (group, members)| {
        client.await_coordinator(group);
        for (member, assignment) in members.iter_mut().zip(["left", "right"]) {
            member.client = client.another();
            assert_eq!((member.heartbeat(), member.sync(&[])), (Ok(()), Ok(assignment.into())));
        }
    });
}

#[test]
fn but_not_a_fetch_session() {
    let prepare = |client: &mut Client| {
        let topic = client.topic(1);
        (Session::open(client, Fetch::of(&topic, 0, 0)).0, topic)
    };
    across_restarts(prepare, |client, (stale, topic)| {
        let (fresh, _) = Session::open(client, Fetch::of(topic, 0, 0));
        assert_eq!(client.fetch(stale.poll()).outcome, Err(FetchSessionIdNotFound));
        *stale = fresh;
    });
}

#[test]
fn sigterm_does_not_wait_for_parked_or_stalled_clients() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let (topic, group, batch) = (client.topic(1), client.group(), Batch::sized(1_000_000).encode());
    for _ in 0..10 {
        client.produce_bytes(&topic, 0, batch.clone());
    }
    let [mut polling, mut stalled, mut half_sent] = [(); 3].map(|()| millrace.client());
    let _poll = polling.park(Fetch::of(&topic, 0, 10).wait(FOREVER_MS, 1));
    let _unread = stalled.send(&Fetch::of(&topic, 0, 0).0);
    stalled.await_first_byte();
    half_sent.write(&[0, 0, 1, 0, 0]);
    let (_leader, mut joining) = (client.member(&group).settle(), client.member(&group));
    let _join = joining.start_join();
    client.await_group(&group, "PreparingRebalance", 2);

    let node = millrace.terminate();
    assert_eq!(fs::metadata(only(node.partition_files(&topic, 0, "log"))).unwrap().len(), 10_000_000);
}

#[test]
fn offsets_survive_the_compaction_of_their_topic() {
    let node =
        Stopped::new().set("offsets.topic.num.partitions", 1).set("offsets.topic.segment.bytes", 1 << 20);
    let millrace = node.start();
    let mut client = millrace.client();
    let (topic, group) = (client.topic(2), client.group());
    let bulky = |offset| Commit { metadata: "m".repeat(4000), ..Commit::at(offset) };
    client.commit(&group, &topic, 0, Commit::at(7)).unwrap();
    for offset in 0..300 {
        client.commit(&group, &topic, 1, bulky(offset)).unwrap();
    }
    let offsets = client.await_topic("__consumer_offsets", 1);
    eventually("old commits are cleaned away", || client.records(&offsets, 0).len() < 100);

    let millrace = millrace.kill().start();
    let mut client = millrace.client();
    client.await_coordinator(&group);
    assert_eq!(
        [0, 1].map(|partition| client.committed(&group, &topic, partition)),
        [Ok(Commit::at(7)), Ok(bulky(299))]
    );
}
