//! What the transaction APIs share: the codes that older clients do not know.

use crate::wire::ErrorCode;

/// The first versions of an API that know PRODUCER_FENCED and TRANSACTION_ABORTABLE.
pub struct Knows {
    pub fenced: i16,
    pub abortable: i16,
}

impl Knows {
    pub fn code(&self, code: ErrorCode, version: i16) -> ErrorCode {
        match code {
            ErrorCode::ProducerFenced if version < self.fenced => ErrorCode::InvalidProducerEpoch,
            ErrorCode::TransactionAbortable if version < self.abortable => ErrorCode::InvalidTxnState,
            code => code,
        }
    }
}
