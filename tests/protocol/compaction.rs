//! Compacted topics.

use crate::support::*;

const MINUTE: i64 = 60_000;

/// A compacted partition whose segments the test rolls, by writing timestamps that leap ahead.
struct Compacted {
    client: Client,
    topic: Topic,
    clock: i64,
}

impl Compacted {
    fn new(broker: &Broker, configs: &[(&str, &str)]) -> Self {
        let mut all =
            vec![("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0")];
        all.retain(|(key, _)| configs.iter().all(|(other, _)| key != other));
        all.extend(configs);
        let mut client = broker.client();
        Self { topic: client.topic_with(1, &all), client, clock: now_ms() - 600 * MINUTE }
    }

    /// A batch from words like `key=value`, or a bare `key` for a tombstone.
    fn batch(&self, records: &str) -> Batch {
        Batch::new(records.split(' ').map(|word| {
            let record =
                word.split_once('=').map_or_else(|| Record::tombstone(word), |(k, v)| Record::keyed(k, v));
            Record { timestamp: self.clock, ..record }
        }))
    }

    fn send(&mut self, batch: Batch) -> Result<i64, ResponseError> {
        self.client.produce(&self.topic, 0, &batch)
    }

    fn write(&mut self, records: &str) {
        self.send(self.batch(records)).unwrap();
    }

    /// Writes to a new segment, so that all before it can be cleaned.
    fn roll_and_write(&mut self, records: &str) {
        self.clock += 2 * MINUTE;
        self.write(records);
    }

    /// The log as words like `offset:key=value`.
    fn contents(&mut self) -> String {
        let word = |record: Record| {
            let key = String::from_utf8_lossy(record.key.as_deref().unwrap());
            let value = record.value.as_ref().map(|_| format!("={}", record.value_text()));
            format!("{}:{key}{}", record.offset, value.unwrap_or_default())
        };
        self.client.records(&self.topic, 0).into_iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn await_contents(&mut self, expected: &str) {
        eventually_eq(|| self.contents(), expected);
    }
}

/// Returns once the cleaner has done work that became due after this call began.
fn await_cleaner(broker: &Broker) {
    let mut witness = Compacted::new(broker, &[]);
    witness.write("a=1 a=2");
    witness.roll_and_write("end=1");
    witness.await_contents("1:a=2 2:end=1");
}

#[test]
fn the_latest_value_of_each_key_stays_at_its_offset_and_the_active_segment_is_left_alone() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[]);
    log.write("a=1 b=1 c=1");
    log.write("a=2");
    log.roll_and_write("b=2 a=3");
    log.roll_and_write("c=2 c=3");
    log.await_contents("2:c=1 4:b=2 5:a=3 6:c=2 7:c=3");
    assert_eq!(log.client.bounds(&log.topic, 0), (0, 8));

    log.roll_and_write("end=1");
    log.await_contents("4:b=2 5:a=3 7:c=3 8:end=1");
    for gone in 0..4 {
        assert_eq!(
            log.client.fetch(Fetch::of(&log.topic, 0, gone)).only().values()[0],
            "2",
            "from offset {gone}"
        );
    }
    assert_eq!(log.client.list_offset(&log.topic, 0, 0).unwrap().offset, 4);
}

#[test]
fn a_cleaned_batch_keeps_its_codec_timestamps_and_headers() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[]);
    let mut survivors = Vec::new();
    for codec in CODECS {
        let mut batch = log.batch(&format!("{codec:?}=old {codec:?}=new")).compressed(codec);
        batch.records[0].timestamp -= 5;
        batch.records[1].headers.push(("header".into(), Some("kept".into())));
        let offset = log.send(batch.clone()).unwrap() + 1;
        survivors.push((codec, vec![Record { offset, ..batch.records[1].clone() }]));
    }
    log.roll_and_write("end=1");
    log.await_contents("1:None=new 3:Gzip=new 5:Snappy=new 7:Lz4=new 9:Zstd=new 10:end=1");

    let batches = log.client.batches(&log.topic, 0);
    let cleaned: Vec<_> = batches[..5].iter().map(|batch| (batch.codec, batch.records.clone())).collect();
    assert_eq!(cleaned, survivors);
}

/// The records are hours old, so a horizon counted from their timestamps would already have passed.
#[test]
fn a_tombstone_stays_for_the_delete_retention_from_its_first_cleaning() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("delete.retention.ms", "3600000")]);
    log.write("a=1 b=1");
    log.write("a");
    let written_at = log.clock;
    log.roll_and_write("b=2");
    log.await_contents("1:b=1 2:a 3:b=2");

    log.roll_and_write("end=1");
    log.await_contents("2:a 3:b=2 4:end=1");
    assert_eq!(log.client.records(&log.topic, 0)[0].timestamp, written_at);
}

#[test]
fn a_tombstone_goes_once_the_delete_retention_has_passed() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("delete.retention.ms", "0")]);
    log.write("a=1 b=1 a");
    log.roll_and_write("b=2");
    eventually("the first pass is over", || !log.contents().starts_with("0:a=1"));
    log.roll_and_write("end=1");
    log.await_contents("3:b=2 4:end=1");
}

#[test]
fn nothing_within_the_minimum_lag_is_cleaned() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("min.compaction.lag.ms", "3600000")]);
    log.write("old=1 old=2");
    log.clock = now_ms() - 10 * MINUTE;
    log.write("young=1 young=2");
    log.roll_and_write("end=1");
    log.await_contents("1:old=2 2:young=1 3:young=2 4:end=1");

    log.client.set(&log.topic, "min.compaction.lag.ms", "0");
    log.await_contents("1:old=2 3:young=2 4:end=1");
}

#[test]
fn a_log_below_the_dirty_ratio_waits_for_the_maximum_lag() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("min.cleanable.dirty.ratio", "0.9")]);
    log.write("a=1 a=2 b=1 c=1");
    log.roll_and_write("b=2");
    log.await_contents("1:a=2 2:b=1 3:c=1 4:b=2");

    log.roll_and_write("end=1");
    await_cleaner(&broker);
    assert_eq!(log.contents(), "1:a=2 2:b=1 3:c=1 4:b=2 5:end=1");

    log.client.set(&log.topic, "max.compaction.lag.ms", "3600000");
    log.await_contents("1:a=2 3:c=1 4:b=2 5:end=1");
}

#[test]
fn retention_applies_only_once_the_policy_includes_delete() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("retention.ms", "3600000")]);
    log.write("a=1 a=2");
    log.roll_and_write("end=1");
    log.await_contents("1:a=2 2:end=1");

    log.client.set(&log.topic, "cleanup.policy", "compact,delete");
    eventually_eq(|| log.client.bounds(&log.topic, 0), (3, 3));

    log.clock = now_ms() - 10 * MINUTE;
    log.write("young=1 young=2");
    log.roll_and_write("end=2");
    log.await_contents("4:young=2 5:end=2");
}

#[test]
fn a_topic_that_becomes_compacted_loses_its_keyless_records() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[("cleanup.policy", "delete")]);
    log.send(Batch::at([log.clock])).unwrap();
    log.write("a=1 a=2");
    log.roll_and_write("end=1");
    log.client.set(&log.topic, "cleanup.policy", "compact");
    eventually_eq(|| log.client.values(&log.topic, 0), ["2", "1"]);
}

#[test]
fn a_producer_whose_records_are_all_superseded_keeps_an_empty_batch_and_its_sequence() {
    let broker = Broker::start();
    let mut log = Compacted::new(&broker, &[]);
    let producer = log.client.producer();
    assert_eq!(log.send(log.batch("a=1 b=1").sent_by(producer, 0)), Ok(0));
    log.write("a=2 b=2");
    log.roll_and_write("end=1");
    log.await_contents("2:a=2 3:b=2 4:end=1");

    let kept = log.client.batches(&log.topic, 0).remove(0);
    assert_eq!((kept.base_offset, kept.next_offset, kept.records), (0, 2, vec![]));
    assert_eq!(log.send(log.batch("c=1").sent_by(producer, 3)), Err(OutOfOrderSequenceNumber));
    assert_eq!(log.send(log.batch("c=1").sent_by(producer, 2)), Ok(5));
}

#[test]
fn a_record_with_no_key_is_refused_and_pointed_out() {
    let broker = Broker::start();
    let Compacted { mut client, topic, .. } = Compacted::new(&broker, &[]);
    for codec in CODECS {
        let batch =
            Batch::new([Record::keyed("a", "1"), Record::new("no key"), Record::keyed("", "empty key")]);
        let response = client.produce_bytes(&topic, 0, batch.compressed(codec).encode());
        assert_eq!(outcome(response.error_code), Err(InvalidRecord));
        assert_eq!(only(response.record_errors).batch_index, 1);
    }
    assert_eq!(client.bounds(&topic, 0), (0, 0));
}
