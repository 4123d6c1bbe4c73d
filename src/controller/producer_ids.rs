//! AllocateProducerIds: gives brokers blocks of producer ids that never overlap. Kafka's counterpart is
//! `ProducerIdControlManager` (KIP-730).

use super::decision::{ApiError, Command, Decision};
use super::registration::check_broker_epoch;
use crate::metadata::Record;
use crate::metadata::records::ProducerIdsRecord;
use crate::wire::ErrorCode;
use crate::wire::messages::allocate_producer_ids::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};

const BLOCK: i32 = 1000;

impl Command for AllocateProducerIdsRequest {
    type Reply = AllocateProducerIdsResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        let producer_id_start = decision.image().next_producer_id();
        let end = check_broker_epoch(decision.image(), self.broker_id, self.broker_epoch)
            .and_then(|_| producer_id_start.checked_add(BLOCK.into()).ok_or(ErrorCode::UnknownServerError));
        Ok(match end {
            Ok(next_producer_id) => {
                decision.record(Record::ProducerIds(ProducerIdsRecord { next_producer_id }));
                Self::Reply { producer_id_start, producer_id_len: BLOCK, ..Default::default() }
            }
            Err(error_code) => Self::Reply { error_code, ..Default::default() },
        })
    }
}

impl From<ApiError> for AllocateProducerIdsResponse {
    fn from(error: ApiError) -> Self {
        Self { error_code: error.code, ..Default::default() }
    }
}
