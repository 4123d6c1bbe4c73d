//! Reads in bulk.

use std::collections::BTreeMap;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use crate::connection::{Connection, check};
use crate::topics::{Topic, Topics};
use crate::{Result, batch};

// The Java consumer's defaults.
const PARTITION_MAX_BYTES: i32 = 1024 * 1024;
const MAX_BYTES: i32 = 50 * 1024 * 1024;
const MAX_WAIT_MS: i32 = 500;

/// Reads every partition from offset 0 to its end, and counts the records.
pub fn drain(connection: &mut Connection, topics: &Topics) -> Result<i64> {
    topics.iter().map(|topic| drain_topic(connection, &topic)).sum()
}

fn drain_topic(connection: &mut Connection, topic: &Topic) -> Result<i64> {
    let mut unfinished: BTreeMap<i32, i64> = (0..topic.partitions).map(|index| (index, 0)).collect();
    let mut records = 0;
    while !unfinished.is_empty() {
        let response = connection.call(&request(topic, &unfinished))?;
        check(response.error_code, &topic.name)?;
        let before = unfinished.clone();
        for partition in response.responses.iter().flat_map(|topic| &topic.partitions) {
            check(partition.error_code, &topic.name)?;
            let offset =
                unfinished.get_mut(&partition.partition_index).ok_or("a partition nobody asked for")?;
            for batch in batch::extents(partition.records.as_deref().unwrap_or_default()) {
                records += batch.records;
                *offset = batch.next_offset;
            }
            if *offset >= partition.high_watermark {
                unfinished.remove(&partition.partition_index);
            }
        }
        if unfinished == before {
            return Err(format!("{}: a fetch before the end brought no records", *topic.name).into());
        }
    }
    Ok(records)
}

fn request(topic: &Topic, offsets: &BTreeMap<i32, i64>) -> FetchRequest {
    let partitions = offsets.iter().map(|(&index, &offset)| {
        FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(PARTITION_MAX_BYTES)
    });
    let topic = FetchTopic::default().with_topic(topic.name.clone()).with_partitions(partitions.collect());
    FetchRequest::default()
        .with_max_wait_ms(MAX_WAIT_MS)
        .with_min_bytes(1)
        .with_max_bytes(MAX_BYTES)
        .with_topics(vec![topic])
}
