//! What is wrong with a cluster, and what stopping a node would do to it.

use super::ClusterState;
use super::state::PartitionStatus;
use crate::text::counted;
use crate::wire::ErrorCode;

impl ClusterState {
    /// What is wrong with the cluster. Empty if all is well.
    pub fn problems(&self) -> Vec<String> {
        let mut problems =
            Vec::from_iter(self.controller.is_none().then(|| "there is no active controller".to_owned()));
        for (id, node) in &self.nodes {
            if !node.is_up {
                problems.push(format!("node {id} is down"));
            } else if node.is_voter && !node.is_caught_up_voter {
                problems.push(format!("node {id} is behind on the metadata log"));
            }
            problems.extend(node.faults.iter().map(|fault| format!("node {id}: {}", fault.escape_debug())));
            let failed = node.dirs.iter().filter(|dir| dir.error_code != ErrorCode::None);
            problems.extend(failed.map(|dir| format!("{} of node {id} has failed", dir.log_dir)));
        }
        let wanted = |partition: &PartitionStatus| {
            partition
                .replicas
                .len()
                .saturating_sub(self.moving.get(&partition.topic_partition).map_or(0, Vec::len))
        };
        problems
            .extend(self.describe_partitions("without a leader", |partition| !self.is_up(partition.leader)));
        problems.extend(self.describe_partitions("under min.insync.replicas", |partition| {
            self.in_sync(partition) < partition.min_isr
        }));
        problems.extend(self.describe_partitions("with a replica out of sync", |partition| {
            self.in_sync(partition) < wanted(partition)
        }));
        problems.extend(self.under_replicated_internal_topics());
        problems
    }

    /// Empty if the node can stop now, with every read and write going on as before.
    pub fn objections_to_stopping(&self, id: i32) -> Vec<String> {
        let is_needed = |partition: &PartitionStatus| self.is_up(id) && partition.isr.contains(&id);
        let is_unreachable = self.nodes.get(&id).is_some_and(|node| node.is_unreachable);
        let mut objections = Vec::from_iter(
            is_unreachable.then(|| "it does not answer from here, but may be serving others".to_owned()),
        );
        objections.extend(self.describe_partitions("would have no leader", |partition| {
            is_needed(partition) && self.in_sync(partition) == 1
        }));
        objections.extend(self.describe_partitions("would be under min.insync.replicas", |partition| {
            is_needed(partition) && (2..=partition.min_isr).contains(&self.in_sync(partition))
        }));
        let voters = self.nodes.values().filter(|node| node.is_voter).count();
        let others =
            self.nodes.iter().filter(|&(&other, node)| other != id && node.is_caught_up_voter).count();
        if self.controller.is_none() {
            objections.push("there is no active controller to elect new leaders".into());
        } else if self.nodes.get(&id).is_some_and(|node| node.is_voter && node.is_up) && 2 * others <= voters
        {
            objections.push(format!(
                "{others} of {} would be left, which is no majority",
                counted(voters, "voter")
            ));
        }
        objections
    }

    fn in_sync(&self, partition: &PartitionStatus) -> usize {
        partition.isr.iter().filter(|&&id| self.is_up(id)).count()
    }

    pub(super) fn describe_partitions(
        &self,
        condition: &str,
        is_so: impl Fn(&PartitionStatus) -> bool,
    ) -> Option<String> {
        let found: Vec<_> = self.partitions.iter().filter(|partition| is_so(partition)).collect();
        Some(format!(
            "{} {condition}, such as {}",
            counted(found.len(), "partition"),
            found.first()?.topic_partition
        ))
    }
}
