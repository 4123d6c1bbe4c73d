//! InitProducerId: gives an idempotent producer its id.

use super::Call;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};

pub async fn handle(call: &Call, request: InitProducerIdRequest) -> Result<InitProducerIdResponse, Stopped> {
    let half_given = (request.producer_id == -1) != (request.producer_epoch == -1);
    let error_code = match request.transactional_id.as_deref() {
        _ if half_given => ErrorCode::InvalidRequest,
        Some("") => ErrorCode::InvalidRequest,
        // There are no transactions. Every client gives up on this code, and names the transactional id.
        Some(_) => ErrorCode::TransactionalIdAuthorizationFailed,
        // A producer that asks for its next epoch gets a new id instead, as from Kafka.
        None => match call.shard.new_producer_id().await? {
            Some(producer_id) => return Ok(InitProducerIdResponse { producer_id, ..Default::default() }),
            None => ErrorCode::CoordinatorLoadInProgress,
        },
    };
    Ok(InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() })
}
