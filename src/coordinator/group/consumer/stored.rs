//! Applies records to a consumer group. Its stored state changes in no other way, whether a record was just
//! decided or read from the log.

use super::ConsumerGroup;
use super::member::{Holding, target_from_value};
use crate::coordinator::TooLarge;
use crate::coordinator::group::Context;
use crate::coordinator::group::record::Record;
use crate::coordinator::group::record::consumer::Change;
use crate::wire::Str;

impl ConsumerGroup {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Epoch(Some(value)) => self.epoch = value.clone(),
            Change::TargetEpoch(Some(value)) => self.target = value.clone(),
            Change::Profile(id, Some(profile)) => self.members.set_profile(id, profile.clone()),
            Change::Target(id, Some(value)) => self.members.set_target(id, target_from_value(value)),
            Change::Holding(id, Some(value)) => self.members.set_holding(id, Holding::from_value(value)),
            // A member's tombstones come together, and so do a group's.
            Change::Profile(id, None) | Change::Target(id, None) | Change::Holding(id, None) => {
                self.members.remove(id);
                self.subscriptions.invalidate();
            }
            Change::Epoch(None) | Change::TargetEpoch(None) => {}
            Change::Matches(pattern, value) => self.subscriptions.set_matches(pattern, value.as_ref()),
        }
    }

    /// The records that delete the group, in the order that Kafka requires.
    pub fn tombstones(&self) -> Vec<Record> {
        let members = self.members.iter().flat_map(|(id, _)| member_tombstones(id));
        let patterns = self.subscriptions.patterns().map(|pattern| Change::Matches(pattern.clone(), None));
        self.records(members.chain(patterns).chain([Change::TargetEpoch(None), Change::Epoch(None)]))
    }

    /// Applies and queues a record that is known to be small.
    pub(super) fn change(&mut self, cx: &mut Context, change: Change) {
        self.apply(&change);
        cx.output.record(&Record::Consumer(self.id.clone(), change));
    }

    /// Makes all of the changes, in one batch, or none.
    pub(super) fn try_change(
        &mut self,
        cx: &mut Context,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<(), TooLarge> {
        let records = self.records(changes);
        cx.output.try_record(&records).inspect_err(|error| {
            tracing::warn!(group = ?self.id, "cannot store a change to the group: {error}");
        })?;
        for record in &records {
            if let Record::Consumer(_, change) = record {
                self.apply(change);
            }
        }
        Ok(())
    }

    pub(super) fn records(&self, changes: impl IntoIterator<Item = Change>) -> Vec<Record> {
        changes.into_iter().map(|change| Record::Consumer(self.id.clone(), change)).collect()
    }

    /// Whether the two would write the same records.
    #[cfg(test)]
    pub fn is_stored_like(&self, other: &Self) -> bool {
        (&self.epoch, &self.target, &self.members) == (&other.epoch, &other.target, &other.members)
            && self.subscriptions.matches == other.subscriptions.matches
    }
}

pub fn member_tombstones(id: &Str) -> [Change; 3] {
    [Change::Holding(id.clone(), None), Change::Target(id.clone(), None), Change::Profile(id.clone(), None)]
}
