//! What the transaction APIs share: older error codes for clients that do not know the newer ones.

use crate::wire::ErrorCode;

/// The first versions of an API that know `PRODUCER_FENCED` (KIP-588) and `TRANSACTION_ABORTABLE` (KIP-890).
pub struct ErrorVersions {
    pub producer_fenced: i16,
    pub transaction_abortable: i16,
}

impl ErrorVersions {
    /// `code`, or the older code that stands for it in `version`.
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
