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

pub use self::cache::{Cache, Holder, Opened, SessionKey, home_core};
pub use self::fetcher::FetcherSession;

use self::clearance::Clearance;
use self::entry::{Entry, Name, Room};
use crate::metadata::{Image, PartitionId};
use crate::partition::{Marks, Position, Reader, Report};
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchRequest, FetchTopic, FetchableTopicResponse};

/// Names one question to a partition, so that the reports for an earlier one can be told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    generation: u64,
    slot: usize,
    serial: u64,
}

/// A read that the session needs from a partition's owner.
#[derive(Debug, Clone, Copy)]
pub struct Question {
    pub ticket: Ticket,
    pub partition: PartitionId,
    pub position: Position,
    pub max_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub min_bytes: usize,
    pub max_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Some partitions have not answered yet.
    Asking,
    /// All have, and there is too little to send.
    Waiting,
    Ready,
}

/// Which partitions an answer lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Full,
    Incremental,
}

/// What ends a fetch's wait, besides records and errors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Haste {
    #[default]
    None,
    /// For a follower, which DeleteRecords waits for. A new high watermark rides on its next answer.
    LogStart,
    /// For a follower that has consumers, who see nothing past its high watermark.
    AnyMark,
}

impl Haste {
    fn hurries(self, told: Marks, marks: Marks) -> bool {
        match self {
            Self::None => false,
            Self::LogStart => marks.log_start != told.log_start,
            Self::AnyMark => marks != told,
        }
    }
}

#[derive(Default)]
pub struct Session {
    reader: Option<Reader>,
    clearance: Option<Box<Clearance>>,
    haste: Haste,
    /// Tells it from earlier sessions under the same key, whose reports may still be on their way.
    generation: u64,
    entries: Slab<Entry>,
    slots: HashMap<Name, usize>,
    /// The entries that a fetch must look at. Every other one is watched, and has nothing new.
    active: Vec<usize>,
    /// Partitions that may still be watching for an entry that is gone.
    abandoned: Vec<PartitionId>,
    /// Gives out ranks and ticket numbers.
    counter: u64,
}

impl Session {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Takes in what a request changes. A full one replaces the partitions, but what is known of those
    /// that stay is kept, so that a client without sessions still asks nothing of an idle partition.
    pub fn update(&mut self, request: &FetchRequest, listing: Listing) {
        let first_rank = self.counter + 1;
        for topic in &request.topics {
            self.want(topic, listing, request.follower().is_some());
        }
        let unwanted: Vec<usize> = match listing {
            Listing::Full => self
                .entries
                .iter()
                .filter(|(_, entry)| entry.rank < first_rank)
                .map(|(slot, _)| slot)
                .collect(),
            Listing::Incremental => (request.forgotten_topics_data.iter())
                .flat_map(|topic| {
                    topic.partitions.iter().map(|&index| Name::new(&topic.topic, topic.topic_id, index))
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
    pub fn identify(&mut self, reader: Reader, haste: Haste) {
        self.haste = haste;
        if self.reader.replace(reader).is_some_and(|before| before != reader) {
            self.entries.iter_mut().for_each(|(_, entry)| entry.forget());
            let slots: Vec<_> = self.entries.iter().map(|(slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| self.activate(slot));
        }
    }

    fn want(&mut self, topic: &FetchTopic, listing: Listing, is_follower: bool) {
        for wanted in &topic.partitions {
            self.counter += 1;
            let name = Name::new(&topic.topic, topic.topic_id, wanted.partition);
            let slot = *(self.slots.entry(name))
                .or_insert_with_key(|name| self.entries.insert(Entry::new(name.clone(), self.counter)));
            let entry = &mut self.entries[slot];
            entry.want(wanted, is_follower);
            if listing == Listing::Full {
                entry.restart(self.counter);
            }
            self.activate(slot);
        }
    }

    fn activate(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        if !entry.is_active && !entry.is_quiet() {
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
    pub fn ask(
        &mut self,
        image: &Image,
        limits: Limits,
        may_read: impl Fn(&str) -> bool,
        mut ask: impl FnMut(Question),
    ) {
        self.active.sort_unstable_by_key(|&slot| self.entries[slot].rank);
        // A partition that has stopped reporting matters only while there is too little to send.
        let wants_more = self.progress(limits) == Progress::Waiting;
        for &slot in &self.active {
            self.counter += 1;
            let ticket = Ticket { generation: self.generation, slot, serial: self.counter };
            self.entries[slot].ask(image, ticket, wants_more, &may_read).into_iter().for_each(&mut ask);
        }
    }

    /// `awaited` says whether a fetch is in progress. If none is, only what stays watched is worth keeping.
    /// Returns whether such a fetch should be woken.
    pub fn hear(&mut self, ticket: Ticket, report: Report, awaited: bool) -> bool {
        let entry = self.entries.get_mut(ticket.slot).filter(|_| ticket.generation == self.generation);
        let Some(entry) = entry else { return false };
        let is_kept = awaited || report.is_watched() || entry.is_deferred();
        let was_known = entry.is_known();
        entry.hear(ticket.serial, if is_kept { report } else { Report::Outdated });
        let can_wait = was_known && entry.can_wait(self.haste);
        self.activate(ticket.slot);
        !can_wait
    }

    pub fn progress(&self, limits: Limits) -> Progress {
        let (mut bytes, mut urgent) = (0, self.entries.is_empty());
        for entry in self.active.iter().map(|&slot| &self.entries[slot]) {
            if !entry.is_known() {
                return Progress::Asking;
            }
            bytes += entry.bytes();
            urgent |= entry.is_urgent(self.haste);
        }
        if urgent || bytes >= limits.min_bytes { Progress::Ready } else { Progress::Waiting }
    }

    /// The answer, which the session from now on takes to have been sent.
    pub fn answer(&mut self, listing: Listing, limits: Limits) -> Vec<FetchableTopicResponse> {
        let mut slots = match listing {
            Listing::Full => self.entries.iter().map(|(slot, _)| slot).collect(),
            Listing::Incremental => self.active.clone(),
        };
        slots.sort_unstable_by_key(|&slot| self.entries[slot].rank);
        let read_committed = self.reader.is_some_and(Reader::reads_committed);
        let (mut room, is_follower) =
            (Room::new(limits.max_bytes), self.reader.is_some_and(Reader::is_follower));
        let mut topics: Vec<FetchableTopicResponse> = Vec::new();
        for slot in slots {
            let entry = &mut self.entries[slot];
            let Some(data) = entry.answer(&mut room, listing, read_committed, is_follower) else { continue };
            if !data.records.is_empty() || data.error_code == ErrorCode::KafkaStorageError {
                // It goes to the back, so that the others get their turn. A read that failed took room too.
                self.counter += 1;
                entry.rank = self.counter;
            }
            let Name { topic, topic_id, .. } = &entry.name;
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
            entry.is_active = !entry.is_quiet();
            entry.is_active
        });
        topics
    }

    /// The memory held for partitions that the client named and that never existed.
    pub fn wasted_bytes(&self) -> usize {
        let unresolved =
            self.active.iter().map(|&slot| &self.entries[slot]).filter(|entry| entry.partition().is_none());
        unresolved.map(|entry| size_of::<Entry>() + entry.name.topic.len()).sum()
    }
}

#[cfg(test)]
mod tests;
