//! The settings of the topics that coordinators keep their state in.

use std::time::Duration;

use super::layers::Layers;

#[derive(Debug, Clone)]
pub struct CoordinatorLog {
    pub partitions: i32,
    pub replication_factor: i16,
    pub segment_bytes: u64,
    pub min_insync_replicas: Option<i32>,
    pub load_buffer_size: usize,
    pub write_timeout: Duration,
}

impl CoordinatorLog {
    pub(super) fn of_groups(layers: Layers<'_>) -> Self {
        let get = |name| layers.broker_value(name);
        Self {
            partitions: get("offsets.topic.num.partitions").whole(),
            replication_factor: get("offsets.topic.replication.factor").whole(),
            segment_bytes: get("offsets.topic.segment.bytes").whole(),
            min_insync_replicas: None,
            load_buffer_size: get("offsets.load.buffer.size").whole(),
            write_timeout: get("offsets.commit.timeout.ms").millis(),
        }
    }
}
