//! Incremental fetch sessions (KIP-227): what each client wants, what it has been sent, and what has changed
//! since. Kafka's counterpart is `FetchSession`.
//!
//! A fetch costs in proportion to what has changed. A partition that the client has read to its end is
//! *watched*, and reports new records by itself. Until it does, the session never looks at it.

mod authorization;
mod cache;
mod cached_partition;
mod handler;

use std::collections::HashMap;

use slab::Slab;

pub use self::cache::{
    FetchContext, FetchSessionCache, Lending, MovingSession, SessionKey, SessionNews, SessionOwner, home_core,
};
pub use self::handler::FetchSessionHandler;

use self::authorization::SessionAuthorization;
use self::cached_partition::{CachedPartition, RequestedPartition, ResponseBudget};
use crate::metadata::{Image, PartitionId};
use crate::partition::{FetchClient, FetchPosition, PartitionOffsets, ReadResult};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchTopic, FetchableTopicResponse};

/// Identifies one read of a partition, so that the results of an earlier read can be told apart.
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
    /// Some partitions have not reported a result yet.
    Reading,
    /// All have, and there is too little to send.
    Waiting,
    Ready,
}

/// Whether a response lists every partition, or only those that have changed.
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
    /// A new log start offset. This is for followers, since DeleteRecords waits for them. A new high
    /// watermark is sent with the next response.
    LogStart,
    /// Any change of offsets. This is for a follower that serves consumers, who see nothing past its high
    /// watermark.
    AnyOffset,
}

impl WakeCondition {
    fn is_met(self, sent: PartitionOffsets, offsets: PartitionOffsets) -> bool {
        match self {
            Self::None => false,
            Self::LogStart => offsets.log_start != sent.log_start,
            Self::AnyOffset => offsets != sent,
        }
    }
}

#[derive(Default)]
pub struct FetchSession {
    client: Option<FetchClient>,
    authorization: Option<Box<SessionAuthorization>>,
    wake_condition: WakeCondition,
    /// Distinguishes the session from earlier ones under the same key, whose read results may still be on
    /// their way.
    generation: u64,
    entries: Slab<CachedPartition>,
    slots: HashMap<RequestedPartition, usize>,
    /// The entries that a fetch must look at. Every other one is watched, and has nothing new.
    active: Vec<usize>,
    /// Partitions that may still be watching for an entry that is gone.
    abandoned: Vec<PartitionId>,
    /// The last number that was given out as a rank or as the serial number of a read.
    counter: u64,
}

impl FetchSession {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Applies a request's changes. A full fetch replaces the set of partitions, but keeps the state of those
    /// that stay, so that even a client without sessions reads no idle partition.
    pub fn update(&mut self, request: &FetchRequest, fetch_type: FetchType) {
        let first_rank = self.counter + 1;
        for topic in &request.topics {
            self.update_topic(topic, fetch_type, request.follower().is_some());
        }
        let unwanted: Vec<usize> = match fetch_type {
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

    /// Sets who is fetching. A change drops every read result: results hold for one client only, and the
    /// partitions must learn of a follower's new broker epoch.
    pub fn set_client(&mut self, reader: FetchClient, wake_condition: WakeCondition) {
        self.wake_condition = wake_condition;
        if self.client.replace(reader).is_some_and(|before| before != reader) {
            self.forget_all();
        }
    }

    fn forget_all(&mut self) {
        self.entries.iter_mut().for_each(|(_, entry)| entry.forget());
        let slots: Vec<_> = self.entries.iter().map(|(slot, _)| slot).collect();
        slots.into_iter().for_each(|slot| self.activate(slot));
    }

    fn update_topic(&mut self, topic: &FetchTopic, fetch_type: FetchType, is_follower: bool) {
        for wanted in &topic.partitions {
            self.counter += 1;
            let name = RequestedPartition::new(&topic.topic, topic.topic_id, wanted.partition);
            let slot = *(self.slots.entry(name)).or_insert_with_key(|name| {
                self.entries.insert(CachedPartition::new(name.clone(), self.counter))
            });
            let entry = &mut self.entries[slot];
            entry.update_request(wanted, is_follower);
            if fetch_type == FetchType::Full {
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
        debug_assert_eq!(self.slots.len(), self.entries.len(), "a partition has no slot, or two");
        debug_assert!(
            self.active.iter().all(|&slot| self.entries[slot].is_active),
            "an idle partition is listed as active"
        );
    }

    /// The partitions that should stop reporting to this session.
    pub fn take_abandoned(&mut self) -> Vec<PartitionId> {
        std::mem::take(&mut self.abandoned)
    }

    /// Takes every partition that may still be reporting to the session, which is leaving its core or ending.
    pub fn take_watched(&mut self) -> Vec<PartitionId> {
        let mut watched = self.take_abandoned();
        watched.extend(self.entries.iter().filter_map(|(_, entry)| entry.partition()));
        watched
    }

    /// Takes the session for another core, where it reads all its partitions again. What stays behind knows only
    /// whom the session belongs to.
    fn depart(&mut self) -> (Self, Vec<PartitionId>) {
        let watched = self.take_watched();
        self.forget_all();
        let empty = Self { authorization: self.authorization.clone(), ..Self::default() };
        (std::mem::replace(self, empty), watched)
    }

    /// Lets go of records that were reported long ago, since they may have left the page cache.
    pub fn forget_unsent(&mut self) {
        for &slot in &self.active {
            self.entries[slot].forget();
        }
    }

    /// Calls `ask` for each read that is needed, in the order of the response.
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
            let read_id = ReadId { generation: self.generation, slot, serial: self.counter };
            self.entries[slot]
                .next_read(image, read_id, wants_more, &may_read)
                .into_iter()
                .for_each(&mut ask);
        }
    }

    /// Takes a read result, and returns whether a waiting fetch should be woken. `awaited` says whether a
    /// fetch is in progress. If none is, the result is kept only if the partition will keep it up to date, or
    /// if it was deferred.
    pub fn on_read_result(&mut self, read_id: ReadId, result: ReadResult, awaited: bool) -> bool {
        let entry = self.entries.get_mut(read_id.slot).filter(|_| read_id.generation == self.generation);
        let Some(entry) = entry else { return false };
        let is_kept = awaited || result.is_watched() || entry.is_deferred();
        let was_known = entry.is_known();
        entry.on_read_result(read_id.serial, if is_kept { result } else { ReadResult::Outdated });
        let can_wait = was_known && entry.can_wait(self.wake_condition);
        self.activate(read_id.slot);
        !can_wait
    }

    pub fn readiness(&self, limits: FetchLimits) -> FetchReadiness {
        let mut bytes = 0;
        let mut urgent = self.entries.is_empty();
        for entry in self.active.iter().map(|&slot| &self.entries[slot]) {
            if !entry.is_known() {
                return FetchReadiness::Reading;
            }
            bytes += entry.bytes();
            urgent |= entry.is_urgent(self.wake_condition);
        }
        if urgent || bytes >= limits.min_bytes { FetchReadiness::Ready } else { FetchReadiness::Waiting }
    }

    /// Builds the response. The session assumes from now on that it has been sent.
    pub fn build_response(
        &mut self,
        fetch_type: FetchType,
        limits: FetchLimits,
    ) -> Vec<FetchableTopicResponse> {
        let mut slots = match fetch_type {
            FetchType::Full => self.entries.iter().map(|(slot, _)| slot).collect(),
            FetchType::Incremental => self.active.clone(),
        };
        slots.sort_unstable_by_key(|&slot| self.entries[slot].rank);
        let read_committed = self.client.is_some_and(FetchClient::reads_committed);
        let mut budget = ResponseBudget::new(limits.max_bytes);
        let is_follower = self.client.is_some_and(FetchClient::is_follower);
        let mut topics: Vec<FetchableTopicResponse> = Vec::new();
        for slot in slots {
            let entry = &mut self.entries[slot];
            let Some(data) = entry.response_data(&mut budget, fetch_type, read_committed, is_follower) else {
                continue;
            };
            if !data.records.is_empty() || data.error_code == ErrorCode::KafkaStorageError {
                // The partition moves to the back of the order, so that the others get their turn. A failed
                // read has had its turn too.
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
