//! Writes an exact number of records to each partition, as fast as the brokers take them.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use super::{encode_batch, random_value};
use crate::client::{
    Cluster, ClusterError, ClusterMetadata, TopicMetadata, check_produce, join_all, produce_request,
};
use crate::config::Endpoint;
use crate::wire::batch::{BatchBuilder, Compression};

/// The Java producer's `max.in.flight.requests.per.connection`.
const IN_FLIGHT: usize = 5;
/// About what a record takes besides its value.
const RECORD_OVERHEAD: u64 = 16;

#[derive(clap::Args)]
pub struct FillLoad {
    /// For each partition
    #[arg(long, value_name = "N")]
    records: u64,
    /// Bytes in each value
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(..=32 << 20))]
    record_size: u32,
    /// Distinct keys in each partition. Each is written once, and then they are drawn at random [default: no limit]
    #[arg(long, value_name = "N")]
    keys: Option<NonZeroU64>,
    /// A batch has at least one record
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=32 << 20))]
    batch_size: u32,
}

impl FillLoad {
    pub async fn run(&self, cluster: &Cluster, metadata: &ClusterMetadata) -> Result<(), ClusterError> {
        let topic_partitions: Vec<_> = metadata.topic_partitions().collect();
        let topics = metadata.topics.iter().flat_map(|topic| topic.leaders.iter().map(move |_| topic));
        let led = metadata.by_leader(topic_partitions.iter().zip(topics))?;
        let writes = led.into_iter().map(async |(leader, led)| {
            let partitions: Vec<_> = led.iter().map(|&(partition, topic)| (topic, partition.index)).collect();
            self.write(cluster, leader, &partitions).await
        });
        join_all(writes).await.into_iter().collect()
    }

    /// Each batch is encoded once, and goes to every partition in a request of its own.
    async fn write(
        &self,
        cluster: &Cluster,
        leader: &Endpoint,
        partitions: &[(&TopicMetadata, i32)],
    ) -> Result<(), ClusterError> {
        let value = random_value(self.record_size as usize);
        let batches = self.keys_of_batches().map(|keys| {
            encode_batch(BatchBuilder::new(Compression::None), cluster.runtime.unix_ms(), keys, &value)
        });
        let mut writes = batches
            .flat_map(|batch| partitions.iter().map(move |&(topic, index)| (topic, index, batch.clone())))
            .peekable();
        let mut connection = cluster.connect(leader).await?;
        let mut in_flight = VecDeque::new();
        while writes.peek().is_some() || !in_flight.is_empty() {
            let exchange = async {
                // Reauthentication needs a connection with nothing in flight.
                if in_flight.is_empty() {
                    connection.reauthenticate_if_due().await?;
                }
                while in_flight.len() < IN_FLIGHT
                    && !connection.needs_reauthentication()
                    && let Some((topic, index, batch)) = writes.next()
                {
                    in_flight.push_back((topic, connection.send(&produce_request(topic, [(index, batch)]))?));
                }
                let Some((topic, pending)) = in_flight.pop_front() else { return Ok(None) };
                Ok(Some((topic, connection.receive(pending).await?)))
            };
            if let Some((topic, response)) =
                cluster.within(cluster.timeouts.response, leader, exchange).await?
            {
                check_produce(&topic.name, response)?;
            }
        }
        Ok(())
    }

    fn keys_of_batches(&self) -> impl Iterator<Item = Vec<u64>> {
        let per_batch = (u64::from(self.batch_size) / (u64::from(self.record_size) + RECORD_OVERHEAD)).max(1);
        let keys = self.keys.map_or(u64::MAX, NonZeroU64::get);
        let mut random = fastrand::Rng::with_seed(1);
        (0..self.records).step_by(per_batch as usize).map(move |first| {
            let numbers = first..first.saturating_add(per_batch).min(self.records);
            numbers.map(|number| if number < keys { number } else { random.u64(..keys) }).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_written_once_before_any_is_repeated() {
        let load = FillLoad { records: 10, record_size: 84, keys: NonZeroU64::new(5), batch_size: 400 };
        let batches: Vec<_> = load.keys_of_batches().collect();
        assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 2]);
        let keys = batches.concat();
        assert_eq!(keys[..5], [0, 1, 2, 3, 4]);
        assert!(keys[5..].iter().all(|&key| key < 5));
    }
}
