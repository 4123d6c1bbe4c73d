//! Deletes offsets that have expired (KIP-211) or whose topic was deleted, and groups that have nothing left.
//!
//! A pass visits every group, so it runs in slices. OffsetFetch does not wait for it, and ignores the offsets
//! of deleted topics by itself.
//!
//! Kafka's counterpart is `GroupCoordinatorShard.cleanupGroupMetadata`.

use std::collections::BTreeSet;
use std::time::Instant;

use super::load::{Groups, replay};
use super::offsets::OffsetExpirationCondition;
use super::record::{OffsetCommitKey, Record};
use super::{Group, GroupContext};
use crate::metadata::Image;
use crate::wire::{Str, Uuid};

/// The work of one slice, counted in offsets looked at.
const SLICE: usize = 64 << 10;
/// What it costs to visit a group or topic, or to delete something, in the same unit.
const STEP: usize = 64;

#[derive(Default)]
pub struct OffsetCleaner {
    /// The topics that some group has had offsets for.
    watched: BTreeSet<Uuid>,
    /// The watched topics that may already have been deleted when they were added.
    unchecked: Vec<Uuid>,
    next_expiry: Option<Instant>,
    running: Option<CleanupPass>,
}

struct CleanupPass {
    started: Instant,
    /// The first group that this pass has not finished.
    resume_at: Str,
    /// Whether offsets expire in this pass. If not, it looks only for deleted topics.
    expires: bool,
}

impl OffsetCleaner {
    pub fn watch(&mut self, topic: Uuid) {
        if self.watched.insert(topic) {
            self.unchecked.push(topic);
        }
    }

    pub fn notice_deleted_topics(&mut self, before: &Image, cx: &GroupContext) {
        let watched = self.watched.len();
        let gone = self.unchecked.drain(..).filter(|&topic| cx.image.topic_by_id(topic).is_none());
        for topic in gone.chain(cx.image.deleted_topics(before).map(|topic| topic.id)) {
            self.watched.remove(&topic);
        }
        if self.watched.len() < watched {
            let expires = self.running.as_ref().is_some_and(|pass| pass.expires);
            self.running = Some(CleanupPass { started: cx.now.instant, resume_at: Str::default(), expires });
        }
    }

    /// Schedules the next expiration pass, unless one is scheduled or there are no groups.
    pub fn schedule(&mut self, groups: &Groups, cx: &GroupContext) {
        if groups.is_empty() {
            self.next_expiry = None;
        } else if self.next_expiry.is_none() {
            self.next_expiry = Some(cx.now.after(cx.config.offsets_retention_check_interval));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.as_ref().map(|pass| pass.started).or(self.next_expiry)
    }

    pub fn tick(&mut self, groups: &mut Groups, cx: &mut GroupContext) {
        if self.running.is_none() && self.next_expiry.take_if(|due| *due <= cx.now.instant).is_some() {
            self.running =
                Some(CleanupPass { started: cx.now.instant, resume_at: Str::default(), expires: true });
        }
        self.running.take_if(|pass| pass.advance(groups, cx));
        self.schedule(groups, cx);
    }
}

impl CleanupPass {
    /// Runs one slice. Returns whether the pass is complete.
    fn advance(&mut self, groups: &mut Groups, cx: &mut GroupContext) -> bool {
        let mut spent = 0;
        while spent < SLICE {
            let Some((id, group)) = groups.range(self.resume_at.clone()..).next() else { return true };
            let id = id.clone();
            let to_delete: Vec<_> = self.offsets_to_delete(&id, group, cx).take(SLICE / STEP).collect();
            let looked_at: usize =
                group.offsets.topics().iter().map(|topic| STEP + topic.partitions.len()).sum();
            spent += STEP * (1 + to_delete.len()) + looked_at;

            let finished = to_delete.len() < SLICE / STEP;
            to_delete.into_iter().for_each(|key| delete_offset(groups, cx, key));
            if finished {
                self.delete_if_unused(&id, groups, cx);
            }
            // No id sorts between another and the same with a NUL added.
            self.resume_at = if finished { smol_str::format_smolstr!("{id}\0") } else { id };
        }
        false
    }

    /// In reverse, because removing from the end of a sorted list is cheap.
    fn offsets_to_delete(
        &self,
        id: &Str,
        group: &Group,
        cx: &GroupContext,
    ) -> impl Iterator<Item = OffsetCommitKey> {
        let retention = if self.expires {
            group.kind.expiration_condition(&cx.image)
        } else {
            OffsetExpirationCondition::Keep
        };
        let offsets = group.offsets.topics().iter().rev().flat_map(|topic| {
            let deleted = !topic.exists_in(&cx.image);
            topic.partitions.iter().rev().map(move |offset| (&topic.name, deleted, offset))
        });
        let retention_ms = cx.config.offsets_retention_ms;
        let now_ms = cx.now.unix_ms;
        offsets
            .filter(move |(topic, deleted, offset)| {
                // An offset with a pending commit does not expire, since its tombstone would delete that too.
                *deleted
                    || retention.has_expired(topic, offset, retention_ms, now_ms)
                        && !group.pending.holds(topic, offset.partition)
            })
            .map(|(topic, _, offset)| OffsetCommitKey {
                group: id.clone(),
                topic: topic.clone(),
                partition: offset.partition,
            })
    }

    fn delete_if_unused(&self, id: &Str, groups: &mut Groups, cx: &mut GroupContext) {
        let unused = |group: &Group| !group.has_offsets() && group.kind.is_vacant();
        if self.expires && groups.get(id).is_some_and(unused) {
            tracing::info!(group = ?id, "deleting a group that has neither members nor offsets");
            delete_group(groups, cx, id);
        }
    }
}

pub fn delete_offset(groups: &mut Groups, cx: &mut GroupContext, key: OffsetCommitKey) {
    delete(groups, cx, Record::Offset(key, None));
}

/// Deletes a group that has neither members nor offsets.
pub fn delete_group(groups: &mut Groups, cx: &mut GroupContext, id: &Str) {
    debug_assert!(
        groups.get(id).is_none_or(|group| !group.kind.has_members() && !group.has_offsets()),
        "a group is deleted while it has members or offsets"
    );
    let tombstones = groups.get(id).map(|group| group.kind.tombstones(id)).unwrap_or_default();
    tombstones.into_iter().for_each(|tombstone| delete(groups, cx, tombstone));
}

fn delete(groups: &mut Groups, cx: &mut GroupContext, tombstone: Record) {
    cx.output.record(&tombstone);
    replay(groups, tombstone);
}
