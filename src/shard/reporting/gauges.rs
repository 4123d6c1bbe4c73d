//! Counts partitions and brokers by their health. It runs only when the metrics are read.
//!
//! Kafka's gauges, such as `UnderReplicatedPartitions` and `OfflinePartitionsCount`.

use super::Reporting;
use crate::metadata::{Image, NO_LEADER};
use crate::metrics::{LeaderGauges, ReplicaGauges, StateGauges};
use crate::shard::core::FIRST_CORE;
use crate::shard::replicas::{HostedPartition, LogState, PartitionRef};

impl Reporting {
    /// Taken from the partitions and not the coordinators, so that it also shows a hanging transaction (KIP-664).
    pub(super) fn oldest_transaction_ms(&self) -> usize {
        let partitions = self.replicas.all();
        let open = partitions.iter().filter_map(|partition| {
            partition.borrow_mut().state.leader().ok()?.producers.transactions.oldest_open_ms()
        });
        let age_ms = open.min().map_or(0, |since_ms| self.core.runtime.unix_ms().saturating_sub(since_ms));
        age_ms.try_into().unwrap_or(0)
    }

    pub(super) async fn read_gauges(&self, with_partitions: bool) -> StateGauges {
        let mut gauges = StateGauges::default();
        let count =
            |partition: PartitionRef| count_replica(&mut gauges, &partition.borrow(), with_partitions);
        self.core.for_each(self.replicas.all(), count).await;
        if self.core.id == FIRST_CORE {
            gauges.failed_dirs = self.log_dirs.data_dirs().filter(|dir| dir.check().is_err()).count();
            gauges.full_dirs = self.log_dirs.data_dirs().filter(|dir| dir.is_full()).count();
            gauges.stalled_dirs =
                self.log_dirs.data_dirs().filter(|dir| self.health.is_stalled(dir.number())).count();
            if self.cluster.quorum.is_active_controller() {
                count_cluster(&mut gauges, &self.core.image());
            }
        }
        gauges
    }
}

fn count_replica(gauges: &mut StateGauges, hosted: &HostedPartition, with_partitions: bool) {
    let HostedPartition { state: LogState::Online(replica), name, .. } = hosted else { return };
    let leading = replica.leader().map(|leader| LeaderGauges {
        replicas: leader.replicas(),
        in_sync: leader.isr_size(),
        margin: leader.cmp_min_isr(),
        high_watermark: replica.offsets().high_watermark,
    });
    if let Some(leading) = leading {
        count_leader(gauges, leading);
    }
    if with_partitions {
        let bytes = replica.log.size();
        gauges.replicas.push(ReplicaGauges { topic: name.topic.clone(), index: name.index, bytes, leading });
    }
}

fn count_leader(gauges: &mut StateGauges, LeaderGauges { replicas, in_sync, margin, .. }: LeaderGauges) {
    gauges.leaders += 1;
    gauges.under_replicated += usize::from(in_sync < replicas);
    gauges.under_min_isr += usize::from(margin.is_lt());
    gauges.at_min_isr += usize::from(margin.is_eq());
}

fn count_cluster(gauges: &mut StateGauges, image: &Image) {
    let partitions = image.topics().flat_map(|topic| &topic.partitions);
    gauges.active_controllers = 1;
    gauges.offline_partitions = partitions.filter(|partition| partition.leader == NO_LEADER).count();
    gauges.fenced_brokers = image.brokers().filter(|broker| broker.is_fenced).count();
    gauges.active_brokers = image.brokers().count() - gauges.fenced_brokers;
}
