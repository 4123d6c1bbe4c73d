//! Transactions in both protocols: what readers see, and what zombies and late requests are told.

use describe_producers_request::TopicRequest;
use write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};

use crate::support::*;

fn in_each_protocol(test: impl Fn(&mut Client, &Topic, Transactor)) {
    let broker = Broker::start();
    for protocol in PROTOCOLS {
        let mut client = broker.client();
        let topic = client.topic(1);
        test(&mut client, &topic, Transactor::new(broker.client(), protocol));
    }
}

fn values(values: &[&str]) -> Vec<String> {
    values.iter().map(|&value| value.into()).collect()
}

#[test]
fn a_reader_of_committed_records_stops_at_an_open_transaction_and_skips_an_aborted_one() {
    in_each_protocol(|client, topic, mut writer| {
        client.append(topic, 0, &["plain"]);
        assert_eq!(writer.write(topic, "aborted"), Ok(1));
        client.append(topic, 0, &["behind"]);
        assert_eq!(client.read_committed(topic, 0), (values(&["plain"]), 1));
        assert_eq!(client.read_committed(topic, 2), (vec![], 1));
        let mut latest = |isolation| {
            let request = list_offsets_request(topic, &[(0, LATEST)]).with_isolation_level(isolation);
            only(only(client.call(&request).topics).partitions).offset
        };
        assert_eq!([latest(0), latest(1)], [3, 1]);

        writer.end(ABORT).unwrap();
        assert_eq!(writer.write(topic, "committed"), Ok(4));
        writer.end(COMMIT).unwrap();
        client.await_stable(topic, 6);
        assert_eq!(client.read_committed(topic, 0).0, ["plain", "behind", "committed"]);
        let mut aborted = |offset| client.fetch(Fetch::of(topic, 0, offset).committed()).only().aborted();
        assert_eq!([aborted(3), aborted(4)], [vec![(writer.producer.id, 1)], vec![]]);
    });
}

#[test]
fn a_marker_ends_the_long_poll_of_a_session_that_reads_committed_records() {
    in_each_protocol(|client, topic, mut writer| {
        writer.write(topic, "held").unwrap();
        let (mut session, first) = Session::open(client, Fetch::of(topic, 0, 0).committed());
        assert_eq!(first.only().batches.len(), 0);
        let pending = client.park(session.poll().committed().wait(FOREVER_MS, 1));
        writer.write(topic, "too").unwrap();
        client.assert_no_response_yet();
        writer.end(ABORT).unwrap();
        let fetched = client.receive_fetch(pending).only();
        assert_eq!((fetched.batches.len(), fetched.aborted()), (3, vec![(writer.producer.id, 0)]));
    });
}

#[test]
fn a_write_that_comes_after_its_marker_is_refused() {
    in_each_protocol(|client, topic, mut writer| {
        writer.write(topic, "first").unwrap();
        let late = writer.produce_request(topic, Record::new("late"));
        writer.end(ABORT).unwrap();
        writer.await_state("CompleteAbort");
        let expected = match writer.protocol {
            Protocol::Old => vec![(7, InvalidTxnState), (11, TransactionAbortable)],
            Protocol::New => vec![(12, InvalidProducerEpoch)],
        };
        for (version, error) in expected {
            assert_eq!(produced(client.call_at(version, &late)), Err(error));
        }
        assert_eq!(client.read_committed(topic, 0), (vec![], 2));
    });
}

#[test]
fn batches_that_wait_for_the_coordinator_keep_their_order() {
    in_each_protocol(|client, topic, mut writer| {
        if writer.protocol == Protocol::Old {
            writer.add(topic, 0).unwrap();
        }
        let send = |sequence| {
            writer.sequence = sequence;
            writer.client.send(&writer.produce_request(topic, Record::new("pipelined")))
        };
        let pending: Vec<_> = (0..5).map(send).collect();
        let offsets: Vec<_> = pending.into_iter().map(|sent| produced(writer.client.receive(sent))).collect();
        assert_eq!(offsets, [0, 1, 2, 3, 4].map(Ok));
        assert_eq!(client.read_committed(topic, 0), (vec![], 0));
    });
}

#[test]
fn a_new_producer_aborts_the_old_ones_transaction_and_fences_it() {
    in_each_protocol(|client, topic, mut zombie| {
        let group = client.group();
        zombie.write(topic, "zombie").unwrap();
        let successor = Transactor::named(client.another(), zombie.protocol, &zombie.id);
        assert_eq!(successor.producer, Producer { epoch: 2, ..zombie.producer });
        assert_eq!(client.read_committed(topic, 0), (vec![], 2));

        let late = zombie.produce_request(topic, Record::new("late"));
        assert_eq!(produced(zombie.client.call(&late)), Err(InvalidProducerEpoch));
        assert_eq!(zombie.send_offset(&zombie.offset_request(&group, topic, 1)), Err(InvalidProducerEpoch));
        assert_eq!(
            [zombie.add(topic, 0), zombie.add_offsets(&group), zombie.end(COMMIT), zombie.init()],
            [Err(ProducerFenced); 4]
        );

        zombie.client.pin::<AddPartitionsToTxnRequest>(1).pin::<AddOffsetsToTxnRequest>(1);
        zombie.client.pin::<EndTxnRequest>(1).pin::<InitProducerIdRequest>(3);
        assert_eq!(
            [zombie.add(topic, 0), zombie.add_offsets(&group), zombie.end(COMMIT), zombie.init()],
            [Err(InvalidProducerEpoch); 4]
        );
    });
}

#[test]
fn an_end_is_told_from_its_retry() {
    in_each_protocol(|_, topic, mut writer| {
        assert_eq!(writer.end(COMMIT), Err(InvalidTxnState), "nothing has begun");
        writer.write(topic, "one").unwrap();
        let (commit, abort) = (writer.end_request(COMMIT), writer.end_request(ABORT));
        writer.end(COMMIT).unwrap();
        assert_eq!(writer.send_end(&abort), Err(InvalidTxnState));
        let retried = writer.send_end(&commit).unwrap();
        if writer.protocol == Protocol::New {
            assert_eq!((retried, retried.epoch), (writer.producer, 1));
            writer.write(topic, "two").unwrap();
            assert_eq!(writer.send_end(&commit), Err(ProducerFenced), "it must not end the next");
        }
        writer.producer.id += 1;
        assert_eq!(writer.end(COMMIT), Err(InvalidProducerIdMapping));
    });
}

#[test]
fn only_the_new_protocol_aborts_what_has_not_begun() {
    in_each_protocol(|_, _, mut writer| {
        let expected = if writer.protocol == Protocol::New { Ok(()) } else { Err(InvalidTxnState) };
        assert_eq!(writer.end(ABORT), expected);
    });
}

#[test]
fn a_transaction_that_is_never_ended_is_aborted() {
    in_each_protocol(|client, topic, mut writer| {
        for refused in [0, 900_001] {
            writer.timeout_ms = refused;
            assert_eq!(writer.init(), Err(InvalidTransactionTimeout));
        }
        writer.timeout_ms = 1000;
        writer.init().unwrap();
        writer.add(topic, 0).unwrap();
        writer.await_state("CompleteAbort");
        assert_eq!(
            client.batches(topic, 0).iter().map(StoredBatch::marker).collect::<Vec<_>>(),
            [Some(ABORT)]
        );
        let expected = if writer.protocol == Protocol::New { InvalidTxnState } else { ProducerFenced };
        assert_eq!(writer.end(COMMIT), Err(expected));
    });
}

#[test]
fn offsets_take_effect_with_their_transaction() {
    in_each_protocol(|client, topic, mut writer| {
        let group = client.group();
        client.commit(&group, topic, 0, Commit::at(1)).unwrap();
        for (offset, commits, expected) in [(5, ABORT, 1), (7, COMMIT, 7)] {
            writer.commit_offset(&group, topic, offset).unwrap();
            assert_eq!(client.committed(&group, topic, 0), Err(UnstableOffsetCommit));
            writer.end(commits).unwrap();
            eventually_eq(|| client.committed(&group, topic, 0).map(|commit| commit.offset), Ok(expected));
        }
    });
}

#[test]
fn offsets_need_a_transaction_and_the_present_generation() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, group) = (client.topic(1), client.group());
    let member = client.member(&group).settle();
    for version in broker.versions::<TxnOffsetCommitRequest>() {
        let mut writer = Transactor::new(broker.client(), Protocol::Old);
        writer.client.pin::<TxnOffsetCommitRequest>(version);
        let request = writer.offset_request(&group, &topic, 1);
        let unadded =
            [Err(InvalidTxnState), Err(TransactionAbortable), Ok(())][version.clamp(3, 5) as usize - 3];
        assert_eq!(writer.send_offset(&request), unadded, "version {version}");
        writer.add_offsets(&group).unwrap();
        assert_eq!(writer.send_offset(&request), Ok(()));
        if version >= 3 {
            let request = request.with_member_id(text(&member.id())).with_generation_id(member.generation);
            assert_eq!(writer.send_offset(&request), Ok(()));
            assert_eq!(writer.send_offset(&request.clone().with_generation_id(9)), Err(IllegalGeneration));
            assert_eq!(writer.send_offset(&request.with_member_id(text("nobody"))), Err(UnknownMemberId));
        }
    }
}

#[test]
fn one_unknown_partition_keeps_the_others_out() {
    let broker = Broker::start();
    let (topic, mut writer) = (broker.client().topic(1), Transactor::new(broker.client(), Protocol::Old));
    for version in 0..=3 {
        let response = writer.client.call_at(version, &writer.add_request(&topic, &[0, 1]));
        let results = only(response.results_by_topic_v3_and_below).results_by_partition;
        let codes = sorted(results.iter().map(|it| (it.partition_index, it.partition_error_code)));
        assert_eq!(codes, [(0, OperationNotAttempted.code()), (1, UnknownTopicOrPartition.code())]);
    }
    assert_eq!(&*writer.describe().transaction_state, "Empty");
}

#[test]
fn transactions_are_described_and_listed() {
    in_each_protocol(|client, topic, mut writer| {
        writer.write(topic, "open").unwrap();
        let described = writer.describe();
        assert_eq!((&*described.transaction_state, described.transaction_timeout_ms), ("Ongoing", 60_000));
        let partitions = only(described.topics);
        assert_eq!((partitions.topic.as_str(), partitions.partitions), (&*topic.name, vec![0]));

        let own = new!(ListTransactionsRequest { producer_id_filters: vec![writer.producer.id.into()] });
        let mut count = |request: ListTransactionsRequest| {
            let response = client.call(&request);
            outcome(response.error_code)
                .map(|()| (response.transaction_states.len(), response.unknown_state_filters.len()))
        };
        let in_states =
            |states: &[&str]| own.clone().with_state_filters(states.iter().map(|it| text(it)).collect());
        let matching = |pattern: &str| own.clone().with_transactional_id_pattern(Some(text(pattern)));
        assert_eq!(
            [count(in_states(&["Ongoing", "Odd"])), count(in_states(&["Empty"]))],
            [Ok((1, 1)), Ok((0, 0))]
        );
        assert_eq!([count(matching("trans.*")), count(matching("trans"))], [Ok((1, 0)), Ok((0, 0))]);
        assert_eq!(count(matching("(")), Err(InvalidRegularExpression));
        assert_eq!(count(own.clone().with_duration_filter(3_600_000)), Ok((0, 0)));

        writer.id += "-unknown";
        assert_eq!(outcome(writer.describe().error_code), Err(TransactionalIdNotFound));
    });
}

#[test]
fn an_operator_finds_an_open_transaction_and_aborts_it_in_the_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<WriteTxnMarkersRequest>() {
        let (topic, mut writer) = (client.topic(1), Transactor::new(broker.client(), Protocol::Old));
        writer.init().unwrap();
        writer.write(&topic, "hanging").unwrap();
        let topics = vec![new!(TopicRequest { name: text(&topic.name), partition_indexes: vec![0] })];
        let described = only(only(client.call(&new!(DescribeProducersRequest { topics })).topics).partitions);
        let found = only(described.active_producers);
        assert_eq!(
            (
                found.producer_epoch,
                found.last_sequence,
                found.coordinator_epoch,
                found.current_txn_start_offset
            ),
            (1, 0, -1, 0)
        );

        let mut abort = |producer_epoch, coordinator_epoch| {
            let topics =
                vec![new!(WritableTxnMarkerTopic { name: text(&topic.name), partition_indexes: vec![0] })];
            let marker = new!(WritableTxnMarker {
                producer_id: found.producer_id,
                producer_epoch,
                coordinator_epoch,
                topics
            });
            let response = client.call_at(version, &new!(WriteTxnMarkersRequest { markers: vec![marker] }));
            outcome(only(only(only(response.markers).topics).partitions).error_code)
        };
        assert_eq!(
            [abort(0, 5), abort(1, 5), abort(1, 4)],
            [Err(InvalidProducerEpoch), Ok(()), Err(TransactionCoordinatorFenced)]
        );
        assert_eq!(client.read_committed(&topic, 0), (vec![], 2));
    }
}

#[test]
fn a_transaction_completes_though_its_topic_was_deleted() {
    in_each_protocol(|client, topic, mut writer| {
        writer.write(topic, "gone").unwrap();
        client.delete_topic(&topic.name).unwrap();
        writer.end(COMMIT).unwrap();
        writer.await_state("CompleteCommit");
    });
}

#[test]
fn compaction_drops_an_aborted_value_and_keeps_the_one_before() {
    let broker = Broker::start();
    let mut client = broker.client();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let (topic, mut writer) =
        (client.topic_with(1, &settings), Transactor::new(broker.client(), Protocol::New));
    for (value, commits) in [("old", COMMIT), ("kept", COMMIT), ("aborted", ABORT)] {
        writer.write_to(&mut client, &topic, Record::keyed("key", value)).unwrap();
        writer.end(commits).unwrap();
    }
    let stored = || {
        client.produce(&topic, 0, &Batch::new([Record::keyed("filler", "")])).unwrap();
        let records = client.records(&topic, 0).into_iter().filter(|it| it.key.as_deref() == Some(b"key"));
        records.map(|record| record.value_text()).collect::<Vec<_>>()
    };
    eventually_eq(stored, ["kept"]);
}

#[test]
fn clients_are_told_to_use_the_newer_protocols() {
    let response = Broker::start().client().call(&new!(ApiVersionsRequest {
        client_software_name: text("a"),
        client_software_version: text("1")
    }));
    let level =
        |name| response.finalized_features.iter().find(|it| &*it.name == name).map(|it| it.max_version_level);
    assert_eq!([level("transaction.version"), level("group.version")], [Some(2), Some(1)]);
}

#[test]
fn a_refused_batch_of_a_later_epoch_fences_nobody() {
    let broker = Broker::start();
    for protocol in PROTOCOLS {
        let (topic, mut writer) = (broker.client().topic(1), Transactor::new(broker.client(), protocol));
        writer.producer.epoch += 5;
        let impostor = writer.produce_request(&topic, Record::new("refused"));
        assert!(produced(writer.client.call(&impostor)).is_err());
        writer.producer.epoch -= 5;
        assert_eq!(writer.write(&topic, "taken"), Ok(0));
    }
}
