//! InitProducerId (KIP-98, KIP-360): gives a producer its id, and fences earlier producers with the same
//! transactional id.

use crate::api::RequestContext;
use crate::api::common::authorization::{IdempotentWrite, Resource, Write};
use crate::api::common::transactions::ErrorVersions;
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::transaction::{InitProducerId, NO_PRODUCER_ID_YET};
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};

const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: 4, transaction_abortable: 5 };

pub async fn handle(
    context: &RequestContext,
    request: InitProducerIdRequest,
) -> Result<InitProducerIdResponse, Stopped> {
    if let Err(error_code) = authorize(context, request.transactional_id.as_deref()) {
        let ProducerIdAndEpoch { id: producer_id, epoch: producer_epoch } = ProducerIdAndEpoch::NONE;
        return Ok(InitProducerIdResponse { error_code, producer_id, producer_epoch, ..Default::default() });
    }
    let InitProducerIdRequest {
        transaction_timeout_ms: timeout_ms,
        producer_id: id,
        producer_epoch: epoch,
        ..
    } = request;
    let expected = (id != -1).then_some(ProducerIdAndEpoch { id, epoch });
    let outcome = match request.transactional_id {
        _ if (id == -1) != (epoch == -1) => Err(ErrorCode::InvalidRequest),
        Some(id) => {
            context
                .shard
                .coordinators
                .ask_for_producer(&id, |spare_id| InitProducerId {
                    id: id.clone(),
                    timeout_ms,
                    expected,
                    spare_id,
                })
                .await?
        }
        // An idempotent producer that asks for an epoch bump gets a new id instead, as from Kafka.
        None => context
            .shard
            .cluster
            .controller
            .new_producer_id()
            .await
            .map(|id| ProducerIdAndEpoch { id, epoch: 0 })
            .ok_or(NO_PRODUCER_ID_YET),
    };
    let ProducerIdAndEpoch { id: producer_id, epoch: producer_epoch } =
        outcome.unwrap_or(ProducerIdAndEpoch::NONE);
    let error_code = ERROR_VERSIONS.downgrade(outcome.err().unwrap_or(ErrorCode::None), context.version);
    Ok(InitProducerIdResponse { error_code, producer_id, producer_epoch, ..Default::default() })
}

fn authorize(context: &RequestContext, transactional_id: Option<&str>) -> Result<(), ErrorCode> {
    let writes_somewhere = |who| context.shard.access.with_authorizer(|rules| rules.allows_some_write(&who));
    match transactional_id {
        Some(id) => context.authorize(Write, Resource::TransactionalId(id)),
        None if context.requester().and_then(writes_somewhere) == Some(true) => Ok(()),
        None => context.authorize(IdempotentWrite, Resource::Cluster),
    }
}
