//! EndTxn (KIP-98): answered once the outcome is in the coordinator's log. The markers follow.

use crate::api::RequestContext;
use crate::api::common::transactions::ErrorVersions;
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::transaction::EndTxn;
use crate::partition::producers::TransactionVersion;
use crate::shard::Stopped;
use crate::wire::ErrorCode;
use crate::wire::messages::end_txn::{EndTxnRequest, EndTxnResponse};

const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: 2, transaction_abortable: 4 };
const FIRST_VERSION_WITH_EPOCH_BUMP: i16 = 5;

pub async fn handle(context: &RequestContext, request: EndTxnRequest) -> Result<EndTxnResponse, Stopped> {
    let EndTxnRequest { transactional_id: id, producer_id, producer_epoch, committed: commits } = request;
    let producer = ProducerIdAndEpoch { id: producer_id, epoch: producer_epoch };
    let protocol = TransactionVersion::bumping_if(context.version >= FIRST_VERSION_WITH_EPOCH_BUMP);
    let end = |spare_id| EndTxn { id: id.clone(), producer, commits, protocol, spare_id };
    let outcome = context.shard.coordinators.ask_for_producer(&id, end).await?;
    let ProducerIdAndEpoch { id: producer_id, epoch: producer_epoch } =
        outcome.unwrap_or(ProducerIdAndEpoch::NONE);
    let error_code = ERROR_VERSIONS.downgrade(outcome.err().unwrap_or(ErrorCode::None), context.version);
    Ok(EndTxnResponse { error_code, producer_id, producer_epoch, ..Default::default() })
}
