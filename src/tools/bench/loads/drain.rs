//! Reads every partition from its start to its end, and counts the records.

use serde_json::{Value, json};

use super::LoadResult;
use crate::client::{Cluster, ClusterMetadata, FetchOptions, IsolationLevel, OffsetSpec, TopicMetadata};

#[derive(clap::Args)]
pub struct DrainLoad {
    #[arg(long, value_name = "LEVEL", default_value = "read_uncommitted")]
    isolation_level: IsolationLevel,
}

impl DrainLoad {
    pub async fn run(&self, cluster: &Cluster, metadata: &ClusterMetadata) -> LoadResult<Value> {
        let mut records = 0;
        for topic in &metadata.topics {
            records += self.drain(cluster, metadata, topic).await?;
        }
        Ok(json!({ "records": records }))
    }

    /// The count comes from the batches' headers, so no record is decoded.
    async fn drain(
        &self,
        cluster: &Cluster,
        metadata: &ClusterMetadata,
        topic: &TopicMetadata,
    ) -> LoadResult<i64> {
        let options =
            FetchOptions { isolation: self.isolation_level, check_crcs: false, ..FetchOptions::JAVA };
        let topic_partitions: Vec<_> = topic.topic_partitions().collect();
        let mut unfinished = cluster.offsets_of(metadata, &topic_partitions, OffsetSpec::Earliest).await?;
        let mut records = 0;
        while !unfinished.is_empty() {
            let positions = Vec::from_iter(unfinished.clone());
            let mut has_advanced = false;
            for fetched in cluster.fetch(metadata, &positions, options).await? {
                records +=
                    fetched.batches.iter().map(|batch| i64::from(batch.header.record_count)).sum::<i64>();
                has_advanced |= fetched.next > fetched.from || fetched.next >= fetched.end;
                if fetched.next >= fetched.end {
                    unfinished.remove(&fetched.topic_partition);
                } else {
                    unfinished.insert(fetched.topic_partition, fetched.next);
                }
            }
            if !has_advanced {
                return Err(format!("a fetch before the end of {} brought no records", topic.name).into());
            }
        }
        Ok(records)
    }
}
