//! What is wrong with a cluster, and what stopping a node would do to it.

use super::Survey;
use super::survey::Partition;
use crate::text::counted;
use crate::wire::ErrorCode;

impl Survey {
    /// Empty if all is well.
    pub fn troubles(&self) -> Vec<String> {
        let mut troubles =
            Vec::from_iter(self.controller.is_none().then(|| "there is no active controller".to_owned()));
        for (id, node) in &self.nodes {
            if !node.is_up {
                troubles.push(format!("node {id} is down"));
            } else if node.is_voter && !node.votes {
                troubles.push(format!("node {id} is behind on the metadata log"));
            }
            troubles.extend(node.faults.iter().map(|fault| format!("node {id}: {}", fault.escape_debug())));
            let failed = node.dirs.iter().filter(|dir| dir.error_code != ErrorCode::None);
            troubles.extend(failed.map(|dir| format!("{} of node {id} has failed", dir.log_dir)));
        }
        let wanted =
            |it: &Partition| it.replicas.len().saturating_sub(self.moving.get(&it.place).map_or(0, Vec::len));
        troubles.extend(self.tally("without a leader", |it| !self.is_up(it.leader)));
        troubles.extend(self.tally("under min.insync.replicas", |it| self.in_sync(it) < it.min_isr));
        troubles.extend(self.tally("with a replica out of sync", |it| self.in_sync(it) < wanted(it)));
        troubles.extend(self.thin_internal_topics());
        troubles
    }

    /// Empty if the node can stop now, with every read and write going on as before.
    pub fn objections_to_stopping(&self, id: i32) -> Vec<String> {
        let is_needed = |it: &Partition| self.is_up(id) && it.isr.contains(&id);
        let is_silent = self.nodes.get(&id).is_some_and(|node| node.is_silent);
        let mut objections = Vec::from_iter(
            is_silent.then(|| "it does not answer from here, but may be serving others".to_owned()),
        );
        objections.extend(self.tally("would have no leader", |it| is_needed(it) && self.in_sync(it) == 1));
        objections.extend(self.tally("would be under min.insync.replicas", |it| {
            is_needed(it) && (2..=it.min_isr).contains(&self.in_sync(it))
        }));
        let voters = self.nodes.values().filter(|node| node.is_voter).count();
        let others = self.nodes.iter().filter(|&(&other, node)| other != id && node.votes).count();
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

    fn in_sync(&self, partition: &Partition) -> usize {
        partition.isr.iter().filter(|&&id| self.is_up(id)).count()
    }

    pub(super) fn tally(&self, state: &str, is_so: impl Fn(&Partition) -> bool) -> Option<String> {
        let found: Vec<_> = self.partitions.iter().filter(|partition| is_so(partition)).collect();
        Some(format!("{} {state}, such as {}", counted(found.len(), "partition"), found.first()?.place))
    }
}
