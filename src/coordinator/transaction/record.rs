//! The records of `__transaction_state`, in Kafka's layout. Each holds the whole state of one id.
//!
//! Kafka's counterpart is `TransactionLog`.

use std::collections::BTreeMap;

use super::state::{TransactionMetadata, TxnState};
use crate::coordinator::{
    self, ProducerIdAndEpoch, RecordError, Replay, decode_key, decode_value, encode_pair,
};
use crate::partition::producers::TransactionVersion;
use crate::wire::batch::BatchHeader;
use crate::wire::{Encoder, Message, Str, structs};

const KEY: i16 = 0;
const VALUE_VERSION: i16 = 1;

/// In the order of their numbers in a record.
const STATES: [TxnState; 6] = [
    TxnState::Empty,
    TxnState::Ongoing,
    TxnState::Prepared { commits: true },
    TxnState::Prepared { commits: false },
    TxnState::Complete { commits: true },
    TxnState::Complete { commits: false },
];

structs! {
    pub struct TransactionLogKey {
        transactional_id: Str,
    }
}

structs! {
    flexible from 1;

    pub struct TransactionLogValue {
        producer_id: i64,
        producer_epoch: i16,
        timeout_ms: i32,
        status: i8,
        partitions: Option<Vec<TopicPartitions>>,
        last_update_timestamp: i64,
        start_timestamp: i64,
        previous_producer_id: i64 [1.., tag 0] = -1,
        next_producer_id: i64 [1.., tag 1] = -1,
        client_transaction_version: i16 [1.., tag 2],
        /// Not in Kafka's schema. It lets a new coordinator recognize a retried InitProducerId.
        last_producer_epoch: i16 [1.., tag 1000] = -1,
    }

    pub struct TopicPartitions {
        topic: Str,
        partition_ids: Vec<i32>,
    }
}

/// With no value, the id has expired.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record(pub TransactionLogKey, pub Option<TransactionLogValue>);

impl Record {
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        match decode_key(key)? {
            (KEY, mut key) => {
                Ok(Self(TransactionLogKey::decode(&mut key, 0)?, decode_value(value, VALUE_VERSION)?))
            }
            (kind, _) => Err(RecordError::UnknownType(kind)),
        }
    }
}

impl coordinator::Record for Record {
    fn encode(&self, encoder: &mut Encoder) -> usize {
        encode_pair(encoder, (KEY, &self.0), (VALUE_VERSION, self.1.as_ref()))
    }
}

impl From<&TransactionMetadata> for TransactionLogValue {
    fn from(transaction: &TransactionMetadata) -> Self {
        let TransactionMetadata { producer, state, partitions, .. } = transaction;
        let partitions = partitions.iter().map(|(topic, indexes)| TopicPartitions {
            topic: topic.clone(),
            partition_ids: indexes.iter().copied().collect(),
        });
        Self {
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            timeout_ms: transaction.timeout_ms,
            status: STATES.iter().take_while(|&earlier| earlier != state).count() as i8,
            partitions: (*state != TxnState::Empty).then(|| partitions.collect()),
            last_update_timestamp: transaction.updated_ms,
            start_timestamp: transaction.started_ms,
            previous_producer_id: transaction.previous_id.unwrap_or(-1),
            next_producer_id: transaction.next_id.unwrap_or(-1),
            client_transaction_version: transaction.protocol.level().into(),
            last_producer_epoch: transaction.last_epoch.unwrap_or(-1),
        }
    }
}

impl TransactionLogValue {
    pub fn state_name(&self) -> Str {
        self.state().map_or(Str::new_static("Dead"), TxnState::name)
    }

    fn state(&self) -> Option<TxnState> {
        STATES.get(usize::try_from(self.status).ok()?).copied()
    }

    /// `None` for the status that Kafka calls dead.
    pub(super) fn into_transaction(self) -> Option<TransactionMetadata> {
        let state = self.state()?;
        let partitions = self.partitions.into_iter().flatten();
        Some(TransactionMetadata {
            producer: ProducerIdAndEpoch { id: self.producer_id, epoch: self.producer_epoch },
            last_epoch: Some(self.last_producer_epoch).filter(|&epoch| epoch >= 0),
            previous_id: Some(self.previous_producer_id).filter(|&id| id >= 0),
            next_id: Some(self.next_producer_id).filter(|&id| id >= 0),
            state,
            partitions: partitions
                .map(|stored| (stored.topic, stored.partition_ids.into_iter().collect()))
                .collect(),
            protocol: TransactionVersion::of_level(self.client_transaction_version),
            timeout_ms: self.timeout_ms,
            started_ms: self.start_timestamp,
            updated_ms: self.last_update_timestamp,
        })
    }
}

/// What a partition's log says of each id.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LoadedState(pub(super) BTreeMap<Str, TransactionMetadata>);

impl Replay for LoadedState {
    fn replay(&mut self, _: &BatchHeader, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let Record(TransactionLogKey { transactional_id }, value) = Record::decode(key, value)?;
        match value.and_then(TransactionLogValue::into_transaction) {
            Some(transaction) => self.0.insert(transactional_id, transaction),
            None => self.0.remove(&transactional_id),
        };
        Ok(())
    }
}
