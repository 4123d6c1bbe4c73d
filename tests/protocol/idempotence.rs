//! Idempotent producers: ids, sequences, retries and epochs.

use crate::support::*;

/// A new producer, and a new partition for it to write to.
struct Writer {
    client: Client,
    topic: Topic,
    producer: Producer,
}

impl Writer {
    fn new(broker: &Broker) -> Self {
        let mut client = broker.client();
        Self { topic: client.topic(1), producer: client.producer(), client }
    }

    fn send(&mut self, sequence: i32, records: usize) -> Result<i64, ResponseError> {
        let batch = Batch::of(vec!["value"; records]).sent_by(self.producer, sequence);
        self.client.produce(&self.topic, 0, &batch)
    }

    fn end_offset(&mut self) -> i64 {
        self.client.bounds(&self.topic, 0).1
    }
}

#[test]
fn every_version_of_init_producer_id_gives_a_fresh_id() {
    let broker = Broker::start();
    let mut ids = Vec::new();
    for version in broker.versions::<InitProducerIdRequest>() {
        let producer = broker.client().pin::<InitProducerIdRequest>(version).producer();
        assert!(producer.id >= 0 && producer.epoch == 0 && !ids.contains(&producer.id), "{producer:?}");
        ids.push(producer.id);
    }
}

#[test]
fn without_a_transactional_id_init_producer_id_gives_a_new_id_instead_of_a_new_epoch() {
    let broker = Broker::start();
    let mut client = broker.client();
    let old = client.producer();
    let request = new!(InitProducerIdRequest {
        transactional_id: None,
        producer_id: old.id.into(),
        producer_epoch: old.epoch,
    });
    let response = client.call(&request);
    assert_eq!((outcome(response.error_code), response.producer_epoch), (Ok(()), 0));
    assert_ne!(response.producer_id.0, old.id);

    assert_eq!(outcome(client.call(&request.with_producer_epoch(-1)).error_code), Err(InvalidRequest));
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_offset() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    for sequence in (0..12).step_by(2) {
        assert_eq!(writer.send(sequence, 2), Ok(sequence.into()));
    }

    writer.client = broker.client();
    for sequence in (2..12).step_by(2) {
        assert_eq!(writer.send(sequence, 2), Ok(sequence.into()));
    }
    assert_eq!(writer.end_offset(), 12);
}

#[test]
fn a_gap_or_an_overlap_is_out_of_order() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    assert_eq!(writer.send(0, 3), Ok(0));
    for (sequence, records) in [(4, 1), (0, 2), (0, 4), (2, 2)] {
        assert_eq!(writer.send(sequence, records), Err(OutOfOrderSequenceNumber));
    }
    assert_eq!(writer.send(3, 1), Ok(3));
}

#[test]
fn sequences_wrap_between_batches_and_inside_one() {
    let broker = Broker::start();
    for (records, next_sequence) in [(3, 0), (5, 2)] {
        let mut writer = Writer::new(&broker);
        writer.client.append(&writer.topic, 0, &["a log with a record takes any first sequence"]);
        assert_eq!(writer.send(i32::MAX - 2, records), Ok(1));
        assert_eq!(writer.send(next_sequence + 1, 1), Err(OutOfOrderSequenceNumber));
        assert_eq!(writer.send(next_sequence, 1), Ok(1 + records as i64));
        assert_eq!(writer.send(i32::MAX - 2, records), Ok(1), "a retry from before the wrap");
    }
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    assert_eq!(writer.send(0, 1), Ok(0));

    writer.producer.epoch = 1;
    assert_eq!(writer.send(1, 1), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.send(0, 1), Ok(1), "not a retry of the old epoch's batch");

    writer.producer.epoch = 0;
    assert_eq!(writer.send(1, 1), Err(InvalidProducerEpoch));
    assert_eq!(writer.send(0, 1), Err(InvalidProducerEpoch));
    assert_eq!(writer.end_offset(), 2);
}

#[test]
fn an_unknown_producer_may_start_at_any_sequence_once_the_log_has_a_record() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    writer.client.append(&writer.topic, 0, &["from another producer"]);
    assert_eq!(writer.send(7, 1), Ok(1));
    assert_eq!(writer.send(9, 1), Err(OutOfOrderSequenceNumber));
}

#[test]
fn sequences_are_kept_for_each_producer_and_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, producers) = (client.topic(3), [client.producer(), client.producer()]);
    for sequence in 0..2 {
        for partition in 0..3 {
            for (n, producer) in (0..).zip(producers) {
                let batch = Batch::of(["value"]).sent_by(producer, sequence);
                assert_eq!(client.produce(&topic, partition, &batch), Ok(2 * i64::from(sequence) + n));
            }
        }
    }
}

#[test]
fn a_refused_batch_does_not_use_up_its_sequence() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    assert_eq!(writer.send(0, 1), Ok(0));
    let from_the_future = Batch::at([i64::MAX / 2]).sent_by(writer.producer, 1);
    assert_eq!(writer.client.produce(&writer.topic, 0, &from_the_future), Err(InvalidTimestamp));
    assert_eq!(writer.send(2, 1), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.send(1, 1), Ok(1));
}

#[test]
fn a_retry_pipelined_behind_its_original_is_written_once() {
    let broker = Broker::start();
    let Writer { mut client, topic, producer } = Writer::new(&broker);
    let mut pending = Vec::new();
    for (sequence, codec) in (0..).zip(CODECS) {
        let batch = Batch::of(["value"]).compressed(codec).sent_by(producer, sequence);
        let request = produce_request(&topic, [(0, batch.encode())]);
        pending.extend([client.send(&request), client.send(&request)]);
    }
    let offset = |pending| {
        let response: ProduceResponse = client.receive::<ProduceRequest>(pending);
        only(only(response.responses).partition_responses).base_offset
    };
    assert_eq!(pending.into_iter().map(offset).collect::<Vec<_>>(), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(client.bounds(&topic, 0), (0, 5));
}

#[test]
fn a_producer_that_retries_goes_on_in_a_topic_that_was_made_again() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    assert_eq!(writer.send(0, 3), Ok(0));
    assert_eq!(writer.client.delete_topic(&writer.topic.name), Ok(()));
    writer.topic = writer.client.topic_from(creatable(&writer.topic.name, 1, &[]));

    for (sequence, offset) in [(3, 0), (4, 1)] {
        let first = writer.send(sequence, 1);
        assert!(first == Ok(offset) || first == Err(NotEnoughReplicas), "{first:?}");
        assert_eq!(writer.send(sequence, 1), Ok(offset));
    }
    assert_eq!(writer.end_offset(), 2);
}

#[test]
fn a_producer_goes_on_in_a_log_whose_records_were_deleted() {
    let broker = Broker::start();
    let mut writer = Writer::new(&broker);
    assert_eq!(writer.send(0, 3), Ok(0));
    assert_eq!(writer.client.delete_records(&writer.topic, 0, 3), Ok(3));
    assert_eq!(writer.send(3, 1), Ok(3));
}
