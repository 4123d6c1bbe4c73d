//! AlterReplicaLogDirs (KIP-113): moves replicas between this broker's log directories. It is answered when
//! the moves have begun, and DescribeLogDirs shows their progress.

use std::path::Path;

use crate::api::RequestContext;
use crate::api::common::authorization::Deniable;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::alter_replica_log_dirs::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult, AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: AlterReplicaLogDirsRequest,
) -> Result<AlterReplicaLogDirsResponse, Stopped> {
    let image = context.shard.core.image();
    let mut results = Vec::new();
    for (path, topic) in request.dirs.iter().flat_map(|dir| dir.topics.iter().map(|topic| (&dir.path, topic)))
    {
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for &partition_index in &topic.partitions {
            let partition = image.partition_id(&topic.name, partition_index);
            let error_code = context
                .shard
                .log_dirs
                .move_partition(partition, Path::new(path))
                .await?
                .err()
                .unwrap_or(ErrorCode::None);
            partitions.push(AlterReplicaLogDirPartitionResult { partition_index, error_code });
        }
        results.push(AlterReplicaLogDirTopicResult { topic_name: topic.name.clone(), partitions });
    }
    Ok(AlterReplicaLogDirsResponse { results, ..AlterReplicaLogDirsResponse::default() })
}

impl Deniable for AlterReplicaLogDirsRequest {
    fn deny(self, error_code: ErrorCode) -> AlterReplicaLogDirsResponse {
        let results = self.dirs.into_iter().flat_map(|dir| dir.topics).map(|topic| {
            let denied = |partition_index| AlterReplicaLogDirPartitionResult { partition_index, error_code };
            let partitions = topic.partitions.into_iter().map(denied).collect();
            AlterReplicaLogDirTopicResult { topic_name: topic.name, partitions }
        });
        AlterReplicaLogDirsResponse { results: results.collect(), ..AlterReplicaLogDirsResponse::default() }
    }
}
