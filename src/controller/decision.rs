//! The [`Command`] trait, and the [`Decision`] in which a command collects its records.
//!
//! Kafka's counterparts are `ControllerWriteOperation` and `ControllerResult`.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{BrokerConfig, OverrideError};
use crate::metadata::{BrokerId, Image, Record, RecordError};
use crate::quorum::Index;
use crate::wire::{ErrorCode, Str};

/// How many more items a request may name than the cluster has partitions.
const SPARE_ITEMS: usize = 50_000;

/// A request for a change to the metadata.
pub trait Command {
    type Reply;

    /// An error fails the whole command, and discards whatever it has recorded.
    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError>;

    /// Whether to give the reply and change nothing.
    fn is_dry_run(&self) -> bool {
        false
    }
}

/// Why a command, or one item of it, was not carried out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: ErrorCode,
    pub message: Str,
}

impl ApiError {
    pub fn new(code: ErrorCode, message: impl Into<Str>) -> Self {
        Self { code, message: message.into() }
    }

    /// Allocates nothing, so it is cheap to return for each of many items.
    pub const fn constant(code: ErrorCode, message: &'static str) -> Self {
        Self { code, message: Str::new_static(message) }
    }

    /// An outcome as a response's error code and message.
    pub fn status<T>(outcome: &Result<T, Self>) -> (ErrorCode, Option<Str>) {
        match outcome {
            Ok(_) => (ErrorCode::None, None),
            Err(error) => (error.code, Some(error.message.clone())),
        }
    }

    /// The command had no effect, so it is safe to retry.
    pub fn not_controller() -> Self {
        Self::new(ErrorCode::NotController, "This node is not the active controller.")
    }

    pub fn unknown_topic() -> Self {
        Self::constant(ErrorCode::UnknownTopicOrPartition, "No topic has this name.")
    }

    pub fn unknown_topic_id() -> Self {
        Self::constant(ErrorCode::UnknownTopicId, "No topic has this id.")
    }

    pub fn unknown_partition() -> Self {
        Self::constant(ErrorCode::UnknownTopicOrPartition, "The topic has no such partition.")
    }

    pub fn duplicate() -> Self {
        Self::new(ErrorCode::InvalidRequest, "The request names this more than once.")
    }
}

impl From<OverrideError> for ApiError {
    fn from(error: OverrideError) -> Self {
        Self::new(ErrorCode::InvalidConfig, error.to_string())
    }
}

/// What a controller keeps from one command to the next, outside the log.
pub(super) struct SoftState {
    pub random: fastrand::Rng,
    /// The metadata offset in each broker's last heartbeat.
    pub metadata_offsets: BTreeMap<BrokerId, i64>,
    pub unclean_elections: u64,
}

impl SoftState {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            metadata_offsets: BTreeMap::new(),
            unclean_elections: 0,
        }
    }
}

/// The records that one command has led to so far, and the image with them replayed.
pub struct Decision<'a> {
    pub(super) config: &'a BrokerConfig,
    /// Where in the log the records will go.
    pub(super) index: Index,
    pub(super) soft_state: &'a mut SoftState,
    image: Image,
    records: Result<Vec<Record>, RecordError>,
}

impl<'a> Decision<'a> {
    pub(super) fn new(
        config: &'a BrokerConfig,
        image: Image,
        index: Index,
        soft_state: &'a mut SoftState,
    ) -> Self {
        Self { config, index, soft_state, image, records: Ok(Vec::new()) }
    }

    pub(super) fn image(&self) -> &Image {
        &self.image
    }

    /// The index of the last entry that holds a decision, including this one if it has records.
    pub(super) fn last_index(&self) -> Index {
        if self.records.as_ref().is_ok_and(Vec::is_empty) { self.index - 1 } else { self.index }
    }

    /// Rejects a request with so many items that it would delay the heartbeats queued behind it.
    pub(super) fn check_item_count(&self, items: usize) -> Result<(), ApiError> {
        if items > SPARE_ITEMS && items - SPARE_ITEMS > self.image.distribution().partitions() {
            let message = format!("The request names {items} items, far more than the cluster has.");
            return Err(ApiError::new(ErrorCode::InvalidRequest, message));
        }
        Ok(())
    }

    pub(super) fn record(&mut self, record: Record) {
        let Ok(records) = &mut self.records else { return };
        match self.image.replay(&record) {
            Ok(()) => records.push(record),
            Err(error) => self.records = Err(error),
        }
    }

    /// A record that does not replay is a bug. Keeping it out of the log keeps the log loadable.
    pub(super) fn finish(self) -> Result<(Image, Vec<Record>), ApiError> {
        let records =
            self.records.map_err(|bug| ApiError::new(ErrorCode::UnknownServerError, bug.to_string()))?;
        Ok((self.image, records))
    }
}

/// The keys that come more than once.
pub(super) fn repeated<K: Ord>(keys: impl IntoIterator<Item = K>) -> BTreeSet<K> {
    let mut seen = BTreeSet::new();
    keys.into_iter().filter_map(|key| seen.replace(key)).collect()
}

/// Decides each item in turn. Items that share a key all fail as duplicates.
pub(super) fn each_distinct<T, K: Ord, R>(
    items: &[T],
    key: impl Fn(&T) -> K,
    mut decide: impl FnMut(&T) -> Result<R, ApiError>,
) -> Vec<Result<R, ApiError>> {
    let repeated = repeated(items.iter().map(&key));
    let decide = |item| if repeated.contains(&key(item)) { Err(ApiError::duplicate()) } else { decide(item) };
    items.iter().map(decide).collect()
}
