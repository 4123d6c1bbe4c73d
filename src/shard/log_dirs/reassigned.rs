//! Deletes the log of a replica that has been reassigned away, once its leader has shown that it has the records.
//!
//! Otherwise the log is kept as a stray directory. The leader is asked with OffsetForLeaderEpoch (KIP-101).

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info, warn};

use super::LogManager;
use crate::client::ClientError;
use crate::log::{LogDir, LogRange, PartitionName};
use crate::metadata::{BrokerId, NO_LEADER, PartitionId};
use crate::partition::is_held_by_leader;
use crate::runtime::Work;
use crate::wire::messages::offset_for_leader_epoch::{
    OffsetForLeaderEpochRequest, OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use crate::wire::{ErrorCode, Uuid};

const RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_PER_REQUEST: usize = 1000;

/// A closed log that may hold records.
pub(super) type ClosedLog = (PartitionName, Uuid);

/// What becomes of a closed log.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Disposal {
    Delete,
    MarkStray,
}

/// Asks a leader where the last epoch of `log` ends in its own.
struct EpochQuery {
    log: ClosedLog,
    range: LogRange,
    leader_epoch: i32,
}

impl LogManager {
    /// Ends when each log has been deleted, set aside, or given back to this broker.
    pub(super) async fn dispose_of_reassigned(self: Rc<Self>, dir: Arc<LogDir>, mut logs: Vec<ClosedLog>) {
        let work = Work::Flush(dir.number());
        let mut ranges = BTreeMap::new();
        while !logs.is_empty() && dir.check().is_ok() && !self.replicas.is_shutting_down() {
            let unread: Vec<_> = logs.iter().filter(|&log| !ranges.contains_key(log)).cloned().collect();
            let reader = dir.clone();
            let read = move || {
                Vec::from_iter(unread.into_iter().map(|log| (log.clone(), reader.read_log_range(&log.0))))
            };
            ranges.extend(self.core.runtime.offload(work, read).await);

            let decisions = self.decide_disposals(&logs, &ranges).await;
            let job_dir = dir.clone();
            let failed = self.core.runtime.offload(work, move || dispose_of_all(&job_dir, decisions)).await;
            let image = self.core.image();
            logs.retain(|log @ (name, topic)| {
                let partition = image.partition(PartitionId { topic: *topic, index: name.index });
                let is_back =
                    partition.is_some_and(|partition| partition.replicas.contains(&self.core.config.node_id));
                dir.holds(name, *topic) && !is_back && !failed.contains(log)
            });
            self.core.runtime.sleep(RETRY_DELAY).await;
        }
    }

    /// Leaves out the logs that cannot be decided yet.
    async fn decide_disposals(
        &self,
        logs: &[ClosedLog],
        ranges: &BTreeMap<ClosedLog, io::Result<Option<LogRange>>>,
    ) -> Vec<(ClosedLog, Disposal)> {
        let image = self.core.image();
        let mut decisions = Vec::new();
        let mut queries: BTreeMap<BrokerId, Vec<EpochQuery>> = BTreeMap::new();
        for (log, range) in logs.iter().filter_map(|log| Some((log.clone(), ranges.get(log)?))) {
            match (image.partition(PartitionId { topic: log.1, index: log.0.index }), range) {
                (Some(partition), _) if partition.replicas.contains(&self.core.config.node_id) => {}
                // The topic has been deleted since, or the log is empty.
                (None, _) | (_, Ok(None)) => decisions.push((log, Disposal::Delete)),
                (_, Err(_)) => decisions.push((log, Disposal::MarkStray)),
                (Some(partition), _) if partition.leader == NO_LEADER => {}
                (Some(partition), &Ok(Some(range))) => {
                    let query = EpochQuery { log, range, leader_epoch: partition.leader_epoch };
                    queries.entry(partition.leader).or_default().push(query);
                }
            }
        }
        for (leader, queries) in queries {
            for queries in queries.chunks(MAX_PER_REQUEST) {
                let deadline = self.core.runtime.now() + self.core.config.fetcher.timeout;
                let answered = self.core.runtime.before(deadline, self.ask_leader(leader, queries)).await;
                decisions.extend(answered.and_then(Result::ok).unwrap_or_default());
            }
        }
        decisions
    }

    async fn ask_leader(
        &self,
        leader: BrokerId,
        queries: &[EpochQuery],
    ) -> Result<Vec<(ClosedLog, Disposal)>, ClientError> {
        let topics = queries.iter().map(|&EpochQuery { log: (ref name, _), range, leader_epoch }| {
            let asked = OffsetForLeaderPartition {
                partition: name.index,
                current_leader_epoch: leader_epoch,
                leader_epoch: range.last_epoch,
            };
            OffsetForLeaderTopic { topic: name.topic.clone(), partitions: vec![asked] }
        });
        let request =
            OffsetForLeaderEpochRequest { replica_id: self.core.config.node_id, topics: topics.collect() };
        let response = self.cluster.peers.dial_broker(leader).await?.call(&request).await?;
        let answers = queries.iter().zip(response.topics.into_iter().flat_map(|topic| topic.partitions));
        let decisions =
            answers.filter(|(_, answer)| answer.error_code == ErrorCode::None).map(|(asked, answer)| {
                let end = (answer.leader_epoch, answer.end_offset);
                let is_held = is_held_by_leader(asked.range, asked.leader_epoch, end);
                (asked.log.clone(), if is_held { Disposal::Delete } else { Disposal::MarkStray })
            });
        Ok(decisions.collect())
    }
}

/// Returns the logs that could not be disposed of. Blocks.
fn dispose_of_all(dir: &LogDir, decisions: Vec<(ClosedLog, Disposal)>) -> Vec<ClosedLog> {
    let mut failed = Vec::new();
    for (log, disposal) in decisions {
        if let Err(error) = dispose_of(dir, &log, disposal) {
            error!(partition = %log.0, "cannot remove the log: {error}");
            failed.push(log);
        }
    }
    failed
}

fn dispose_of(dir: &LogDir, (partition, topic_id): &ClosedLog, disposal: Disposal) -> io::Result<()> {
    match disposal {
        Disposal::Delete => {
            if let Some(discarded) = dir.discard_if_closed(partition, *topic_id)? {
                info!(%partition, "removing a replica that has been reassigned");
                dir.purge(&discarded)?;
            }
        }
        Disposal::MarkStray => {
            if let Some(directory) = dir.mark_stray_if_closed(partition, *topic_id)? {
                warn!(
                    ?directory,
                    "set aside a replica that is assigned to other brokers, since its leader lacks some of its records"
                );
            }
        }
    }
    Ok(())
}
