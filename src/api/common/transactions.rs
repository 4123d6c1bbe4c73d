//! What the transaction APIs share: the codes that older clients do not know.

use crate::wire::ErrorCode;

/// The first versions of an API that know PRODUCER_FENCED and TRANSACTION_ABORTABLE.
pub struct ErrorVersions {
    pub producer_fenced: i16,
    pub transaction_abortable: i16,
}

impl ErrorVersions {
    pub fn downgrade(&self, code: ErrorCode, version: i16) -> ErrorCode {
        match code {
            ErrorCode::ProducerFenced if version < self.producer_fenced => ErrorCode::InvalidProducerEpoch,
            ErrorCode::TransactionAbortable if version < self.transaction_abortable => {
                ErrorCode::InvalidTxnState
            }
            code => code,
        }
    }
}
