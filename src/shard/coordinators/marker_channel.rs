//! Takes a transaction coordinator's decisions to the partitions, and retries until each has its marker.
//!
//! Kafka's `TransactionMarkerChannelManager` (KIP-98).

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::context::CoordinatorContext;
use super::markers::{PartitionMarker, WriteMarkers, write_markers};
use super::runtime::{TaskRunner, now};
use crate::coordinator::transaction::{PendingCompleteTxn, TransactionCoordinator};
use crate::metadata::{BrokerId, Image, NO_LEADER, PartitionId};
use crate::runtime::LocalFuture;
use crate::shard::cluster::{ClusterClock, ClusterServices, InterBrokerSender, RequestItem};
use crate::shard::core::{Core, Sends};
use crate::wire::ErrorCode;
use crate::wire::messages::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerResult, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
};

const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

pub(super) struct TransactionMarkerChannel {
    core: Rc<Core>,
    clock: Rc<ClusterClock>,
    local: Rc<dyn Sends<WriteMarkers>>,
    remote: InterBrokerSender<WritableTxnMarker>,
}

impl TaskRunner<TransactionCoordinator> for TransactionMarkerChannel {
    /// Each transaction gets a task, which stops once this future is dropped: the next coordinator starts afresh.
    fn run(self: Rc<Self>, context: Rc<CoordinatorContext<TransactionCoordinator>>) -> LocalFuture<()> {
        Box::pin(async move {
            let while_loaded = Rc::new(());
            loop {
                let pending = context.next_task().await;
                let channel = self.clone();
                let context = context.clone();
                let loaded = Rc::downgrade(&while_loaded);
                self.core.spawn(async move {
                    let is_wanted = || loaded.strong_count() > 0;
                    channel.send_markers(&pending, is_wanted).await;
                    if is_wanted() {
                        let now = now(&channel.core, &channel.clock);
                        context.with_coordinator(|coordinator| coordinator.complete(now, &pending.id));
                    }
                });
            }
        })
    }
}

impl TransactionMarkerChannel {
    pub fn new(core: &Rc<Core>, cluster: &ClusterServices, local: Rc<dyn Sends<WriteMarkers>>) -> Rc<Self> {
        let remote = InterBrokerSender::new(core.clone(), cluster.peers.clone());
        Rc::new(Self { core: core.clone(), clock: cluster.clock.clone(), local, remote })
    }

    async fn send_markers(&self, pending: &PendingCompleteTxn, is_wanted: impl Fn() -> bool) {
        let mut remaining = partitions_of(pending, &self.core.image());
        let mut backoff = MIN_BACKOFF;
        while is_wanted() {
            let by_leader = by_leader(remaining.drain(..), &self.core.image());
            let sent: Vec<_> =
                by_leader.into_iter().map(|(leader, ids)| (self.send(pending, leader, &ids), ids)).collect();
            for (codes, ids) in sent {
                let codes = codes.await;
                let unfinished = ids.iter().enumerate().filter(|&(index, _)| !is_done(codes.get(index)));
                remaining.extend(unfinished.map(|(_, id)| id));
            }
            if remaining.is_empty() {
                return;
            }
            self.core.runtime.sleep(backoff).await;
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    /// Resolves to the partitions' codes in order. There are none if the leader was not reached.
    fn send(
        &self,
        pending: &PendingCompleteTxn,
        leader: BrokerId,
        ids: &[PartitionId],
    ) -> LocalFuture<Vec<ErrorCode>> {
        let PendingCompleteTxn { marker, protocol: version, .. } = *pending;
        if leader == NO_LEADER {
            return Box::pin(async { Vec::new() });
        }
        if leader == self.core.config.node_id {
            let markers = ids.iter().map(|&partition| Ok(PartitionMarker { partition, marker, version }));
            let written = write_markers(&self.core, &*self.local, markers);
            return Box::pin(async { written.await.unwrap_or_default() });
        }
        let image = self.core.image();
        let topics = ids.chunk_by(|a, b| a.topic == b.topic).map(|ids| WritableTxnMarkerTopic {
            name: image.topic_by_id(ids[0].topic).map(|topic| topic.name.clone()).unwrap_or_default(),
            partition_indexes: ids.iter().map(|id| id.index).collect(),
        });
        let item = WritableTxnMarker {
            producer_id: marker.producer_id,
            producer_epoch: marker.producer_epoch,
            transaction_result: marker.commits,
            topics: topics.collect(),
            coordinator_epoch: marker.coordinator_epoch,
            transaction_version: version.level(),
        };
        let result = self.remote.send(leader, item);
        Box::pin(async {
            let topics = result.await.into_iter().flat_map(|result| result.topics);
            topics.flat_map(|topic| topic.partitions).map(|partition| partition.error_code).collect()
        })
    }
}

fn partitions_of(pending: &PendingCompleteTxn, image: &Image) -> Vec<PartitionId> {
    let named = pending
        .partitions
        .iter()
        .flat_map(|(topic, indexes)| indexes.iter().map(move |&index| (topic, index)));
    named.filter_map(|(topic, index)| image.partition_id(topic, index)).collect()
}

/// Leaves out the partitions of deleted topics, which need no marker.
fn by_leader(ids: impl Iterator<Item = PartitionId>, image: &Image) -> BTreeMap<BrokerId, Vec<PartitionId>> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for (id, partition) in ids.filter_map(|id| Some((id, image.partition(id)?))) {
        by_leader.entry(partition.leader).or_default().push(id);
    }
    by_leader
}

/// A partition that knows a later producer epoch has seen this transaction end already.
fn is_done(code: Option<&ErrorCode>) -> bool {
    matches!(code, Some(ErrorCode::None | ErrorCode::InvalidProducerEpoch))
}

impl RequestItem for WritableTxnMarker {
    type Request = WriteTxnMarkersRequest;
    type Result = WritableTxnMarkerResult;

    fn into_request(markers: Vec<Self>) -> WriteTxnMarkersRequest {
        WriteTxnMarkersRequest { markers }
    }

    fn results(response: WriteTxnMarkersResponse) -> Vec<WritableTxnMarkerResult> {
        response.markers
    }
}
