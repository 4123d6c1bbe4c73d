//! Which records were acknowledged and which were read, to find those that were lost or repeated.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What one producer writes to one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProducerStream {
    pub topic: usize,
    pub partition: usize,
    pub producer: u32,
}

/// Each stream is written on one thread, and read on one for each subscription.
#[derive(Default)]
pub struct Deliveries {
    acknowledged: FxHashMap<ProducerStream, Sequences>,
    /// By subscription.
    read: FxHashMap<(usize, ProducerStream), Sequences>,
    /// The next offset to read, by subscription, topic and partition.
    positions: FxHashMap<(usize, usize, usize), i64>,
}

/// What reading one range of sequence numbers has added.
pub struct ReadOutcome {
    /// How far the reader has advanced, counting any gap.
    pub passed: u64,
    pub repeated: u64,
}

/// Acknowledged records that a subscription has not had from a partition.
#[derive(Debug, PartialEq, Eq)]
pub struct MissingRecords {
    pub topic: usize,
    pub partition: usize,
    /// The subscription's next offset.
    pub position: i64,
    /// Missing records, after which a later record of their producer has been read.
    pub skipped: u64,
    /// Missing records that may yet be read.
    pub trailing: u64,
}

impl Deliveries {
    pub fn acknowledge(&mut self, stream: ProducerStream, sequences: Range<u64>) {
        self.acknowledged.entry(stream).or_default().insert(sequences);
    }

    pub fn read(
        &mut self,
        subscription: usize,
        stream: ProducerStream,
        sequences: Range<u64>,
    ) -> ReadOutcome {
        let read = self.read.entry((subscription, stream)).or_default();
        ReadOutcome { passed: sequences.end.saturating_sub(read.end()), repeated: read.insert(sequences) }
    }

    pub fn reach(&mut self, subscription: usize, topic: usize, partition: usize, position: i64) {
        self.positions.insert((subscription, topic, partition), position);
    }

    /// Adds another thread's deliveries.
    pub fn merge(mut self, other: Self) -> Self {
        self.acknowledged.extend(other.acknowledged);
        self.read.extend(other.read);
        self.positions.extend(other.positions);
        self
    }

    pub fn missing(&self, subscriptions: usize) -> Vec<MissingRecords> {
        let mut found = Vec::new();
        let nothing = Sequences::default();
        for (&stream @ ProducerStream { topic, partition, .. }, acknowledged) in &self.acknowledged {
            for subscription in 0..subscriptions {
                let read = self.read.get(&(subscription, stream)).unwrap_or(&nothing);
                let absent = acknowledged
                    .0
                    .iter()
                    .map(|range| range.end - range.start - read.count_in(range))
                    .sum::<u64>();
                let trailing = acknowledged.count_in(&(read.end()..u64::MAX));
                let position = self.positions.get(&(subscription, topic, partition)).copied().unwrap_or(0);
                if absent > 0 {
                    found.push(MissingRecords {
                        topic,
                        partition,
                        position,
                        skipped: absent - trailing,
                        trailing,
                    });
                }
            }
        }
        found
    }
}

/// Ranges in ascending order, with gaps between them. With nothing lost there is one.
#[derive(Default)]
struct Sequences(SmallVec<[Range<u64>; 1]>);

impl Sequences {
    /// Returns how many were there already.
    fn insert(&mut self, new: Range<u64>) -> u64 {
        let known = self.count_in(&new);
        let touched = self.touching(&new);
        let first = touched.start;
        let joined =
            self.0.drain(touched).fold(new, |all, other| all.start.min(other.start)..all.end.max(other.end));
        self.0.insert(first, joined);
        known
    }

    fn end(&self) -> u64 {
        self.0.last().map_or(0, |range| range.end)
    }

    fn count_in(&self, range: &Range<u64>) -> u64 {
        self.0[self.touching(range)]
            .iter()
            .map(|other| other.end.min(range.end) - other.start.max(range.start))
            .sum()
    }

    fn touching(&self, range: &Range<u64>) -> Range<usize> {
        self.0.partition_point(|other| other.end < range.start)
            ..self.0.partition_point(|other| other.start <= range.end)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;

    use super::*;

    const STREAM: ProducerStream = ProducerStream { topic: 0, partition: 3, producer: 7 };

    #[test]
    fn tells_skipped_records_from_those_that_may_yet_come() {
        let mut writer = Deliveries::default();
        let mut reader = Deliveries::default();
        writer.acknowledge(STREAM, 0..10);
        writer.acknowledge(STREAM, 12..20);
        let outcomes = [(0, 0..20), (1, 0..4), (1, 7..15), (1, 13..16)]
            .map(|(subscription, sequences)| reader.read(subscription, STREAM, sequences));
        assert_eq!(
            outcomes.map(|outcome| (outcome.passed, outcome.repeated)),
            [(20, 0), (4, 0), (11, 0), (1, 2)]
        );
        reader.reach(1, 0, 3, 15);

        let missing = MissingRecords { topic: 0, partition: 3, position: 15, skipped: 3, trailing: 4 };
        assert_eq!(writer.merge(reader).missing(2), [missing]);
    }

    proptest::proptest! {
            #[test]
            fn ranges_behave_as_a_set(ranges in vec((0..60u64, 1..8u64), 0..30)) {
                let mut sequences = Sequences::default();
    let mut set = BTreeSet::new();
                for (start, len) in ranges {
                    let known = (start..start + len).filter(|&sequence| !set.insert(sequence)).count() as u64;
                    assert_eq!(sequences.insert(start..start + len), known);
                    assert!(sequences.0.windows(2).all(|pair| pair[0].end < pair[1].start));
                    assert!(sequences.0.iter().cloned().flatten().eq(set.iter().copied()));
                }
            }
        }
}
