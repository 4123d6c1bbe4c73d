//! WriteTxnMarkers (KIP-98): answered when the markers have committed.

use crate::api::RequestContext;
use crate::api::common::authorization::{Alter, ClusterAction, Resource};
use crate::partition::producers::TransactionVersion;
use crate::shard::{PartitionMarker, Stopped};
use crate::wire::ErrorCode;
use crate::wire::batch::Marker;
use crate::wire::messages::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerPartitionResult, WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

pub async fn handle(
    context: &RequestContext,
    request: WriteTxnMarkersRequest,
) -> Result<WriteTxnMarkersResponse, Stopped> {
    // Admins write markers to abort a transaction that hangs.
    if !context.may(Alter, Resource::Cluster)
        && let Err(code) = context.authorize(ClusterAction, Resource::Cluster)
    {
        let markers = request.markers.into_iter().map(|sent| result(sent, &mut std::iter::repeat(code)));
        return Ok(WriteTxnMarkersResponse { markers: markers.collect() });
    }
    let image = context.shard.core.image();
    let markers = request.markers.iter().flat_map(|sent| {
        let WritableTxnMarker {
            producer_id,
            producer_epoch,
            coordinator_epoch,
            transaction_result: commits,
            ..
        } = *sent;
        let marker = Marker { producer_id, producer_epoch, coordinator_epoch, commits };
        let protocol = TransactionVersion::of_level(sent.transaction_version.into());
        let image = &image;
        let named = sent
            .topics
            .iter()
            .flat_map(|topic| topic.partition_indexes.iter().map(|&index| (&topic.name, index)));
        named.map(move |(topic, index)| {
            let partition = image.partition_id(topic, index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            let is_sound = producer_id >= 0 && producer_epoch >= 0;
            is_sound
                .then_some(PartitionMarker { partition, marker, version: protocol })
                .ok_or(ErrorCode::InvalidRequest)
        })
    });
    let mut codes = context.shard.coordinators.write_markers(markers).await?.into_iter();
    let markers = request.markers.into_iter().map(|sent| result(sent, &mut codes)).collect();
    Ok(WriteTxnMarkersResponse { markers })
}

fn result(sent: WritableTxnMarker, codes: &mut impl Iterator<Item = ErrorCode>) -> WritableTxnMarkerResult {
    let topics = sent.topics.into_iter().map(|topic| {
        let partitions = topic.partition_indexes.into_iter().zip(&mut *codes);
        let partitions = partitions.map(|(partition_index, error_code)| WritableTxnMarkerPartitionResult {
            partition_index,
            error_code,
        });
        WritableTxnMarkerTopicResult { name: topic.name, partitions: partitions.collect() }
    });
    WritableTxnMarkerResult { producer_id: sent.producer_id, topics: topics.collect() }
}
