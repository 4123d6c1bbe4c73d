//! Lets go of a log that the metadata no longer gives to this broker, once its leader has said what it holds.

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

struct EpochQuery {
    log: ClosedLog,
    span: LogRange,
    leader_epoch: i32,
}

impl LogManager {
    /// Ends when each log has been deleted, set aside, or given back to this broker.
    pub(super) async fn release_reassigned(self: Rc<Self>, dir: Arc<LogDir>, mut logs: Vec<ClosedLog>) {
        let (work, mut spans) = (Work::Flush(dir.number()), BTreeMap::new());
        while !logs.is_empty() && dir.check().is_ok() && !self.replicas.is_shutting_down() {
            let unread: Vec<_> = logs.iter().filter(|&log| !spans.contains_key(log)).cloned().collect();
            let reader = dir.clone();
            let read = move || {
                Vec::from_iter(unread.into_iter().map(|log| (log.clone(), reader.read_log_range(&log.0))))
            };
            spans.extend(self.core.runtime.offload(work, read).await);

            let (decisions, judged) = (self.decide_deletions(&logs, &spans).await, dir.clone());
            let failed =
                self.core.runtime.offload(work, move || delete_or_mark_stray(&judged, decisions)).await;
            let image = self.core.image();
            logs.retain(|log @ (name, topic)| {
                let partition = image.partition(PartitionId { topic: *topic, index: name.index });
                let is_back = partition.is_some_and(|it| it.replicas.contains(&self.core.config.node_id));
                dir.holds(name, *topic) && !is_back && !failed.contains(log)
            });
            self.core.runtime.sleep(RETRY_DELAY).await;
        }
    }

    /// Whether each may be deleted, for those of which that can be told now.
    async fn decide_deletions(
        &self,
        logs: &[ClosedLog],
        spans: &BTreeMap<ClosedLog, io::Result<Option<LogRange>>>,
    ) -> Vec<(ClosedLog, bool)> {
        let (image, mut decisions) = (self.core.image(), Vec::new());
        let mut questions: BTreeMap<BrokerId, Vec<EpochQuery>> = BTreeMap::new();
        for (log, span) in logs.iter().filter_map(|log| Some((log.clone(), spans.get(log)?))) {
            match (image.partition(PartitionId { topic: log.1, index: log.0.index }), span) {
                (Some(partition), _) if partition.replicas.contains(&self.core.config.node_id) => {}
                // Its topic has been deleted since.
                (None, _) | (_, Ok(None)) => decisions.push((log, true)),
                (_, Err(_)) => decisions.push((log, false)),
                (Some(partition), _) if partition.leader == NO_LEADER => {}
                (Some(partition), &Ok(Some(span))) => {
                    let question = EpochQuery { log, span, leader_epoch: partition.leader_epoch };
                    questions.entry(partition.leader).or_default().push(question);
                }
            }
        }
        for (leader, questions) in questions {
            for questions in questions.chunks(MAX_PER_REQUEST) {
                let deadline = self.core.runtime.now() + self.core.config.fetcher.timeout;
                let answered = self.core.runtime.before(deadline, self.ask_leader(leader, questions)).await;
                decisions.extend(answered.and_then(Result::ok).unwrap_or_default());
            }
        }
        decisions
    }

    async fn ask_leader(
        &self,
        leader: BrokerId,
        questions: &[EpochQuery],
    ) -> Result<Vec<(ClosedLog, bool)>, ClientError> {
        let topics = questions.iter().map(|&EpochQuery { log: (ref name, _), span, leader_epoch }| {
            let asked = OffsetForLeaderPartition {
                partition: name.index,
                current_leader_epoch: leader_epoch,
                leader_epoch: span.last_epoch,
            };
            OffsetForLeaderTopic { topic: name.topic.clone(), partitions: vec![asked] }
        });
        let request =
            OffsetForLeaderEpochRequest { replica_id: self.core.config.node_id, topics: topics.collect() };
        let response = self.cluster.peers.dial_broker(leader).await?.call(&request).await?;
        let answers = questions.iter().zip(response.topics.into_iter().flat_map(|topic| topic.partitions));
        let decisions =
            answers.filter(|(_, answer)| answer.error_code == ErrorCode::None).map(|(asked, answer)| {
                let end = (answer.leader_epoch, answer.end_offset);
                (asked.log.clone(), is_held_by_leader(asked.span, asked.leader_epoch, end))
            });
        Ok(decisions.collect())
    }
}

/// Returns the logs for which that failed. Blocks.
fn delete_or_mark_stray(dir: &LogDir, decisions: Vec<(ClosedLog, bool)>) -> Vec<ClosedLog> {
    let release_reassigned = |(partition, topic_id): &ClosedLog, may_delete: bool| -> io::Result<()> {
        if !may_delete {
            if let Some(directory) = dir.mark_stray_if_closed(partition, *topic_id)? {
                warn!(
                    ?directory,
                    "set aside a replica that is assigned to other brokers, since its leader lacks some of its records"
                );
            }
        } else if let Some(discarded) = dir.discard_if_closed(partition, *topic_id)? {
            info!(%partition, "removing a replica that has been reassigned");
            dir.purge(&discarded)?;
        }
        Ok(())
    };
    let failed = decisions.into_iter().filter(|(log, may_delete)| {
        release_reassigned(log, *may_delete)
            .inspect_err(|error| error!(partition = %log.0, "cannot remove the log: {error}"))
            .is_err()
    });
    failed.map(|(log, _)| log).collect()
}
