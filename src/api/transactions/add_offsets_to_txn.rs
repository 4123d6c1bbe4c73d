//! AddOffsetsToTxn (KIP-98): adds the group's partition of `__consumer_offsets` to a transaction.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;

use crate::api::RequestContext;
use crate::api::common::transactions::ErrorVersions;
use crate::coordinator::StateMachine;
use crate::coordinator::group;
use crate::coordinator::transaction::AwaitsOffsets;
use crate::metadata::OFFSETS_TOPIC;
use crate::runtime::LocalFuture;
use crate::shard::{Shard, Stopped};
use crate::wire::messages::add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use crate::wire::{ErrorCode, Str};

const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: 2, transaction_abortable: 4 };
/// A client sends TxnOffsetCommit as soon as it has this response, so after this long it is probably stuck.
const OFFSETS_OVERDUE: Duration = Duration::from_secs(2);

pub async fn handle(
    context: &RequestContext,
    request: AddOffsetsToTxnRequest,
) -> Result<AddOffsetsToTxnResponse, Stopped> {
    let id = request.transactional_id.clone();
    let code = add(context, request).await?.unwrap_or(ErrorCode::CoordinatorNotAvailable);
    if code == ErrorCode::None {
        context.announced_offsets.replace(Some(AnnouncedOffsets::new(&context.shard, id)));
    }
    Ok(AddOffsetsToTxnResponse {
        error_code: ERROR_VERSIONS.downgrade(code, context.version),
        ..Default::default()
    })
}

/// The offsets that a connection's producer has last said it would send.
pub struct AnnouncedOffsets {
    pub transactional_id: Str,
    pub overdue: LocalFuture<()>,
}

impl AnnouncedOffsets {
    pub fn new(shard: &Rc<Shard>, transactional_id: Str) -> Self {
        Self {
            overdue: Box::pin(offsets_are_overdue(shard.clone(), transactional_id.clone())),
            transactional_id,
        }
    }
}

/// Resolves if the producer has not sent its offsets in time, which closes its connection.
///
/// librdkafka waits, past any timeout, for a cached group coordinator that has since been fenced. It looks
/// for a new coordinator only when one of its connections opens or closes.
async fn offsets_are_overdue(shard: Rc<Shard>, id: Str) {
    shard.core.runtime.sleep(OFFSETS_OVERDUE).await;
    if matches!(
        shard.coordinators.ask_transaction(&id, AwaitsOffsets { id: id.clone() }).await,
        Ok(Ok(false))
    ) {
        future::pending().await
    }
}

async fn add(
    context: &RequestContext,
    request: AddOffsetsToTxnRequest,
) -> Result<Option<ErrorCode>, Stopped> {
    let AddOffsetsToTxnRequest { transactional_id: id, producer_id, producer_epoch, group_id } = request;
    context.shard.cluster.controller.ensure_topic(OFFSETS_TOPIC).await;
    let Some(partition) = group::GroupCoordinator::partition_of(&context.shard.core.image(), &group_id)
    else {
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
    Ok(context
        .shard
        .coordinators
        .ask_transaction(&id, transaction)
        .await?
        .map_or_else(Some, |result| result.first_code()))
}
