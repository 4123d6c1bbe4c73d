//! Incremental fetch sessions (KIP-227).

use std::time::{Duration, Instant};

use crate::support::*;

#[track_caller]
fn assert_rejected(fetched: Fetched, error: ResponseError) {
    assert_eq!((fetched.outcome, fetched.session_id, fetched.partitions.len()), (Err(error), 0, 0));
}

#[test]
fn in_every_version_responses_name_only_what_changed() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<FetchRequest>().filter(|&version| version >= 7) {
        let topic = client.pin::<FetchRequest>(version).topic(3);
        let (mut session, full) = Session::open(&mut client, Fetch::of_all(&topic, 0..3));
        assert_eq!(full.batch_counts(), [(0, 0), (1, 0), (2, 0)]);

        let idle = client.call(&session.poll().0);
        assert_eq!((idle.error_code, idle.session_id, idle.responses), (0, session.id, vec![]));

        client.append(&topic, 1, &["news"]);
        assert_eq!(client.fetch(session.poll()).batch_counts(), [(1, 1)]);
        assert_eq!(client.fetch(session.next(Fetch::of(&topic, 1, 1))).batch_counts(), []);
    }
}

#[test]
fn only_the_client_moves_a_fetch_offset() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a", "b"]);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 0));
    for _ in 0..2 {
        assert_eq!(client.fetch(session.poll()).only().values(), ["a", "b"]);
    }
    assert_eq!(client.fetch(session.next(Fetch::of(&topic, 0, 2))).batch_counts(), []);
    assert_eq!(client.fetch(session.next(Fetch::of(&topic, 0, 1))).only().values(), ["b"]);
}

#[test]
fn a_request_that_names_nothing_waits_on_the_sessions_partitions() {
    let broker = Broker::start();
    let (mut reader, mut writer) = (broker.client(), broker.client());
    let topic = writer.topic(3);
    let (mut session, _) = Session::open(&mut reader, Fetch::of_all(&topic, 0..3));

    let start = Instant::now();
    assert_eq!(reader.fetch(session.poll().wait(200, 1)).batch_counts(), []);
    assert!(start.elapsed() >= Duration::from_millis(190), "answered after {:?}", start.elapsed());

    for partition in 0..3 {
        let pending = reader.park(session.poll().wait(FOREVER_MS, 1));
        writer.append(&topic, partition, &["news"]);
        assert_eq!(reader.receive_fetch(pending).batch_counts(), [(partition, 1)]);
        reader.fetch(session.next(Fetch::of(&topic, partition, 1)));
    }
}

#[test]
fn partitions_are_added_and_forgotten_and_forgetting_the_last_closes_the_session() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (first, second) = (client.topic(1), client.topic(2));
    let (mut session, _) = Session::open(&mut client, Fetch::of(&first, 0, 0));
    assert_eq!(client.fetch(session.next(Fetch::of(&second, 1, 0))).batch_counts(), [(1, 0)]);

    client.append(&first, 0, &["forgotten"]);
    client.append(&second, 1, &["wanted"]);
    let fetched = client.fetch(session.next(Fetch::default().forget(&first, 0).forget(&second, 0)));
    assert_eq!(fetched.only().values(), ["wanted"]);

    let last = client.fetch(session.next(Fetch::default().forget(&second, 1)).wait(FOREVER_MS, 1));
    assert_eq!((last.session_id, last.batch_counts()), (0, vec![]));
    assert_rejected(client.fetch(session.poll()), FetchSessionIdNotFound);
}

#[test]
fn epoch_minus_one_is_a_full_fetch_that_closes_the_session() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2);
    let (mut session, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..2));
    let closing = client.fetch(Fetch::of(&topic, 1, 0).session(session.id, -1));
    assert_eq!((closing.session_id, closing.batch_counts()), (0, vec![(1, 0)]));
    assert_rejected(client.fetch(session.poll()), FetchSessionIdNotFound);
}

#[test]
fn epoch_zero_is_a_full_fetch_that_replaces_the_session() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2);
    let (mut old, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..2));
    let replacing = broker.client().fetch(Fetch::of(&topic, 1, 0).session(old.id, 0));
    assert_eq!(replacing.batch_counts(), [(1, 0)]);
    assert!(replacing.session_id > 0 && replacing.session_id != old.id);

    assert_rejected(client.fetch(old.poll()), FetchSessionIdNotFound);
    assert_eq!(client.fetch(Fetch::default().session(replacing.session_id, 1)).batch_counts(), []);
}

#[test]
fn a_full_fetch_may_name_a_session_that_does_not_exist() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for id in [12_345, i32::MAX / 2, -7] {
        assert_eq!(client.fetch(Fetch::of(&topic, 0, 0).session(id, -1)).batch_counts(), [(0, 0)]);
        assert!(client.fetch(Fetch::of(&topic, 0, 0).session(id, 0)).session_id > 0);
    }
}

#[test]
fn an_unknown_id_is_rejected() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for id in [0, 12_345, i32::MAX / 2, -7] {
        let fetch = Fetch::of(&topic, 0, 0).session(id, 1).wait(FOREVER_MS, 1);
        assert_rejected(client.fetch(fetch), FetchSessionIdNotFound);
    }
}

#[test]
fn a_wrong_epoch_is_rejected_and_leaves_the_session_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 0));
    client.fetch(session.poll());
    for epoch in [1, 3, -2] {
        assert_rejected(client.fetch(Fetch::default().session(session.id, epoch)), InvalidFetchSessionEpoch);
    }
    assert_eq!(client.fetch(session.poll()).batch_counts(), []);
}

#[test]
fn a_session_cannot_switch_between_names_and_ids() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    for (opened_at, switched_to) in [(12, 13), (13, 12)] {
        let (mut session, _) = Session::open(client.pin::<FetchRequest>(opened_at), Fetch::of(&topic, 0, 0));
        client.pin::<FetchRequest>(switched_to);
        assert_rejected(client.fetch(Fetch::default().session(session.id, 9)), InvalidFetchSessionEpoch);
        assert_rejected(client.fetch(session.poll()), FetchSessionTopicIdError);
    }
}

#[test]
fn a_session_follows_its_client_over_reconnects() {
    let broker = Broker::start();
    let mut writer = broker.client();
    let topic = writer.topic(3);
    let (mut session, _) = Session::open(&mut broker.client(), Fetch::of_all(&topic, 0..3));
    // The connections stay open together, so they are spread over the cores.
    for (n, reader) in (0..).zip(&mut [(); 6].map(|()| broker.client())) {
        let (partition, offset) = (n % 3, i64::from(n / 3));
        let pending = reader.send(&session.poll().wait(FOREVER_MS, 1).0);
        writer.append(&topic, partition, &["news"]);
        assert_eq!(reader.receive_fetch(pending).batch_counts(), [(partition, 1)]);
        assert_eq!(reader.fetch(session.next(Fetch::of(&topic, partition, offset + 1))).batch_counts(), []);
    }
}

#[test]
fn the_epoch_moves_when_a_request_arrives_not_when_it_is_answered() {
    let broker = Broker::start();
    let (mut abandoned, mut client) = (broker.client(), broker.client());
    let topic = client.topic(1);
    let (mut session, _) = Session::open(&mut abandoned, Fetch::of(&topic, 0, 0));
    let _parked = abandoned.park(session.poll().wait(FOREVER_MS, 1));

    let next = session.poll();
    eventually_eq(|| client.fetch(next.clone()).outcome, Ok(()));
    client.append(&topic, 0, &["news"]);
    assert_eq!(client.fetch(session.poll().wait(FOREVER_MS, 1)).only().values(), ["news"]);
}

#[test]
fn a_new_high_watermark_alone_is_reported_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(2);
    let (mut session, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..2).partition_max_bytes(1));
    client.append(&topic, 0, &["uses up the response"]);
    client.append(&topic, 1, &["does not fit"]);

    let fetched = client.fetch(session.poll());
    assert_eq!(fetched.batch_counts(), [(0, 1), (1, 0)]);
    assert!(fetched.partitions.iter().all(|partition| partition.data.high_watermark == 1));
    assert_eq!(client.fetch(session.poll()).batch_counts(), [(1, 1)], "0 has no room now, and no news");
}

#[test]
fn a_high_watermark_that_moves_during_a_wait_is_still_reported() {
    let broker = Broker::start();
    let (mut reader, mut writer) = (broker.client(), broker.client());
    let (topic, batch) = (writer.topic(3), Batch::sized(1000));
    let no_room_for_1 = Fetch::of_all(&topic, 0..2).partition_max_bytes(1).and(&topic, 2, 0);
    let (mut session, _) = Session::open(&mut reader, no_room_for_1);
    writer.produce(&topic, 0, &batch).unwrap();

    let pending = reader.park(session.poll().wait(FOREVER_MS, 2001));
    writer.produce(&topic, 1, &batch).unwrap();
    reader.assert_no_response_yet();
    writer.produce(&topic, 2, &Batch::sized(2000)).unwrap();
    assert_eq!(reader.receive_fetch(pending).batch_counts(), [(0, 1), (1, 0), (2, 1)]);
}

#[test]
fn a_new_log_start_alone_is_reported_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a", "b"]);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 2));
    assert_eq!(client.delete_records(&topic, 0, 1), Ok(1));
    assert_eq!(client.fetch(session.poll()).only().data.log_start_offset, 1);
    assert_eq!(client.fetch(session.poll()).batch_counts(), []);
}

#[test]
fn an_error_is_reported_every_time_and_so_is_its_end() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 0));
    for fetch in [Fetch::of(&topic, 0, 9), Fetch::default()] {
        assert_eq!(
            client.fetch(session.next(fetch).wait(FOREVER_MS, 1)).only().outcome,
            Err(OffsetOutOfRange)
        );
    }
    assert_eq!(client.fetch(session.next(Fetch::of(&topic, 0, 0))).batch_counts(), [(0, 0)]);
    assert_eq!(client.fetch(session.poll()).batch_counts(), []);
}

#[test]
fn a_diverging_epoch_alone_is_reported() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(1);
    client.append(&topic, 0, &["a"]);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&topic, 0, 1));
    let diverged = Fetch::of(&topic, 0, 5).each_partition(|partition| partition.last_fetched_epoch = 0);
    assert_eq!(client.fetch(session.next(diverged)).only().data.diverging_epoch.end_offset, 1);
}

#[test]
fn backlogged_partitions_take_turns() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(3);
    let (mut session, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..3));
    for n in 0..9 {
        client.produce(&topic, n % 3, &Batch::sized(1000)).unwrap();
    }

    let (mut turns, mut moved) = (Vec::new(), Fetch::default());
    for _ in 0..9 {
        let mut fetched = client.fetch(session.next(moved).max_bytes(1000)).partitions;
        fetched.retain(|partition| !partition.batches.is_empty());
        let served = only(fetched);
        moved = Fetch::of(&topic, served.data.partition_index, only(served.batches).next_offset);
        turns.push(served.data.partition_index);
    }
    assert_eq!(turns, [0, 1, 2, 0, 1, 2, 0, 1, 2]);
}

#[test]
fn a_partition_that_is_created_later_starts_to_serve() {
    let broker = Broker::start();
    let mut client = broker.client();
    let future = Topic::unknown();
    let (mut session, full) = Session::open(client.pin::<FetchRequest>(12), Fetch::of(&future, 0, 0));
    assert_eq!(full.only().outcome, Err(UnknownTopicOrPartition));

    let topic = client.topic_from(creatable(&future.name, 1, &[]));
    client.append(&topic, 0, &["born"]);
    assert_eq!(client.fetch(session.poll()).only().values(), ["born"]);
}

#[test]
fn a_recreated_topic_is_never_read_under_its_old_id() {
    let broker = Broker::start();
    let mut client = broker.client();
    let old = client.topic(1);
    let (mut session, _) = Session::open(&mut client, Fetch::of(&old, 0, 0));
    client.delete_topic(&old.name).unwrap();
    let new = client.topic_from(creatable(&old.name, 1, &[]));
    client.append(&new, 0, &["new"]);

    assert_eq!(client.fetch(session.poll().wait(FOREVER_MS, 1)).only().outcome, Err(InconsistentTopicId));
    assert_eq!(client.fetch(Fetch::of(&old, 0, 0)).only().outcome, Err(UnknownTopicId));
    let switched = session.next(Fetch::of(&new, 0, 0).forget(&old, 0));
    assert_eq!(client.fetch(switched).only().values(), ["new"]);
}

#[test]
fn an_incremental_reader_sees_exactly_what_was_written() {
    const PARTITIONS: usize = 8;
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.topic(PARTITIONS as i32);
    let mut random = fastrand::Rng::with_seed(227);
    let (mut written, mut read) = (vec![Vec::new(); PARTITIONS], vec![Vec::new(); PARTITIONS]);
    let (mut session, _) = Session::open(&mut client, Fetch::of_all(&topic, 0..PARTITIONS as i32));
    let mut moved = Fetch::default();

    for round in 0.. {
        for n in 0..if round < 60 { random.usize(..5) } else { 0 } {
            let (partition, value) = (random.usize(..PARTITIONS), format!("{round}.{n}"));
            client.append(&topic, partition as i32, &[&value]);
            written[partition].push(value);
        }
        let fetched = client.fetch(session.next(std::mem::take(&mut moved)).max_bytes(random.i32(1..300)));
        for partition in fetched.partitions.iter().filter(|partition| !partition.batches.is_empty()) {
            let index = partition.data.partition_index;
            read[index as usize].extend(partition.values());
            moved = moved.and(&topic, index, read[index as usize].len() as i64);
        }
        if round >= 60 && moved.0.topics.is_empty() {
            break;
        }
    }
    assert_eq!(read, written);
}
