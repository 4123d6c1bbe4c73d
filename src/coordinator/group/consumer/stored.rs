//! Applies records to a consumer group. Its stored state changes in no other way, whether a record was just
//! decided or read from the log.

use super::ConsumerGroup;
use super::member::{CurrentAssignment, target_from_value};
use crate::coordinator::TooLarge;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::record::Record;
use crate::coordinator::group::record::consumer::ConsumerRecord;
use crate::wire::Str;

impl ConsumerGroup {
    pub fn apply(&mut self, change: &ConsumerRecord) {
        match change {
            ConsumerRecord::Metadata(Some(value)) => self.epoch = value.clone(),
            ConsumerRecord::TargetAssignmentMetadata(Some(value)) => self.target = value.clone(),
            ConsumerRecord::MemberMetadata(id, Some(metadata)) => {
                self.members.set_metadata(id, metadata.clone())
            }
            ConsumerRecord::TargetAssignmentMember(id, Some(value)) => {
                self.members.set_target(id, target_from_value(value))
            }
            ConsumerRecord::CurrentMemberAssignment(id, Some(value)) => {
                self.members.set_current(id, CurrentAssignment::from_value(value))
            }
            // A member's tombstones come together, and so do a group's.
            ConsumerRecord::MemberMetadata(id, None)
            | ConsumerRecord::TargetAssignmentMember(id, None)
            | ConsumerRecord::CurrentMemberAssignment(id, None) => {
                self.members.remove(id);
                self.subscriptions.invalidate();
            }
            ConsumerRecord::Metadata(None) | ConsumerRecord::TargetAssignmentMetadata(None) => {}
            ConsumerRecord::RegularExpression(pattern, value) => {
                self.subscriptions.set_matches(pattern, value.as_ref())
            }
        }
    }

    /// The records that delete the group, in the order that Kafka requires.
    pub fn tombstones(&self) -> Vec<Record> {
        let members = self.members.iter().flat_map(|(id, _)| member_tombstones(id));
        let patterns = self
            .subscriptions
            .patterns()
            .map(|pattern| ConsumerRecord::RegularExpression(pattern.clone(), None));
        self.records(
            members
                .chain(patterns)
                .chain([ConsumerRecord::TargetAssignmentMetadata(None), ConsumerRecord::Metadata(None)]),
        )
    }

    /// Applies and queues a record that is known to be small.
    pub(super) fn change(&mut self, cx: &mut GroupContext, change: ConsumerRecord) {
        self.apply(&change);
        cx.output.record(&Record::Consumer(self.id.clone(), change));
    }

    /// Makes all of the changes, in one batch, or none.
    pub(super) fn try_change(
        &mut self,
        cx: &mut GroupContext,
        changes: impl IntoIterator<Item = ConsumerRecord>,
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

    pub(super) fn records(&self, changes: impl IntoIterator<Item = ConsumerRecord>) -> Vec<Record> {
        changes.into_iter().map(|change| Record::Consumer(self.id.clone(), change)).collect()
    }

    /// Whether the two would write the same records.
    #[cfg(test)]
    pub fn is_stored_like(&self, other: &Self) -> bool {
        (&self.epoch, &self.target, &self.members) == (&other.epoch, &other.target, &other.members)
            && self.subscriptions.matches == other.subscriptions.matches
    }
}

pub fn member_tombstones(id: &Str) -> [ConsumerRecord; 3] {
    [
        ConsumerRecord::CurrentMemberAssignment(id.clone(), None),
        ConsumerRecord::TargetAssignmentMember(id.clone(), None),
        ConsumerRecord::MemberMetadata(id.clone(), None),
    ]
}
