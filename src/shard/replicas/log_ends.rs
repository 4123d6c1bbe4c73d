//! Tells the controller where this core's logs end, whenever the metadata asks, so that an unclean election
//! can choose the longest log. It serves the purpose of the unclean recovery in KIP-966.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::ReplicaManager;
use super::hosted::PartitionRef;
use crate::metadata::PartitionId;
use crate::wire::ErrorCode;
use crate::wire::messages::report_log_ends::{ReportLogEndsRequest, ReportedLog};

const RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_PER_REQUEST: usize = 2000;

#[derive(Default)]
pub(super) struct LogEndReports {
    due: RefCell<BTreeMap<PartitionId, ReportedLog>>,
    is_sending: Cell<bool>,
}

impl ReplicaManager {
    /// Call it after every change to a partition's metadata or state.
    pub(super) fn report_log_end_if_asked(self: &Rc<Self>, partition: &PartitionRef) {
        if self.epochs_if_asked(partition.id()).is_some() {
            // A task for each partition, so that a stalled disk delays no other disk's reports.
            self.core.spawn(self.clone().report_log_end(partition.clone()));
        }
    }

    async fn report_log_end(self: Rc<Self>, partition: PartitionRef) {
        if self.await_writes(&partition).await.is_ok()
            && let Some(log) = self.read_log_end(&partition)
        {
            self.log_ends.due.borrow_mut().insert(partition.id(), log);
            if !self.log_ends.is_sending.replace(true) {
                self.core.spawn(self.clone().send_log_ends());
            }
        }
    }

    /// The leader epoch and the partition epoch of a partition that awaits this broker's answer.
    fn epochs_if_asked(&self, id: PartitionId) -> Option<(i32, i32)> {
        let image = self.core.borrow_image();
        let partition = image.partition(id)?;
        partition.log_ends_asked_of(self.core.config.node_id).next()?;
        Some((partition.leader_epoch, partition.partition_epoch))
    }

    fn read_log_end(&self, partition: &PartitionRef) -> Option<ReportedLog> {
        let mut hosted = partition.borrow_mut();
        let PartitionId { topic: topic_id, index: partition_index } = hosted.id;
        let (leader_epoch, partition_epoch) = self.epochs_if_asked(hosted.id)?;
        let end = hosted.state.replica().ok()?.log_end();
        Some(ReportedLog { topic_id, partition_index, leader_epoch, partition_epoch, end })
    }

    async fn send_log_ends(self: Rc<Self>) {
        let LogEndReports { due, is_sending } = &self.log_ends;
        loop {
            let logs = std::iter::from_fn(|| due.borrow_mut().pop_first());
            let logs = logs.filter(|(id, _)| self.epochs_if_asked(*id).is_some());
            let (ids, logs): (Vec<_>, Vec<_>) = logs.take(MAX_PER_REQUEST).unzip();
            if ids.is_empty() {
                return is_sending.set(false);
            }
            let broker_id = self.core.config.node_id;
            let broker_epoch = self.core.broker_epoch().unwrap_or(-1);
            let request = ReportLogEndsRequest { broker_id, broker_epoch, logs };
            let response =
                self.cluster.controller.call(request, self.core.config.quorum.request_timeout).await;
            if !response.is_ok_and(|response| response.error_code == ErrorCode::None) {
                self.core.runtime.sleep(RETRY_DELAY).await;
                let partitions = ids.into_iter().filter_map(|id| self.get(id).ok());
                partitions.for_each(|partition| self.report_log_end_if_asked(&partition));
            }
        }
    }
}
