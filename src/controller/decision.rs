//! What every command is written with.

use std::collections::BTreeSet;

use crate::config::{BrokerConfig, OverrideError};
use crate::metadata::{Image, Record, RecordError};
use crate::quorum::Index;
use crate::wire::{ErrorCode, Str};

/// A request for a change to the metadata.
pub trait Command {
    type Reply;

    /// An error refuses the command whole, and drops whatever it has recorded.
    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, Refusal>;

    /// Whether to give the reply and change nothing.
    fn is_dry_run(&self) -> bool {
        false
    }
}

/// Why a command, or one item of it, was not carried out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: Str,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<Str>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn unknown_topic() -> Self {
        Self::new(ErrorCode::UnknownTopicOrPartition, "No topic has this name.")
    }

    pub fn duplicate() -> Self {
        Self::new(ErrorCode::InvalidRequest, "The request names this more than once.")
    }
}

impl From<OverrideError> for Refusal {
    fn from(error: OverrideError) -> Self {
        Self::new(ErrorCode::InvalidConfig, error.to_string())
    }
}

/// The records that one command has led to so far, and the image with them replayed.
pub struct Decision<'a> {
    pub(super) config: &'a BrokerConfig,
    /// Where in the log the records will go.
    pub(super) index: Index,
    pub(super) random: &'a mut fastrand::Rng,
    image: Image,
    records: Result<Vec<Record>, RecordError>,
}

impl<'a> Decision<'a> {
    pub(super) fn new(
        config: &'a BrokerConfig,
        image: Image,
        index: Index,
        random: &'a mut fastrand::Rng,
    ) -> Self {
        Self { config, index, random, image, records: Ok(Vec::new()) }
    }

    pub(super) fn image(&self) -> &Image {
        &self.image
    }

    pub(super) fn record(&mut self, record: Record) {
        let Ok(records) = &mut self.records else { return };
        match self.image.replay(&record) {
            Ok(()) => records.push(record),
            Err(error) => self.records = Err(error),
        }
    }

    /// A record that does not replay is a bug. Keeping it out of the log keeps the log loadable.
    pub(super) fn finish(self) -> Result<(Image, Vec<Record>), Refusal> {
        let records =
            self.records.map_err(|bug| Refusal::new(ErrorCode::UnknownServerError, bug.to_string()))?;
        Ok((self.image, records))
    }
}

/// The keys that come more than once.
pub(super) fn repeated<K: Ord>(keys: impl IntoIterator<Item = K>) -> BTreeSet<K> {
    let mut seen = BTreeSet::new();
    keys.into_iter().filter_map(|key| seen.replace(key)).collect()
}

/// Decides each item in turn, but none that shares its key with another.
pub(super) fn each_distinct<T, K: Ord, R>(
    items: &[T],
    key: impl Fn(&T) -> K,
    mut decide: impl FnMut(&T) -> Result<R, Refusal>,
) -> Vec<Result<R, Refusal>> {
    let repeated = repeated(items.iter().map(&key));
    let decide = |item| if repeated.contains(&key(item)) { Err(Refusal::duplicate()) } else { decide(item) };
    items.iter().map(decide).collect()
}
