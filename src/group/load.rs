//! Rebuilds groups by replaying records.

use std::collections::BTreeMap;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::pending::Transactions;
use super::record::consumer::Change;
use super::record::{GroupKey, Record, RecordError};
use super::{Group, Membership};
use crate::wire::Str;
use crate::wire::batch::{self, BatchError, BatchView, Marker};

pub(super) type Groups = BTreeMap<Str, Group>;

pub(super) fn replay(groups: &mut Groups, record: Record) {
    match record {
        Record::Offset(key, Some(value)) => {
            let group = groups.entry(key.group).or_default();
            group.offsets.set(&key.topic, key.partition, value);
            group.pending.supersede(&key.topic, key.partition);
        }
        Record::Offset(key, None) => {
            if let Some(group) = groups.get_mut(&key.group) {
                group.offsets.remove(&key.topic, key.partition);
                group.pending.remove(&key.topic, key.partition);
            }
        }
        Record::Group(GroupKey { group: id }, Some(value)) => {
            let classic = ClassicGroup::from_record(id.clone(), value);
            groups.entry(id).or_default().membership = Membership::Classic(Box::new(classic));
        }
        Record::Group(GroupKey { group: id }, None) | Record::Consumer(id, Change::Epoch(None)) => {
            match groups.get_mut(&id) {
                Some(group) if group.has_offsets() => group.membership = Membership::Standalone,
                _ => drop(groups.remove(&id)),
            }
        }
        Record::Consumer(id, change) => match groups.get_mut(&id).map(|group| &mut group.membership) {
            Some(Membership::Consumer(group)) => group.apply(&change),
            _ if change.is_tombstone() => {}
            // After compaction, any of a group's records may be its first.
            _ => {
                let mut group = ConsumerGroup::new(id.clone());
                group.apply(&change);
                groups.entry(id).or_default().membership = Membership::Consumer(Box::new(group));
            }
        },
    }
}

/// A partition's groups, as far as its log has been read.
#[derive(Default)]
pub struct Loader {
    pub(super) groups: Groups,
    pub(super) transactions: Transactions,
    next_offset: i64,
    damage: Option<Damage>,
}

/// What could not be read. Loading goes on past it, so that one bad record does not stop every group.
#[derive(Debug, thiserror::Error)]
#[error("{count} unreadable records or batches were skipped, the first at offset {offset}: {cause}")]
pub struct Damage {
    count: u64,
    offset: i64,
    cause: String,
}

impl Loader {
    /// Where the next read starts.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    pub fn damage(&self) -> Option<&Damage> {
        self.damage.as_ref()
    }

    /// Replays whole batches. It fails if they are so damaged that the next cannot be found.
    pub fn replay(&mut self, batches: &[u8]) -> Result<(), BatchError> {
        for batch in batch::batches(batches) {
            let batch = batch?;
            if let Err(error) = self.replay_batch(batch) {
                self.note_damage(batch.header.base_offset, &error);
            }
            self.next_offset = batch.header.next_offset();
        }
        Ok(())
    }

    fn replay_batch(&mut self, batch: BatchView) -> Result<(), BatchError> {
        batch.check_crc()?;
        let header = batch.header;
        if header.is_control() {
            if let Some(marker) = Marker::read(batch) {
                self.transactions.end(&mut self.groups, marker);
            }
            return Ok(());
        }
        let mut records = batch.records();
        while let Some(record) = records.next_record()? {
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(Record::Offset(key, Some(value))) if header.is_transactional() => {
                    self.transactions.add(&mut self.groups, header.producer_id, key, value);
                }
                Ok(record) => replay(&mut self.groups, record),
                // As in Kafka, a newer version's records do not stand in the way of a downgrade.
                Err(RecordError::UnknownType(_)) => {}
                Err(error) => self.note_damage(record.offset, &error),
            }
        }
        Ok(())
    }

    fn note_damage(&mut self, offset: i64, cause: &dyn std::error::Error) {
        self.damage.get_or_insert_with(|| Damage { count: 0, offset, cause: cause.to_string() }).count += 1;
    }
}
