//! EndTxn: answered once the outcome is in the coordinator's log. The markers follow.

use crate::api::Call;
use crate::api::common::transactions::Knows;
use crate::coordinator::Producer;
use crate::coordinator::transaction::End;
use crate::partition::producers::Protocol;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::end_txn::{EndTxnRequest, EndTxnResponse};

const KNOWS: Knows = Knows { fenced: 2, abortable: 4 };
const FIRST_BUMPING_VERSION: i16 = 5;

pub async fn handle(call: &Call, request: EndTxnRequest) -> Result<EndTxnResponse, Stopped> {
    let EndTxnRequest { transactional_id: id, producer_id, producer_epoch, committed: commits } = request;
    let producer = Producer { id: producer_id, epoch: producer_epoch };
    let protocol = Protocol::bumping_if(call.version >= FIRST_BUMPING_VERSION);
    let end = |spare_id| End { id: id.clone(), producer, commits, protocol, spare_id };
    let outcome = call.shard.ask_for_producer(&id, end).await?;
    let Producer { id: producer_id, epoch: producer_epoch } = outcome.unwrap_or(Producer::NONE);
    let error_code = KNOWS.code(outcome.err().unwrap_or(ErrorCode::None), call.version);
    Ok(EndTxnResponse { error_code, producer_id, producer_epoch, ..Default::default() })
}
