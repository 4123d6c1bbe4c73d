//! Takes a coordinator's decisions to the partitions, and keeps at it until each has its marker.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::courier::Parcel;
use super::markers::MarkerFor;
use crate::coordinator::transaction::{PendingCompleteTxn, TransactionCoordinator};
use crate::metadata::{BrokerId, Image, NO_LEADER, PartitionId};
use crate::runtime::LocalFuture;
use crate::shard::Shard;
use crate::shard::coordinators::{Seat, now};
use crate::wire::ErrorCode;
use crate::wire::messages::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerResult, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_millis(500);

/// Each ending gets a task, which stops when this is dropped: the next coordinator starts it afresh.
pub async fn run(shard: &Rc<Shard>, seat: &Rc<Seat<TransactionCoordinator>>) {
    let coordinator_lives = Rc::new(());
    loop {
        let ending = seat.next_errand().await;
        let (shard, seat, lives) = (shard.clone(), seat.clone(), Rc::downgrade(&coordinator_lives));
        shard.clone().spawn(async move {
            let is_wanted = || lives.strong_count() > 0;
            write_everywhere(&shard, &ending, is_wanted).await;
            if is_wanted() {
                seat.with_coordinator(|coordinator| coordinator.complete(now(&shard), &ending.id));
            }
        });
    }
}

async fn write_everywhere(shard: &Rc<Shard>, ending: &PendingCompleteTxn, is_wanted: impl Fn() -> bool) {
    let (mut left, mut pause) = (partitions_of(ending, &shard.image()), FIRST_RETRY);
    while is_wanted() {
        let by_leader = by_leader(left.drain(..), &shard.image());
        let sent: Vec<_> =
            by_leader.into_iter().map(|(leader, ids)| (send(shard, ending, leader, &ids), ids)).collect();
        for (codes, ids) in sent {
            let codes = codes.await;
            left.extend(
                ids.iter().enumerate().filter(|&(at, _)| !is_settled(codes.get(at))).map(|(_, id)| id),
            );
        }
        if left.is_empty() {
            return;
        }
        shard.runtime.sleep(pause).await;
        pause = LAST_RETRY.min(2 * pause);
    }
}

fn partitions_of(ending: &PendingCompleteTxn, image: &Image) -> Vec<PartitionId> {
    let named = ending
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

/// A partition that knows a later epoch has seen this transaction end already.
fn is_settled(code: Option<&ErrorCode>) -> bool {
    matches!(code, Some(ErrorCode::None | ErrorCode::InvalidProducerEpoch))
}

/// Resolves to the partitions' codes in order, or to none.
fn send(
    shard: &Rc<Shard>,
    ending: &PendingCompleteTxn,
    leader: BrokerId,
    ids: &[PartitionId],
) -> LocalFuture<Vec<ErrorCode>> {
    let PendingCompleteTxn { marker, protocol, .. } = *ending;
    if leader == NO_LEADER {
        return Box::pin(async { Vec::new() });
    }
    if leader == shard.config.node_id {
        let written =
            shard.write_markers(ids.iter().map(|&partition| Ok(MarkerFor { partition, marker, protocol })));
        return Box::pin(async { written.await.unwrap_or_default() });
    }
    let image = shard.image();
    let topics = ids.chunk_by(|a, b| a.topic == b.topic).map(|ids| WritableTxnMarkerTopic {
        name: image.topic_by_id(ids[0].topic).map(|topic| topic.name.clone()).unwrap_or_default(),
        partition_indexes: ids.iter().map(|id| id.index).collect(),
    });
    let parcel = WritableTxnMarker {
        producer_id: marker.producer_id,
        producer_epoch: marker.producer_epoch,
        transaction_result: marker.commits,
        topics: topics.collect(),
        coordinator_epoch: marker.coordinator_epoch,
        transaction_version: protocol.level(),
    };
    let receipt = shard.transactions.marker_couriers.send(shard, leader, parcel);
    Box::pin(async {
        let topics = receipt.await.into_iter().flat_map(|result| result.topics);
        topics.flat_map(|topic| topic.partitions).map(|partition| partition.error_code).collect()
    })
}

impl Parcel for WritableTxnMarker {
    type Request = WriteTxnMarkersRequest;
    type Receipt = WritableTxnMarkerResult;

    fn pack(markers: Vec<Self>) -> WriteTxnMarkersRequest {
        WriteTxnMarkersRequest { markers }
    }

    fn unpack(response: WriteTxnMarkersResponse) -> Vec<WritableTxnMarkerResult> {
        response.markers
    }
}
