//! Limits and timers that need settings of their own, and what bad clients may cost.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::bad_requests::fatal_requests;
use crate::support::*;

#[test]
fn each_fatal_request_costs_one_log_line() {
    let millrace = Millrace::start();
    // Another thread writes the log.
    eventually("the start is logged", || has_line(&millrace.node.log(), &["started", "cores="]));
    let lines_at_start = millrace.node.log().lines().count();
    let mut peers = Vec::new();
    for (what, bytes) in fatal_requests() {
        let mut client = millrace.client();
        client.write(&bytes);
        client.assert_closed();
        peers.push((what, client.socket.local_addr().unwrap().to_string()));
    }
    eventually("the lines are written", || {
        millrace.node.log().lines().count() >= lines_at_start + peers.len()
    });
    let log = millrace.node.log();
    for (what, peer) in &peers {
        assert!(log.contains(peer), "{what} was not logged with its peer");
    }
    assert_eq!(log.lines().count() - lines_at_start, peers.len());
}

#[test]
fn a_clients_text_cannot_forge_a_log_line() {
    let millrace = Stopped::new().set("millrace.log.level", "debug").start();
    let mut client = millrace.client();
    let forged = "name\nFORGED \u{1b}[31m";
    client.await_coordinator(forged);
    client.member(forged).with_instance(forged).settle().leave().unwrap();
    assert_eq!(client.create_topic(creatable(forged, 1, &[(forged, forged)])), Err(InvalidTopicException));

    let log = millrace.terminate().log();
    assert!(!log.contains("\nFORGED") && !log.contains('\u{1b}'));
}

#[test]
fn many_partitions_under_an_impossible_name_end_the_connection() {
    let millrace = Millrace::start();
    let topic = Topic { name: "x".repeat(30_000), ..millrace.client().topic(1) };
    let queries = |count| list_offsets_request(&topic, &(0..count).map(|it| (it, -1)).collect::<Vec<_>>());
    assert!(millrace.client().try_call(&queries(1)).is_ok());
    assert!(millrace.client().try_call(&queries(1000)).is_err());
}

#[test]
fn a_producers_debt_follows_it_to_a_new_connection() {
    let millrace = Millrace::start();
    let mut admin = millrace.client();
    let (topic, id) = (admin.topic(1), admin.limited_id("producer_byte_rate", 10_000.0));
    let start = Instant::now();
    assert!(millrace.client().with_id(&id).throttle_after_producing(&topic, 110_000) >= 1000);
    millrace.client().with_id(&id).throttle_after_producing(&topic, 100);
    assert!(start.elapsed() >= Duration::from_millis(1000));
}

#[test]
fn a_batch_that_inflates_without_end_is_refused() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(1);

    // One record whose value is a gibibyte of zeros, as zstd frames of a mebibyte each.
    let zstd = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).unwrap();
    let (record_length, value_length) = (b"\x94\x80\x80\x80\x08", b"\x80\x80\x80\x80\x08");
    let mut bytes = Batch::of([""]).compressed(Compression::Zstd).encode();
    bytes.truncate(Batch::HEADER_BYTES);
    bytes.extend(zstd(&[&record_length[..], b"\0\0\0\x01", value_length].concat()));
    bytes.extend(zstd(&vec![0; 1 << 20]).repeat(1024));
    bytes.extend(zstd(b"\0"));

    assert_ne!(outcome(client.produce_bytes(&topic, 0, reseal(bytes)).error_code), Ok(()));
    assert_eq!(client.produce(&topic, 0, &Batch::of(["good"])), Ok(0));
    assert!(millrace.peak_resident_bytes() < 512 << 20);
}

#[test]
fn a_reader_that_never_reads_holds_bounded_memory() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    // Batches small enough that a broker would copy them rather than send them from the file.
    let topic = client.topic(20);
    client
        .call(&produce_request(&topic, (0..20).map(|partition| (partition, Batch::sized(10_000).encode()))));
    let before = millrace.peak_resident_bytes();

    // Their responses come to 600 MB. The broker may stop taking them at any point.
    let mut greedy = millrace.client();
    let (frame, _) = greedy.frame(4, &Fetch::of_all(&topic, 0..20).0);
    greedy.socket.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let _ = greedy.socket.write_all(&frame.repeat(3000));
    greedy.await_first_byte();

    for mut bystander in [(); 6].map(|()| millrace.client()) {
        for _ in 0..20 {
            assert_eq!(bystander.fetch(Fetch::of(&topic, 0, 0)).batch_counts(), [(0, 1)]);
        }
    }
    assert!(millrace.peak_resident_bytes() - before < 64 << 20);
}

#[test]
fn requests_larger_together_than_the_memory_budget_all_get_their_turn() {
    let node = Stopped::new().set("socket.request.max.bytes", 1 << 20);
    let millrace = node.set("queued.max.request.bytes", 1 << 20).start();
    let topic = millrace.client().topic(3);
    let batch = Batch::sized(600_000).encode();
    std::thread::scope(|scope| {
        for n in 0..6 {
            let (mut client, topic, batch) = (millrace.client(), &topic, &batch);
            scope.spawn(move || {
                for _ in 0..4 {
                    assert_eq!(client.produce_bytes(topic, n % 3, batch.clone()).error_code, 0);
                }
            });
        }
    });
    assert_eq!([0, 1, 2].map(|partition| millrace.client().bounds(&topic, partition)), [(0, 8); 3]);
}

#[test]
fn an_idle_connection_is_closed_but_not_one_that_waits_for_a_response() {
    let millrace = Stopped::new().set("connections.max.idle.ms", 1500).start();
    let topic = millrace.client().topic(1);
    let mut waiting = millrace.client();
    let pending = waiting.park(Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1));
    millrace.client().assert_closed();

    millrace.client().append(&topic, 0, &["news"]);
    assert_eq!(waiting.receive_fetch(pending).only().values(), ["news"]);
}

#[test]
fn the_brokers_fetch_limit_caps_the_clients() {
    let millrace = Stopped::new().set("fetch.max.bytes", 2500).start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    for _ in 0..4 {
        client.produce(&topic, 0, &Batch::sized(1000)).unwrap();
    }
    let more_than_it_may_have = Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 2000);
    assert_eq!(client.fetch(more_than_it_may_have).batch_counts(), [(0, 2)]);
}

#[test]
fn a_full_session_cache_serves_newcomers_without_a_session() {
    let node = Stopped::new().set("max.incremental.fetch.session.cache.slots", 2).set("millrace.cores", 1);
    let millrace = node.start();
    let mut client = millrace.client();
    let topic = client.topic(2);
    let mut sessions = [(); 2].map(|()| Session::open(&mut client, Fetch::of(&topic, 0, 0)).0);

    let larger = client.fetch(Fetch::of_all(&topic, 0..2).session(0, 0));
    assert_eq!((larger.session_id, larger.batch_counts()), (0, vec![(0, 0), (1, 0)]));
    for session in &mut sessions {
        assert_eq!(client.fetch(session.poll()).batch_counts(), []);
    }

    client.fetch(Fetch::default().session(sessions[0].id, -1));
    Session::open(&mut client, Fetch::of_all(&topic, 0..2));
}

#[test]
fn an_idle_producer_is_forgotten_and_may_then_resume_at_any_sequence() {
    let node = Stopped::new().set("producer.id.expiration.ms", 200);
    let millrace = node.set("producer.id.expiration.check.interval.ms", 50).start();
    let mut client = millrace.client();
    let (topic, producer) = (client.topic(1), client.producer());
    let batch = |sequence| Batch::of(["value"]).sent_by(producer, sequence);
    assert_eq!(client.produce(&topic, 0, &batch(0)), Ok(0));
    eventually_eq(|| client.produce(&topic, 0, &batch(7)), Ok(1));
}

/// sarama sends no timestamp.
#[test]
fn a_producers_own_timestamps_do_not_age_it() {
    let node = Stopped::new().set("producer.id.expiration.check.interval.ms", 10);
    let millrace = node.start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    for (offset, timestamp) in [(0, -1), (1, 1000)] {
        let batch = Batch::at([timestamp]).sent_by(client.producer(), 0);
        assert_eq!(client.produce(&topic, 0, &batch), Ok(offset));
        // A long poll lets several checks for expiry go by.
        client.fetch(Fetch::of(&topic, 0, offset + 1).wait(200, 1));
        assert_eq!(client.produce(&topic, 0, &batch), Ok(offset), "the retry should be recognised");
    }
}

#[test]
fn with_a_file_groups_have_kafkas_session_limits_and_initial_delay() {
    let millrace = Stopped::new().file(Some("node.id=1\noffsets.topic.replication.factor=1\n")).start();
    let mut client = millrace.client();
    let group = client.group();
    let mut member = client.member(&group);
    let too_short = member.request.clone().with_session_timeout_ms(5999);
    assert_eq!(outcome(client.call(&too_short).error_code), Err(InvalidSessionTimeout));

    member.request.session_timeout_ms = 6000;
    let start = Instant::now();
    member.join().unwrap();
    assert!(start.elapsed() >= Duration::from_millis(2900), "joined after {:?}", start.elapsed());
}

#[test]
fn an_old_clients_retention_time_is_honoured_and_minus_one_means_the_brokers() {
    let millrace = Stopped::new().set("offsets.retention.check.interval.ms", 100).start();
    let mut client = millrace.client();
    let (topic, group) = (client.topic(2), client.group());
    for (partition, retention_ms) in [(0, -1), (1, 1)] {
        let request = commit_request(4, &group, &topic, &[(partition, Commit::at(1))]);
        let outcomes =
            client.pin::<OffsetCommitRequest>(4).send_commit(&request.with_retention_time_ms(retention_ms));
        assert_eq!(outcomes, [Ok(())]);
    }
    eventually_eq(|| client.committed(&group, &topic, 1), Ok(Commit::none()));
    assert_eq!(client.committed(&group, &topic, 0), Ok(Commit::at(1)));
}

#[test]
fn a_full_group_turns_newcomers_away() {
    let millrace = Stopped::new().set("group.max.size", 1).start();
    let mut client = millrace.client();
    let group = client.group();
    let mut member = client.member(&group).settle();
    assert_eq!(outcome(client.call(&client.member(&group).request).error_code), Err(GroupMaxSizeReached));
    assert_eq!(member.heartbeat(), Ok(()));
}

#[test]
fn creating_on_first_use_and_deleting_can_be_turned_off() {
    let node = Stopped::new().set("auto.create.topics.enable", false).set("delete.topic.enable", false);
    let millrace = node.start();
    let mut client = millrace.client();
    let asked = only(client.call(&metadata_request(&["wanted"], true)).topics);
    assert_eq!(outcome(asked.error_code), Err(UnknownTopicOrPartition));
    assert_eq!(client.create_topic(creatable("wanted", 1, &[])), Ok(()));
    assert_eq!(client.delete_topic("wanted"), Err(TopicDeletionDisabled));

    let group = client.group();
    assert_eq!(client.member(&group).settle().heartbeat(), Ok(()), "the offsets topic is made regardless");
}

#[test]
fn partitions_may_outnumber_the_open_files() {
    const PARTITIONS: i32 = 300;
    let millrace = Stopped::new().limit_open_files(200).start();
    let mut client = millrace.client();
    let topic = client.topic(PARTITIONS);
    for _ in 0..2 {
        client.call(&produce_request(&topic, (0..PARTITIONS).map(|n| (n, Batch::of(["a"]).encode()))));
    }
    let millrace = millrace.kill().start();
    let fetched = millrace.client().fetch(Fetch::of_all(&topic, 0..PARTITIONS).wait(FOREVER_MS, 1));
    assert_eq!(fetched.batch_counts(), (0..PARTITIONS).map(|n| (n, 2)).collect::<Vec<_>>());
}

#[test]
fn senders_that_only_announce_large_requests_do_not_keep_the_budget() {
    let limits =
        Stopped::new().set("socket.request.max.bytes", 1 << 20).set("queued.max.request.bytes", 1 << 20);
    let millrace = limits.set("millrace.cores", 1).start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    let mut hog = millrace.client();
    hog.append(&topic, 0, &["it is being served"]);
    hog.write(&(1_i32 << 20).to_be_bytes());
    client.append(&topic, 0, &["small ones need no budget"]);
    assert_eq!(client.produce(&topic, 0, &Batch::sized(100_000)), Ok(2));
    hog.assert_closed();
}

#[test]
fn a_session_of_partitions_that_do_not_exist_is_not_kept() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(1);
    assert_ne!(client.fetch(Fetch::of_all(&topic, 0..3).session(0, 0)).session_id, 0);
    assert_eq!(client.fetch(Fetch::of_all(&topic, 0..3000).session(0, 0)).session_id, 0);
    let (frame, _) = client.frame(4, &Fetch::of_all(&topic, 0..60_000).0);
    client.write(&frame);
    client.assert_closed();
}

#[test]
fn a_produce_behind_an_abandoned_long_poll_is_still_appended() {
    let millrace = Millrace::start();
    let mut client = millrace.client();
    let topic = client.topic(2);
    let mut leaver = millrace.client();
    let mut produce = produce_request(&topic, [(1, Batch::of(["last words"]).encode())]);
    produce.acks = 0;
    let frames =
        [leaver.frame(4, &Fetch::of(&topic, 0, 0).wait(FOREVER_MS, 1).0).0, leaver.frame(7, &produce).0];
    leaver.write(&frames.concat());
    drop(leaver);
    eventually_eq(|| client.values(&topic, 1), ["last words"]);
}
