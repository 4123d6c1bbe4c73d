//! Counts partitions and brokers by their health. It runs only when the metrics are read.

use std::cmp::Ordering;

use super::storage::sweep;
use super::{FIRST_CORE, Shard};
use crate::metadata::{Image, NO_LEADER};
use crate::metrics::Census;
use crate::partition::{Leader, Replica};

impl Shard {
    pub(super) async fn take_census(&self) -> Census {
        let mut census = Census::default();
        sweep(self.handles(), |handle| {
            if let Some(leader) =
                handle.borrow_mut().state.replica().ok().map(|it| &*it).and_then(Replica::leader)
            {
                count_leader(&mut census, leader);
            }
        })
        .await;
        if self.core() == FIRST_CORE && self.is_active_controller() {
            count_cluster(&mut census, &self.image());
        }
        census
    }
}

fn count_leader(census: &mut Census, leader: &Leader) {
    census.leaders += 1;
    census.under_replicated += usize::from(leader.in_sync() < leader.replicas());
    match leader.margin() {
        Ordering::Less => census.under_min_isr += 1,
        Ordering::Equal => census.at_min_isr += 1,
        Ordering::Greater => {}
    }
}

fn count_cluster(census: &mut Census, image: &Image) {
    let partitions = image.topics().flat_map(|topic| &topic.partitions);
    census.active_controllers = 1;
    census.offline_partitions = partitions.filter(|partition| partition.leader == NO_LEADER).count();
    census.fenced_brokers = image.brokers().filter(|broker| broker.is_fenced).count();
    census.active_brokers = image.brokers().count() - census.fenced_brokers;
}
