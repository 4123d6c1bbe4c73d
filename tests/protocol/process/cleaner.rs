//! Compaction under the broker's own settings.

use std::collections::BTreeMap;

use crate::support::*;

#[test]
fn the_offsets_topic_is_compacted_and_still_loads() {
    let millrace = Stopped::new().set("offsets.topic.num.partitions", 1).start();
    let mut client = millrace.client();
    let (topic, group) = (client.topic(2), client.group());
    for offset in 0..40 {
        client.commit(&group, &topic, offset as i32 % 2, Commit::at(offset)).unwrap();
    }
    // No more is written, so it is the cleaner that has to roll the segment.
    let offsets = client.await_topic("__consumer_offsets", 1);
    client.set(&offsets, "max.compaction.lag.ms", "1");
    eventually_eq(|| client.records(&offsets, 0).len(), 2);

    let millrace = millrace.kill().start();
    let mut client = millrace.client();
    client.await_coordinator(&group);
    assert_eq!([0, 1].map(|partition| client.committed(&group, &topic, partition).unwrap().offset), [38, 39]);
}

#[test]
fn with_room_for_few_keys_and_kills_on_the_way_every_partition_ends_with_the_latest_values() {
    let node = Stopped::new().set("log.cleaner.dedupe.buffer.size", 1100).set("log.cleaner.backoff.ms", 10);
    let mut millrace = node.set("log.cleaner.io.max.bytes.per.second", 1_000_000).start();
    let topic =
        millrace.client().topic_with(3, &[("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")]);
    let mut expected = [const { BTreeMap::new() }; 3];
    for round in 0..4 {
        let mut client = millrace.client();
        for (n, codec) in CODECS.into_iter().cycle().take(15).enumerate() {
            let value = format!("{round}.{n}");
            let keys: Vec<_> = (0..20).map(|i| ((round * 31 + n * 7 + i * 3) % 70).to_string()).collect();
            let batch = Batch::new(keys.iter().map(|key| Record::keyed(key, &value))).compressed(codec);
            let base = client.produce(&topic, n as i32 % 3, &batch).unwrap();
            expected[n % 3].extend(keys.into_iter().zip((base..).map(|offset| (offset, value.clone()))));
        }
        millrace = millrace.kill().start();
    }
    let mut client = millrace.client();
    for (partition, expected) in (0..).zip(expected) {
        let found = || {
            let records = client.records(&topic, partition);
            records.iter().map(|record| (record.offset, record.value_text().to_owned())).collect::<Vec<_>>()
        };
        eventually_eq(found, sorted(expected.into_values()));
    }
}
