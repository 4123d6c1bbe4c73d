//! Deletes offsets that have expired (KIP-211) or whose topic was deleted, and groups that have nothing left.
//!
//! A pass visits every group, so it runs in slices. OffsetFetch does not wait for it, and ignores the offsets
//! of deleted topics by itself.
//!
//! Kafka's counterpart is `GroupCoordinatorShard.cleanupGroupMetadata`.

use std::collections::BTreeSet;
use std::time::Instant;

use super::load::{Groups, replay};
use super::offsets::Retention;
use super::record::{OffsetKey, Record};
use super::{Context, Group};
use crate::metadata::Image;
use crate::wire::{Str, Uuid};

/// The work of one slice, counted in offsets looked at.
const SLICE: usize = 64 << 10;
/// What it costs to visit a group or topic, or to delete something, in the same unit.
const STEP: usize = 64;

#[derive(Default)]
pub struct Sweeper {
    /// The topics that some group has had offsets for.
    watched: BTreeSet<Uuid>,
    /// The watched topics that may already have been deleted when they were added.
    unchecked: Vec<Uuid>,
    next_expiry: Option<Instant>,
    running: Option<Sweep>,
}

struct Sweep {
    started: Instant,
    /// The first group that this pass has not finished.
    resume_at: Str,
    /// Whether offsets expire in this pass. If not, it looks only for deleted topics.
    expires: bool,
}

impl Sweeper {
    pub fn watch(&mut self, topic: Uuid) {
        if self.watched.insert(topic) {
            self.unchecked.push(topic);
        }
    }

    pub fn notice_deleted_topics(&mut self, before: &Image, cx: &Context) {
        let watched = self.watched.len();
        let gone = self.unchecked.drain(..).filter(|&topic| cx.image.topic_by_id(topic).is_none());
        for topic in gone.chain(cx.image.deleted_topics(before).map(|topic| topic.id)) {
            self.watched.remove(&topic);
        }
        if self.watched.len() < watched {
            let expires = self.running.as_ref().is_some_and(|sweep| sweep.expires);
            self.running = Some(Sweep { started: cx.now.instant, resume_at: Str::default(), expires });
        }
    }

    /// Schedules the next expiration pass, unless one is scheduled or there are no groups.
    pub fn schedule(&mut self, groups: &Groups, cx: &Context) {
        if groups.is_empty() {
            self.next_expiry = None;
        } else if self.next_expiry.is_none() {
            self.next_expiry = Some(cx.now.after(cx.config.offsets_retention_check_interval));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.as_ref().map(|sweep| sweep.started).or(self.next_expiry)
    }

    pub fn tick(&mut self, groups: &mut Groups, cx: &mut Context) {
        if self.running.is_none() && self.next_expiry.take_if(|due| *due <= cx.now.instant).is_some() {
            self.running = Some(Sweep { started: cx.now.instant, resume_at: Str::default(), expires: true });
        }
        self.running.take_if(|sweep| sweep.advance(groups, cx));
        self.schedule(groups, cx);
    }
}

impl Sweep {
    /// Runs one slice. Returns whether the pass is complete.
    fn advance(&mut self, groups: &mut Groups, cx: &mut Context) -> bool {
        let mut spent = 0;
        while spent < SLICE {
            let Some((id, group)) = groups.range(self.resume_at.clone()..).next() else { return true };
            let id = id.clone();
            let doomed: Vec<_> = self.doomed_offsets(&id, group, cx).take(SLICE / STEP).collect();
            let looked_at: usize =
                group.offsets.topics().iter().map(|topic| STEP + topic.partitions.len()).sum();
            spent += STEP * (1 + doomed.len()) + looked_at;

            let finished = doomed.len() < SLICE / STEP;
            doomed.into_iter().for_each(|key| delete_offset(groups, cx, key));
            if finished {
                self.delete_if_unused(&id, groups, cx);
            }
            // No id sorts between another and the same with a NUL added.
            self.resume_at = if finished { smol_str::format_smolstr!("{id}\0") } else { id };
        }
        false
    }

    /// In reverse, because removing from the end of a sorted list is cheap.
    fn doomed_offsets(&self, id: &Str, group: &Group, cx: &Context) -> impl Iterator<Item = OffsetKey> {
        let retention = if self.expires { group.membership.retention(&cx.image) } else { Retention::Keep };
        let offsets = group.offsets.topics().iter().rev().flat_map(|topic| {
            let deleted = !topic.exists_in(&cx.image);
            topic.partitions.iter().rev().map(move |offset| (&topic.name, deleted, offset))
        });
        let (retention_ms, now_ms) = (cx.config.offsets_retention_ms, cx.now.unix_ms);
        offsets
            .filter(move |(topic, deleted, offset)| {
                // An offset with a pending commit does not expire, since its tombstone would delete that too.
                *deleted
                    || retention.has_expired(topic, offset, retention_ms, now_ms)
                        && !group.pending.holds(topic, offset.partition)
            })
            .map(|(topic, _, offset)| OffsetKey {
                group: id.clone(),
                topic: topic.clone(),
                partition: offset.partition,
            })
    }

    fn delete_if_unused(&self, id: &Str, groups: &mut Groups, cx: &mut Context) {
        let unused = |group: &Group| !group.has_offsets() && group.membership.is_vacant();
        if self.expires && groups.get(id).is_some_and(unused) {
            tracing::info!(group = ?id, "deleting a group that has neither members nor offsets");
            delete_group(groups, cx, id);
        }
    }
}

pub fn delete_offset(groups: &mut Groups, cx: &mut Context, key: OffsetKey) {
    delete(groups, cx, Record::Offset(key, None));
}

/// Deletes a group that has neither members nor offsets.
pub fn delete_group(groups: &mut Groups, cx: &mut Context, id: &Str) {
    let tombstones = groups.get(id).map(|group| group.membership.tombstones(id)).unwrap_or_default();
    tombstones.into_iter().for_each(|tombstone| delete(groups, cx, tombstone));
}

fn delete(groups: &mut Groups, cx: &mut Context, tombstone: Record) {
    cx.output.record(&tombstone);
    replay(groups, tombstone);
}
