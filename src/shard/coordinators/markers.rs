//! Writes the markers that end transactions to the partitions that this broker leads (KIP-98).

use std::rc::Rc;

use super::Coordinators;
use crate::metadata::{OFFSETS_TOPIC, PartitionId};
use crate::partition::producers::{AppendOrigin, TransactionVersion};
use crate::runtime::LocalFuture;
use crate::shard::core::{Ask, Core, Handler, ReplyTo, Responder, Sends, Stopped};
use crate::wire::ErrorCode;
use crate::wire::batch::Marker;

#[derive(Debug, Clone, Copy)]
pub struct PartitionMarker {
    pub partition: PartitionId,
    pub marker: Marker,
    pub version: TransactionVersion,
}

/// One request's markers for one core. It is answered once they have committed.
pub struct WriteMarkers(Vec<(PartitionId, PartitionMarker)>);

impl Ask for WriteMarkers {
    type Reply = Vec<Result<(), ErrorCode>>;
}

impl Handler<WriteMarkers> for Coordinators {
    fn handle(self: &Rc<Self>, WriteMarkers(markers): WriteMarkers, reply: ReplyTo<WriteMarkers>) {
        let writes: Vec<_> = markers.into_iter().map(|(_, marker)| self.write_marker(marker)).collect();
        self.core.spawn(async move {
            let mut outcomes = Vec::with_capacity(writes.len());
            for written in writes {
                outcomes.push(written.await);
            }
            reply.send(outcomes);
        });
    }
}

/// Sends each marker to its partition's owner at the call. Resolves to their codes in order, once they have
/// committed. One that is already an error keeps that error.
pub(super) fn write_markers(
    core: &Core,
    sender: &(dyn Sends<WriteMarkers> + 'static),
    markers: impl Iterator<Item = Result<PartitionMarker, ErrorCode>>,
) -> LocalFuture<Result<Vec<ErrorCode>, Stopped>> {
    let markers = markers.map(|marker| marker.map(|marker| (marker.partition, marker))).collect();
    let written = core.ask_owners(sender, markers, WriteMarkers);
    Box::pin(async {
        Ok(written.await?.into_iter().map(|outcome| outcome.err().unwrap_or(ErrorCode::None)).collect())
    })
}

impl Coordinators {
    /// For WriteTxnMarkers. Resolves to the markers' codes in order, once they have committed.
    pub fn write_markers(
        &self,
        markers: impl Iterator<Item = Result<PartitionMarker, ErrorCode>>,
    ) -> LocalFuture<Result<Vec<ErrorCode>, Stopped>> {
        write_markers(&self.core, &*self.sender, markers)
    }

    fn write_marker(self: &Rc<Self>, target: PartitionMarker) -> LocalFuture<Result<(), ErrorCode>> {
        let PartitionMarker { partition: id, marker, version } = target;
        self.replicas.void_verifications(id, marker.producer_id);
        if self.replicas.get(id).is_ok_and(|partition| partition.borrow().name.topic == OFFSETS_TOPIC) {
            let coordinators = self.clone();
            let turn = self.replicas.take_producer_turn(id, marker.producer_id);
            let (reply, written) = Responder::new();
            self.core.spawn(async move {
                let _turn = turn.await;
                reply.send(coordinators.write_marker_to_offsets_topic(target).await);
            });
            return Box::pin(async { written.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower)) });
        }
        if self.is_marker_skipped_for_import(id) {
            return Box::pin(async { Ok(()) });
        }
        let batch = marker.to_batch(self.core.runtime.unix_ms());
        let timeout = self.core.config.transaction.log.write_timeout;
        let appended = self.replicas.append(id, batch, AppendOrigin::Marker(version), timeout);
        Box::pin(async { appended.await.map(drop) })
    }

    /// Whether the topic is being imported and has no open transaction. The transaction's writes were then
    /// rejected, and its marker would take the offset of one of the source's records.
    fn is_marker_skipped_for_import(&self, id: PartitionId) -> bool {
        let Ok(partition) = self.replicas.get(id) else { return false };
        let mut hosted = partition.borrow_mut();
        hosted.config.is_importing
            && hosted
                .state
                .leader()
                .is_ok_and(|leader| leader.producers.transactions.first_unstable().is_none())
    }

    /// The group coordinator writes this log, and would reload if the log rejected a batch. So the marker
    /// is checked first.
    async fn write_marker_to_offsets_topic(
        &self,
        PartitionMarker { partition: id, marker, version }: PartitionMarker,
    ) -> Result<(), ErrorCode> {
        let partition = self.replicas.get_opened(id).await?;
        partition.borrow_mut().state.leader()?.producers.check_marker(marker, version)?;
        match self.groups.ask(Some(id), marker).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(ErrorCode::NotLeaderOrFollower),
        }
    }
}
