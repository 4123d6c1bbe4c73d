//! The state of one transactional id, and its transitions. Kafka's counterpart is `TransactionMetadata`; the
//! epoch bump at each EndTxn is from KIP-890.

use std::collections::{BTreeMap, BTreeSet};

use super::operation::{EndTxn, InitProducerId, NO_PRODUCER_ID_YET};
use crate::coordinator::ProducerIdAndEpoch;
use crate::partition::producers::TransactionVersion;
use crate::wire::{ErrorCode, Str};

/// The last epoch that a client is given. The one after it is kept for fencing that client.
pub const LAST_EPOCH: i16 = i16::MAX - 1;

pub type TxnPartitions = BTreeMap<Str, BTreeSet<i32>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TxnState {
    Empty,
    Ongoing,
    /// The outcome is decided, and markers are on their way.
    Prepared {
        commits: bool,
    },
    Complete {
        commits: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransactionMetadata {
    pub producer: ProducerIdAndEpoch,
    /// The epoch before the last bump, by which a retry is recognized. `None` if that bump fenced the
    /// producer.
    pub last_epoch: Option<i16>,
    /// The producer id before this one, whose epochs ran out.
    pub previous_id: Option<i64>,
    /// The producer id that takes over once the markers are written.
    pub next_id: Option<i64>,
    pub state: TxnState,
    pub partitions: TxnPartitions,
    pub protocol: TransactionVersion,
    pub timeout_ms: i32,
    pub started_ms: i64,
    pub updated_ms: i64,
}

impl TransactionMetadata {
    pub fn new(init: &InitProducerId) -> Result<Self, ErrorCode> {
        Ok(Self {
            producer: ProducerIdAndEpoch { id: init.spare_id.ok_or(NO_PRODUCER_ID_YET)?, epoch: 0 },
            last_epoch: None,
            previous_id: None,
            next_id: None,
            state: TxnState::Empty,
            partitions: TxnPartitions::new(),
            protocol: TransactionVersion::SameEpoch,
            timeout_ms: init.timeout_ms,
            started_ms: -1,
            updated_ms: -1,
        })
    }

    /// InitProducerId: gives the transactional id to a producer. An ongoing transaction is aborted first.
    pub fn init(&mut self, init: &InitProducerId) -> Result<ProducerIdAndEpoch, ErrorCode> {
        let is_retry = init.expected.is_some_and(|expected| self.is_retry_of_init(expected));
        if init.expected.is_some_and(|expected| expected != self.producer) && !is_retry {
            return Err(ErrorCode::ProducerFenced);
        }
        match self.state {
            TxnState::Ongoing if is_retry => return Err(ErrorCode::ProducerFenced),
            TxnState::Ongoing => {
                self.fence();
                return Err(ErrorCode::ConcurrentTransactions);
            }
            TxnState::Prepared { .. } => return Err(ErrorCode::ConcurrentTransactions),
            TxnState::Empty | TxnState::Complete { .. } => {}
        }
        if self.producer.epoch.saturating_add((!is_retry).into()) > LAST_EPOCH {
            self.rotate_producer_id(init.spare_id.ok_or(NO_PRODUCER_ID_YET)?);
        } else if !is_retry {
            self.producer.epoch += 1;
        }
        debug_assert!(
            self.producer.epoch <= LAST_EPOCH,
            "a producer is given the epoch that is kept for fencing"
        );
        self.last_epoch = init.expected.map(|expected| expected.epoch);
        (self.state, self.timeout_ms, self.started_ms) = (TxnState::Empty, init.timeout_ms, -1);
        Ok(self.producer)
    }

    /// Whether `producer` may write now.
    pub fn validate_producer(&self, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        match self.state {
            TxnState::Prepared { .. } if self.next_id == Some(producer.id) => {
                Err(ErrorCode::ConcurrentTransactions)
            }
            _ if producer.id != self.producer.id => Err(ErrorCode::InvalidProducerIdMapping),
            _ if !self.is_held_by(producer) => Err(ErrorCode::ProducerFenced),
            TxnState::Prepared { .. } => Err(ErrorCode::ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    /// Whether the outcome is decided, and the markers have yet to be written.
    pub fn is_prepared(&self) -> bool {
        matches!(self.state, TxnState::Prepared { .. })
    }

    pub fn has(&self, topic: &str, partition: i32) -> bool {
        self.partitions.get(topic).is_some_and(|partitions| partitions.contains(&partition))
    }

    pub fn add(&mut self, topic: &Str, partitions: &[i32], now_ms: i64) {
        debug_assert!(!self.is_prepared(), "a partition is added after the outcome was decided");
        if self.state != TxnState::Ongoing {
            (self.state, self.started_ms) = (TxnState::Ongoing, now_ms);
        }
        self.partitions.entry(topic.clone()).or_default().extend(partitions);
    }

    /// EndTxn. Returns the producer id and epoch for the next transaction.
    pub fn end(&mut self, end: &EndTxn, now_ms: i64) -> Result<ProducerIdAndEpoch, ErrorCode> {
        let EndTxn { producer, commits, protocol, spare_id, .. } = *end;
        let is_retry = self.is_retry_of_end(producer, protocol)?;
        match self.state {
            TxnState::Prepared { commits: decided } if is_retry && decided == commits => {
                return Err(ErrorCode::ConcurrentTransactions);
            }
            TxnState::Complete { commits: decided } if is_retry && decided == commits => {
                // A timeout has used the epoch that is kept for fencing.
                if self.producer.epoch > LAST_EPOCH {
                    self.rotate_producer_id(spare_id.ok_or(NO_PRODUCER_ID_YET)?);
                }
                return Ok(self.producer);
            }
            _ if is_retry => return Err(ErrorCode::InvalidTxnState),
            TxnState::Prepared { .. } => return Err(ErrorCode::ConcurrentTransactions),
            TxnState::Ongoing => {}
            // An abort with no transaction is allowed, since the client cannot know whether its first write
            // began one.
            _ if protocol == TransactionVersion::Bumping && !commits => {}
            _ => return Err(ErrorCode::InvalidTxnState),
        }
        if protocol == TransactionVersion::Bumping && producer.epoch == LAST_EPOCH {
            self.next_id = Some(spare_id.ok_or(NO_PRODUCER_ID_YET)?);
        }
        if self.state != TxnState::Ongoing {
            self.started_ms = now_ms;
        }
        self.prepare(commits, protocol);
        Ok(self.next_id.map_or(self.producer, |id| ProducerIdAndEpoch { id, epoch: 0 }))
    }

    /// Aborts under a new epoch, so that the partitions refuse whatever the producer still sends.
    pub fn fence(&mut self) {
        self.prepare(false, TransactionVersion::Bumping);
    }

    /// Called once every marker has been written.
    pub fn complete(&mut self) {
        debug_assert!(self.is_prepared(), "a transaction completes before its outcome was decided");
        let TxnState::Prepared { commits } = self.state else { return };
        self.state = TxnState::Complete { commits };
        self.partitions.clear();
        if let Some(id) = self.next_id.take() {
            self.rotate_producer_id(id);
        }
    }

    /// Whether an EndTxn is for the transaction that was decided last, and not for a later one.
    fn is_retry_of_end(
        &self,
        producer: ProducerIdAndEpoch,
        protocol: TransactionVersion,
    ) -> Result<bool, ErrorCode> {
        let is_decided = matches!(self.state, TxnState::Prepared { .. } | TxnState::Complete { .. });
        if is_decided
            && [protocol, self.protocol] == [TransactionVersion::Bumping; 2]
            && self.is_one_bump_after(producer)
        {
            return Ok(true);
        }
        match self.validate_producer(producer) {
            Ok(()) | Err(ErrorCode::ConcurrentTransactions) => {
                Ok(is_decided && protocol == TransactionVersion::SameEpoch)
            }
            Err(code) => Err(code),
        }
    }

    fn is_held_by(&self, producer: ProducerIdAndEpoch) -> bool {
        producer == self.producer && producer.epoch <= LAST_EPOCH
    }

    /// Whether the present producer is one bump after `earlier`.
    fn is_one_bump_after(&self, earlier: ProducerIdAndEpoch) -> bool {
        if earlier.id == self.producer.id {
            earlier.epoch.checked_add(1) == Some(self.producer.epoch)
        } else {
            self.previous_id == Some(earlier.id) && earlier.epoch == LAST_EPOCH && self.producer.epoch == 0
        }
    }

    /// Whether an InitProducerId from `earlier` is a retry: the current producer is one bump after it, and no
    /// other producer has taken the id since.
    fn is_retry_of_init(&self, earlier: ProducerIdAndEpoch) -> bool {
        self.is_one_bump_after(earlier) && self.last_epoch == Some(earlier.epoch)
    }

    fn prepare(&mut self, commits: bool, protocol: TransactionVersion) {
        debug_assert!(!self.is_prepared(), "a transaction's outcome is decided twice");
        (self.state, self.protocol) = (TxnState::Prepared { commits }, protocol);
        if protocol == TransactionVersion::Bumping {
            self.last_epoch = Some(self.producer.epoch);
            self.producer.epoch = self.producer.epoch.saturating_add(1);
        }
    }

    fn rotate_producer_id(&mut self, id: i64) {
        self.previous_id = Some(self.producer.id);
        self.producer = ProducerIdAndEpoch { id, epoch: 0 };
    }
}
