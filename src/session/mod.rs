//! Fetch sessions: what each reader wants, what it has been told, and what has changed since.
//!
//! A fetch costs what changed. A partition that a reader has read to its end is watched, and reports new
//! records by itself; until it does, the session never looks at it.

mod cache;
mod clearance;
mod entry;
mod fetcher;

use std::collections::HashMap;

use slab::Slab;

pub use self::cache::{FetchContext, FetchSessionCache, SessionKey, SessionOwner, home_core};
pub use self::fetcher::FetchSessionHandler;

use self::clearance::SessionAuthorization;
use self::entry::{CachedPartition, RequestedPartition, ResponseBudget};
use crate::metadata::{Image, PartitionId};
use crate::partition::{FetchClient, FetchPosition, PartitionOffsets, ReadResult};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchTopic, FetchableTopicResponse};

/// Names one question to a partition, so that the reports for an earlier one can be told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReadId {
    generation: u64,
    slot: usize,
    serial: u64,
}

/// A read that the session needs from a partition's owner.
#[derive(Debug, Clone, Copy)]
pub struct PartitionRead {
    pub id: ReadId,
    pub partition: PartitionId,
    pub position: FetchPosition,
    pub max_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct FetchLimits {
    pub min_bytes: usize,
    pub max_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FetchReadiness {
    /// Some partitions have not answered yet.
    Reading,
    /// All have, and there is too little to send.
    Waiting,
    Ready,
}

/// Which partitions an answer lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchType {
    Full,
    Incremental,
}

/// What ends a fetch's wait, besides records and errors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WakeCondition {
    #[default]
    None,
    /// For a follower, which DeleteRecords waits for. A new high watermark rides on its next answer.
    LogStart,
    /// For a follower that has consumers, who see nothing past its high watermark.
    AnyOffset,
}

impl WakeCondition {
    fn is_met(self, told: PartitionOffsets, marks: PartitionOffsets) -> bool {
        match self {
            Self::None => false,
            Self::LogStart => marks.log_start != told.log_start,
            Self::AnyOffset => marks != told,
        }
    }
}

#[derive(Default)]
pub struct FetchSession {
    client: Option<FetchClient>,
    authorization: Option<Box<SessionAuthorization>>,
    wake_condition: WakeCondition,
    /// Tells it from earlier sessions under the same key, whose reports may still be on their way.
    generation: u64,
    entries: Slab<CachedPartition>,
    slots: HashMap<RequestedPartition, usize>,
    /// The entries that a fetch must look at. Every other one is watched, and has nothing new.
    active: Vec<usize>,
    /// Partitions that may still be watching for an entry that is gone.
    abandoned: Vec<PartitionId>,
    /// Gives out ranks and ticket numbers.
    counter: u64,
}

impl FetchSession {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Takes in what a request changes. A full one replaces the partitions, but what is known of those
    /// that stay is kept, so that a client without sessions still asks nothing of an idle partition.
    pub fn update(&mut self, request: &FetchRequest, listing: FetchType) {
        let first_rank = self.counter + 1;
        for topic in &request.topics {
            self.update_topic(topic, listing, request.follower().is_some());
        }
        let unwanted: Vec<usize> = match listing {
            FetchType::Full => self
                .entries
                .iter()
                .filter(|(_, entry)| entry.rank < first_rank)
                .map(|(slot, _)| slot)
                .collect(),
            FetchType::Incremental => (request.forgotten_topics_data.iter())
                .flat_map(|topic| {
                    topic
                        .partitions
                        .iter()
                        .map(|&index| RequestedPartition::new(&topic.topic, topic.topic_id, index))
                })
                .filter_map(|name| self.slots.get(&name).copied())
                .collect(),
        };
        self.remove(&unwanted);
        for &slot in &self.active {
            self.entries[slot].forget_unless_current();
        }
    }

    /// What partitions have said holds for one reader only, and they must hear of a follower's new life.
    pub fn set_client(&mut self, reader: FetchClient, haste: WakeCondition) {
        self.wake_condition = haste;
        if self.client.replace(reader).is_some_and(|before| before != reader) {
            self.entries.iter_mut().for_each(|(_, entry)| entry.forget());
            let slots: Vec<_> = self.entries.iter().map(|(slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| self.activate(slot));
        }
    }

    fn update_topic(&mut self, topic: &FetchTopic, listing: FetchType, is_follower: bool) {
        for wanted in &topic.partitions {
            self.counter += 1;
            let name = RequestedPartition::new(&topic.topic, topic.topic_id, wanted.partition);
            let slot = *(self.slots.entry(name)).or_insert_with_key(|name| {
                self.entries.insert(CachedPartition::new(name.clone(), self.counter))
            });
            let entry = &mut self.entries[slot];
            entry.update_request(wanted, is_follower);
            if listing == FetchType::Full {
                entry.restart(self.counter);
            }
            self.activate(slot);
        }
    }

    fn activate(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        if !entry.is_active && !entry.is_idle() {
            entry.is_active = true;
            self.active.push(slot);
        }
    }

    fn remove(&mut self, slots: &[usize]) {
        for entry in slots.iter().filter_map(|&slot| self.entries.try_remove(slot)) {
            self.slots.remove(&entry.name);
            self.abandoned.extend(entry.partition());
        }
        self.active.retain(|&slot| self.entries.contains(slot));
    }

    /// The partitions that should stop reporting to this session.
    pub fn take_abandoned(&mut self) -> Vec<PartitionId> {
        std::mem::take(&mut self.abandoned)
    }

    /// Ends the session, and returns every partition that may still be reporting to it.
    pub fn close(&mut self) -> Vec<PartitionId> {
        let Self { entries, mut abandoned, .. } = std::mem::take(self);
        abandoned.extend(entries.iter().filter_map(|(_, entry)| entry.partition()));
        abandoned
    }

    /// Lets go of records that were reported long ago, since they may have left the page cache.
    pub fn forget_unsent(&mut self) {
        for &slot in &self.active {
            self.entries[slot].forget();
        }
    }

    /// Passes on each read that is needed, in the order that the answer will have.
    pub fn request_reads(
        &mut self,
        image: &Image,
        limits: FetchLimits,
        may_read: impl Fn(&str) -> bool,
        mut ask: impl FnMut(PartitionRead),
    ) {
        self.active.sort_unstable_by_key(|&slot| self.entries[slot].rank);
        // A partition that has stopped reporting matters only while there is too little to send.
        let wants_more = self.readiness(limits) == FetchReadiness::Waiting;
        for &slot in &self.active {
            self.counter += 1;
            let ticket = ReadId { generation: self.generation, slot, serial: self.counter };
            self.entries[slot].next_read(image, ticket, wants_more, &may_read).into_iter().for_each(&mut ask);
        }
    }

    /// `awaited` says whether a fetch is in progress. If none is, only what stays watched is worth keeping.
    /// Returns whether such a fetch should be woken.
    pub fn on_read_result(&mut self, ticket: ReadId, report: ReadResult, awaited: bool) -> bool {
        let entry = self.entries.get_mut(ticket.slot).filter(|_| ticket.generation == self.generation);
        let Some(entry) = entry else { return false };
        let is_kept = awaited || report.is_watched() || entry.is_deferred();
        let was_known = entry.is_known();
        entry.on_read_result(ticket.serial, if is_kept { report } else { ReadResult::Outdated });
        let can_wait = was_known && entry.can_wait(self.wake_condition);
        self.activate(ticket.slot);
        !can_wait
    }

    pub fn readiness(&self, limits: FetchLimits) -> FetchReadiness {
        let (mut bytes, mut urgent) = (0, self.entries.is_empty());
        for entry in self.active.iter().map(|&slot| &self.entries[slot]) {
            if !entry.is_known() {
                return FetchReadiness::Reading;
            }
            bytes += entry.bytes();
            urgent |= entry.is_urgent(self.wake_condition);
        }
        if urgent || bytes >= limits.min_bytes { FetchReadiness::Ready } else { FetchReadiness::Waiting }
    }

    /// The answer, which the session from now on takes to have been sent.
    pub fn build_response(&mut self, listing: FetchType, limits: FetchLimits) -> Vec<FetchableTopicResponse> {
        let mut slots = match listing {
            FetchType::Full => self.entries.iter().map(|(slot, _)| slot).collect(),
            FetchType::Incremental => self.active.clone(),
        };
        slots.sort_unstable_by_key(|&slot| self.entries[slot].rank);
        let read_committed = self.client.is_some_and(FetchClient::reads_committed);
        let (mut room, is_follower) =
            (ResponseBudget::new(limits.max_bytes), self.client.is_some_and(FetchClient::is_follower));
        let mut topics: Vec<FetchableTopicResponse> = Vec::new();
        for slot in slots {
            let entry = &mut self.entries[slot];
            let Some(data) = entry.response_data(&mut room, listing, read_committed, is_follower) else {
                continue;
            };
            if !data.records.is_empty() || data.error_code == ErrorCode::KafkaStorageError {
                // It goes to the back, so that the others get their turn. A read that failed took room too.
                self.counter += 1;
                entry.rank = self.counter;
            }
            let RequestedPartition { topic, topic_id, .. } = &entry.name;
            match topics.last_mut() {
                Some(last) if (&last.topic, &last.topic_id) == (topic, topic_id) => {
                    last.partitions.push(data)
                }
                _ => topics.push(FetchableTopicResponse {
                    topic: topic.clone(),
                    topic_id: *topic_id,
                    partitions: vec![data],
                }),
            }
        }
        self.active.retain(|&slot| {
            let entry = &mut self.entries[slot];
            entry.is_active = !entry.is_idle();
            entry.is_active
        });
        topics
    }

    /// The memory held for partitions that the client named and that never existed.
    pub fn wasted_bytes(&self) -> usize {
        let unresolved =
            self.active.iter().map(|&slot| &self.entries[slot]).filter(|entry| entry.partition().is_none());
        unresolved.map(|entry| size_of::<CachedPartition>() + entry.name.topic.len()).sum()
    }
}

#[cfg(test)]
mod tests;
