//! Writes that follow their leaders through failures, with one write in flight for each partition.
//!
//! A write is retried on the errors that a standard client retries, but sooner, so that a pause measures the
//! cluster and not the client.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use serde_json::{Value, json};

use super::{LoadResult, millis, run_clients};
use crate::client::{BatchWriter, Cluster, ClusterMetadata, Timeouts, TopicPartition};
use crate::text::say;

const VALUE: [u8; 100] = [0; 100];
/// Between writes, and between attempts at one.
const INTERVAL: Duration = Duration::from_millis(10);
/// A write that is still unacknowledged after this long has failed.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct FailoverLoad {
    /// How long a broker may take to accept a connection or to name a leader, before another is asked
    #[arg(long, value_name = "MS", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    lookup_timeout_ms: u32,
}

struct PartitionWriter {
    cluster: Cluster,
    writer: BatchWriter,
    topic_partition: TopicPartition,
    last_offset: i64,
    acknowledged: u64,
    failed: u64,
    /// The longest that a write took, from its first attempt to its last.
    longest: Duration,
}

impl FailoverLoad {
    /// Writes until `input` resolves.
    pub async fn run(
        &self,
        cluster: &Cluster,
        metadata: &ClusterMetadata,
        input: impl Future<Output = LoadResult<String>>,
    ) -> LoadResult<Value> {
        let mut writers = Vec::new();
        for topic_partition in metadata.topic_partitions() {
            writers.push(PartitionWriter::start(self.client(cluster), topic_partition).await?);
        }
        say("writing");

        let is_over = Rc::new(Cell::new(false));
        let clients = writers.into_iter().map(|writer| writer.write_until(is_over.clone()));
        let end = async {
            input.await?;
            is_over.set(true);
            future::pending().await
        };
        let writers = future::or(run_clients(cluster, clients), end).await?;
        Ok(json!({
            "acknowledged": writers.iter().map(|writer| writer.acknowledged).sum::<u64>(),
            "failed": writers.iter().map(|writer| writer.failed).sum::<u64>(),
            "longest_ms": millis(writers.iter().map(|writer| writer.longest).max().unwrap_or_default()),
        }))
    }

    fn client(&self, cluster: &Cluster) -> Cluster {
        // A broker that is starting may accept a connection long before it answers.
        let lookup = Duration::from_millis(self.lookup_timeout_ms.into());
        let mut client = cluster.with_own_connections();
        client.timeouts = Timeouts {
            connect: lookup,
            lookup,
            response: DELIVERY_TIMEOUT,
            retry_limit: DELIVERY_TIMEOUT,
            min_backoff: INTERVAL,
            max_backoff: INTERVAL,
        };
        fastrand::shuffle(&mut client.config.bootstrap);
        client
    }
}

impl PartitionWriter {
    /// Makes a first write, which is not timed, since it has to connect.
    async fn start(cluster: Cluster, topic_partition: TopicPartition) -> LoadResult<Self> {
        let mut writer = BatchWriter::new(&cluster, topic_partition.topic.clone(), false).await?;
        let last_offset = writer.write(topic_partition.index, &[(None, &VALUE)]).await?;
        Ok(Self {
            cluster,
            writer,
            topic_partition,
            last_offset,
            acknowledged: 1,
            failed: 0,
            longest: Duration::ZERO,
        })
    }

    /// The last write begins after the end is called, so it meets any failure that came before.
    async fn write_until(mut self, is_over: Rc<Cell<bool>>) -> LoadResult<Self> {
        while !is_over.get() {
            self.write().await?;
            self.cluster.runtime.sleep(INTERVAL).await;
        }
        self.write().await?;
        Ok(self)
    }

    async fn write(&mut self) -> Result<(), String> {
        let began = self.cluster.runtime.now();
        let written = self.writer.write(self.topic_partition.index, &[(None, &VALUE)]).await;
        self.longest = self.longest.max(self.cluster.runtime.now() - began);
        match written {
            Err(_) => self.failed += 1,
            Ok(offset) if offset > self.last_offset => {
                self.last_offset = offset;
                self.acknowledged += 1;
            }
            Ok(offset) => {
                return Err(format!(
                    "{} lost a record: offset {offset} was given twice",
                    self.topic_partition
                ));
            }
        }
        Ok(())
    }
}
