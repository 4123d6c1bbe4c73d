//! Counts partitions and brokers by their health. It runs only when the metrics are read.

use super::hosted::{Hosted, State};
use super::storage::sweep;
use super::{FIRST_CORE, Shard};
use crate::metadata::{Image, NO_LEADER};
use crate::metrics::{LeaderGauges, ReplicaGauges, StateGauges};

impl Shard {
    pub(super) async fn take_census(&self, with_partitions: bool) -> StateGauges {
        let mut census = StateGauges::default();
        sweep(self.handles(), |handle| {
            let Hosted { state: State::Online(replica), name, .. } = &*handle.borrow() else { return };
            let leading = replica.leader().map(|leader| LeaderGauges {
                replicas: leader.replicas(),
                in_sync: leader.isr_size(),
                margin: leader.cmp_min_isr(),
                high_watermark: replica.offsets().high_watermark,
            });
            leading.into_iter().for_each(|leading| count_leader(&mut census, leading));
            if with_partitions {
                let (topic, index, bytes) = (name.topic.clone(), name.index, replica.log.size());
                census.replicas.push(ReplicaGauges { topic, index, bytes, leading });
            }
        })
        .await;
        if self.core() == FIRST_CORE {
            census.failed_dirs = self.data_dirs().filter(|dir| dir.check().is_err()).count();
            census.full_dirs = self.data_dirs().filter(|dir| dir.is_full()).count();
            census.stalled_dirs = self.data_dirs().filter(|dir| self.is_stalled(dir.number())).count();
            if self.is_active_controller() {
                count_cluster(&mut census, &self.image());
            }
        }
        census
    }
}

fn count_leader(census: &mut StateGauges, LeaderGauges { replicas, in_sync, margin, .. }: LeaderGauges) {
    census.leaders += 1;
    census.under_replicated += usize::from(in_sync < replicas);
    census.under_min_isr += usize::from(margin.is_lt());
    census.at_min_isr += usize::from(margin.is_eq());
}

fn count_cluster(census: &mut StateGauges, image: &Image) {
    let partitions = image.topics().flat_map(|topic| &topic.partitions);
    census.active_controllers = 1;
    census.offline_partitions = partitions.filter(|partition| partition.leader == NO_LEADER).count();
    census.fenced_brokers = image.brokers().filter(|broker| broker.is_fenced).count();
    census.active_brokers = image.brokers().count() - census.fenced_brokers;
}
