//! Rebuilds groups by replaying records, as the `replay` methods of Kafka's `GroupMetadataManager` and
//! `OffsetMetadataManager` do.

use std::collections::BTreeMap;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::pending::OpenTransactions;
use super::record::consumer::ConsumerRecord;
use super::record::{GroupMetadataKey, Record};
use super::{Group, GroupKind};
use crate::coordinator::{RecordError, Replay};
use crate::wire::Str;
use crate::wire::batch::{BatchHeader, Marker};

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
        Record::Group(GroupMetadataKey { group: id }, Some(value)) => {
            let classic = ClassicGroup::from_record(id.clone(), value);
            groups.entry(id).or_default().kind = GroupKind::Classic(Box::new(classic));
        }
        Record::Group(GroupMetadataKey { group: id }, None)
        | Record::Consumer(id, ConsumerRecord::Metadata(None)) => match groups.get_mut(&id) {
            Some(group) if group.has_offsets() => group.kind = GroupKind::Simple,
            _ => drop(groups.remove(&id)),
        },
        Record::Consumer(id, change) => match groups.get_mut(&id).map(|group| &mut group.kind) {
            Some(GroupKind::Consumer(group)) => group.apply(&change),
            _ if change.is_tombstone() => {}
            // After compaction, any of a group's records may be its first.
            _ => {
                let mut group = ConsumerGroup::new(id.clone());
                group.apply(&change);
                groups.entry(id).or_default().kind = GroupKind::Consumer(Box::new(group));
            }
        },
    }
}

/// What a partition's log says of its groups.
#[derive(Default)]
pub struct LoadedState {
    pub(super) groups: Groups,
    pub(super) transactions: OpenTransactions,
}

impl Replay for LoadedState {
    fn replay(&mut self, batch: &BatchHeader, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        match Record::decode(key, value)? {
            Record::Offset(key, Some(value)) if batch.is_transactional() => {
                self.transactions.add(&mut self.groups, batch.producer_id, key, value);
            }
            record => replay(&mut self.groups, record),
        }
        Ok(())
    }

    fn end_transaction(&mut self, marker: Marker) {
        self.transactions.end(&mut self.groups, marker);
    }
}
