//! ReportLogEnds: records where the replicas' logs end, and finds the most complete one. This is the unclean
//! recovery that KIP-966 describes, with an API of our own.

use tracing::warn;

use super::decision::{ApiError, Command, Decision};
use super::registration::check_broker_epoch;
use crate::metadata::{BrokerId, Partition, Replicas};
use crate::wire::messages::report_log_ends::{
    LogEnd, ReportLogEndsRequest, ReportLogEndsResponse, ReportedLog,
};

/// A stale report is ignored. If the log end is still needed, the broker reports again.
impl Command for ReportLogEndsRequest {
    type Reply = ReportLogEndsResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        if let Err(error_code) = check_broker_epoch(decision.image(), self.broker_id, self.broker_epoch) {
            return Ok(Self::Reply { error_code });
        }
        decision.check_item_count(self.logs.len())?;
        let mut waiting = Vec::new();
        decision.change_partitions(|changes, image| {
            for log in &self.logs {
                let Some(topic) = image.topic_by_id(log.topic_id) else { continue };
                let index = log.partition_index;
                if changes.edit(topic, index, |builder| record_report(&mut builder.next, self.broker_id, log))
                    && let Some(silent) = changes.partition(topic, index).and_then(awaited_replicas)
                {
                    waiting.push((topic.name.clone(), index, silent));
                }
            }
        });
        if let Some((topic, index, silent)) = waiting.first() {
            warn!(
                "{} partition(s) have no leader because an absent replica may hold more than the others: \
                 {topic}-{index} waits for one or all of brokers {silent:?}, or for an unclean election",
                waiting.len()
            );
        }
        Ok(Self::Reply::default())
    }
}

impl From<ApiError> for ReportLogEndsResponse {
    fn from(error: ApiError) -> Self {
        Self { error_code: error.code }
    }
}

/// Records a report. A leader's log end is an upper bound on its absent followers', but only if none has
/// returned since the leader read it, which the partition epoch shows.
fn record_report(partition: &mut Partition, sender: BrokerId, log: &ReportedLog) {
    let is_timely = log.leader_epoch == partition.leader_epoch
        && (!partition.has_leader() || log.partition_epoch == partition.partition_epoch);
    let reported: Replicas = partition.log_ends_asked_of(sender).filter(|_| is_timely).collect();
    for known in partition.log_ends.iter_mut().filter(|known| reported.contains(&known.broker)) {
        known.end = Some(log.end.clone());
    }
}

/// The absent replicas of a partition that still has no leader, though all the others have reported.
fn awaited_replicas(partition: &Partition) -> Option<Replicas> {
    let absent = partition.log_ends.iter().filter(|known| known.is_absent).map(|known| known.broker);
    (!partition.has_leader() && partition.unreported_replicas().next().is_none()).then(|| absent.collect())
}

/// Compares the logs of one partition.
pub(super) struct LogComparison<'a> {
    partition: &'a Partition,
    /// Every record before this offset has been deleted, as shown by an empty log that ends here.
    deleted_below: i64,
}

impl<'a> LogComparison<'a> {
    pub fn of(partition: &'a Partition) -> Self {
        let emptied =
            partition.log_ends.iter().filter_map(|known| known.end.as_ref()).filter(|end| end.last_epoch < 0);
        Self { partition, deleted_below: emptied.map(|end| end.offset).max().unwrap_or(0) }
    }

    /// The most complete of the present replicas that have reported. Ties go to an intact log, then to the
    /// last leader, then to the first in the list.
    pub fn most_complete(&self) -> Option<BrokerId> {
        let reported = self.partition.log_ends.iter().filter(|known| !known.is_absent && known.end.is_some());
        let preference = |id| (self.rank(id), self.is_intact(id), self.partition.last_leader == Some(id));
        reported.map(|known| known.broker).rev().max_by_key(|&id| preference(id))
    }

    /// Whether `holder`'s log is known to reach past every committed record that `other` has.
    pub fn covers(&self, holder: BrokerId, other: BrokerId) -> bool {
        self.rank(other).is_some_and(|rank| self.rank(holder) >= Some(rank))
    }

    pub fn is_intact(&self, id: BrokerId) -> bool {
        self.end(id).is_some_and(|end| !end.is_damaged)
    }

    /// As in Raft, a later epoch counts for more than a longer log, since a leader has everything committed
    /// before its epoch.
    fn rank(&self, id: BrokerId) -> Option<(bool, i32, i64)> {
        let &LogEnd { last_epoch, offset, .. } = self.end(id)?;
        let is_current = offset > self.deleted_below || (offset == self.deleted_below && last_epoch < 0);
        Some((is_current, last_epoch, offset))
    }

    fn end(&self, id: BrokerId) -> Option<&LogEnd> {
        self.partition.log_end_of(id)?.end.as_ref()
    }
}
