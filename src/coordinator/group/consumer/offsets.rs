//! Who may commit and fetch a group's offsets, and which of them may expire.
//!
//! Kafka's counterparts are `ConsumerGroup.validateOffsetCommit` and `validateOffsetFetch`.

use std::collections::BTreeSet;

use super::ConsumerGroup;
use super::member::ConsumerMember;
use crate::coordinator::group::offsets::OffsetExpirationCondition;
use crate::coordinator::group::operation::CommitOffsets;
use crate::metadata::Image;
use crate::wire::messages::offset_fetch::OffsetFetchRequestGroup;
use crate::wire::{ErrorCode, Str};

impl ConsumerGroup {
    pub fn validate_offset_commit(&self, image: &Image, commit: &CommitOffsets) -> Result<(), ErrorCode> {
        let epoch = commit.request.generation_id_or_member_epoch;
        if epoch < 0 && !self.has_members() || commit.is_anonymous_transaction() {
            return Ok(());
        }
        let member = self.members.identify(&commit.request.member_id, None)?;
        if !member.is_classic() && !commit.knows_member_epochs() && commit.producer.is_none() {
            return Err(ErrorCode::UnsupportedVersion);
        }
        // A commit with an old member epoch is valid for the partitions that the member has owned since that
        // epoch.
        let was_owned =
            |partition| member.current.owned_since(&partition).is_some_and(|since| since <= epoch);
        if epoch == member.current.epoch
            || epoch < member.current.epoch && commit.partitions(image).all(was_owned)
        {
            return Ok(());
        }
        Err(if commit.knows_member_epochs() { stale(member) } else { ErrorCode::IllegalGeneration })
    }

    pub fn validate_offset_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        if request.member_id.is_none() && request.member_epoch < 0 {
            return Ok(());
        }
        let member = self.members.identify(request.member_id.as_deref().unwrap_or_default(), None)?;
        if request.member_epoch == member.current.epoch { Ok(()) } else { Err(stale(member)) }
    }

    /// `None` while a pattern has yet to be matched.
    pub fn topics_in_use(&self, image: &Image) -> Option<BTreeSet<Str>> {
        let names = || self.subscribed_topics(image).into_iter().map(|topic| topic.name.clone()).collect();
        (!self.has_unmatched_pattern()).then(names)
    }

    pub fn expiration_condition(&self, image: &Image) -> OffsetExpirationCondition {
        if !self.has_members() {
            return OffsetExpirationCondition::SinceEmptied(self.target.timestamp);
        }
        self.topics_in_use(image)
            .map_or(OffsetExpirationCondition::Keep, OffsetExpirationCondition::KeepSubscribed)
    }
}

fn stale(member: &ConsumerMember) -> ErrorCode {
    if member.is_classic() { ErrorCode::IllegalGeneration } else { ErrorCode::StaleMemberEpoch }
}
