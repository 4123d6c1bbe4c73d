//! Writes in bulk.

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, TopicName};

use crate::connection::{Connection, PATIENCE_MS, check};
use crate::topics::Topics;
use crate::{Result, batch};

/// The Java producer's default.
const IN_FLIGHT: usize = 5;

#[derive(clap::Args)]
pub struct Fill {
    /// Records for each partition.
    #[arg(long)]
    records: u64,
    /// Bytes in each value.
    #[arg(long)]
    size: u32,
    /// Distinct keys in each partition. All are written once, and then drawn at random.
    #[arg(long, default_value_t = u64::MAX, value_parser = clap::value_parser!(u64).range(1..))]
    keys: u64,
    /// Bytes in each batch, which has at least one record.
    #[arg(long, default_value_t = 64 * 1024)]
    batch_bytes: u64,
}

impl Fill {
    pub fn run(&self, connection: &mut Connection, topics: &Topics) -> Result<()> {
        let value = batch::random_value(self.size as usize);
        let per_batch = (self.batch_bytes / (u64::from(self.size) + 16)).max(1);
        let partitions = topics.each_partition();
        let mut random = fastrand::Rng::with_seed(1);
        let mut in_flight = 0;

        for first in (0..self.records).step_by(per_batch as usize) {
            let count = per_batch.min(self.records - first) as u32;
            let numbers = (0..count).map(|delta| first + u64::from(delta));
            let keys =
                numbers.map(|number| if number < self.keys { number } else { random.u64(..self.keys) });
            let batch = batch::build(keys, &value);
            for partition in &partitions {
                if in_flight == IN_FLIGHT {
                    acknowledgement(connection)?;
                    in_flight -= 1;
                }
                connection.send(&request(partition, batch.clone()))?;
                in_flight += 1;
            }
        }
        (0..in_flight).try_for_each(|_| acknowledgement(connection))
    }
}

pub fn request((topic, index): &(TopicName, i32), batch: Bytes) -> ProduceRequest {
    request_to_each(topic, &[*index], batch)
}

pub fn request_to_each(topic: &TopicName, indexes: &[i32], batch: Bytes) -> ProduceRequest {
    let partition =
        |&index| PartitionProduceData::default().with_index(index).with_records(Some(batch.clone()));
    let partitions = indexes.iter().map(partition).collect();
    let topic = TopicProduceData::default().with_name(topic.clone()).with_partition_data(partitions);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(PATIENCE_MS).with_topic_data(vec![topic])
}

pub fn acknowledgement(connection: &mut Connection) -> Result<()> {
    connection.receive::<ProduceRequest>()?.responses.iter().try_for_each(|topic| {
        topic.partition_responses.iter().try_for_each(|partition| check(partition.error_code, &topic.name))
    })
}
