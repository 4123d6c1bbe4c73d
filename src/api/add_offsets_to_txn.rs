//! AddOffsetsToTxn: adds the group's partition of `__consumer_offsets`.

use super::Call;
use super::transactions::Knows;
use crate::coordinator::Machine;
use crate::group;
use crate::metadata::OFFSETS_TOPIC;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};

const KNOWS: Knows = Knows { fenced: 2, abortable: 4 };

pub async fn handle(
    call: &Call,
    request: AddOffsetsToTxnRequest,
) -> Result<AddOffsetsToTxnResponse, Stopped> {
    let error_code =
        KNOWS.code(add(call, request).await?.unwrap_or(ErrorCode::CoordinatorNotAvailable), call.version);
    Ok(AddOffsetsToTxnResponse { error_code, ..Default::default() })
}

async fn add(call: &Call, request: AddOffsetsToTxnRequest) -> Result<Option<ErrorCode>, Stopped> {
    let AddOffsetsToTxnRequest { transactional_id: id, producer_id, producer_epoch, group_id } = request;
    call.shard.ensure_topic(OFFSETS_TOPIC).await?;
    let Some(partition) = group::Coordinator::partition_of(&call.shard.image(), &group_id) else {
        return Ok(None);
    };
    let topics =
        vec![AddPartitionsToTxnTopic { name: OFFSETS_TOPIC.into(), partitions: vec![partition.index] }];
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: id.clone(),
        producer_id,
        producer_epoch,
        verify_only: false,
        topics,
    };
    Ok(call.shard.ask_transaction(&id, transaction).await?.map_or_else(Some, |result| result.first_code()))
}
