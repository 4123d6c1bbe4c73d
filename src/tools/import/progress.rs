//! How far one partition has been copied and verified.

use super::dropped::DroppedRecords;
use crate::client::CompletedFetch;

#[derive(Debug, Default)]
pub(super) struct PartitionImport {
    pub source_start: i64,
    /// Short of `source_end` while a transaction is open.
    pub source_stable: i64,
    pub source_end: i64,
    /// The end of the target's log.
    pub copied: i64,
    pub verified: i64,
    /// No record before this offset is in both logs.
    pub shared_start: i64,
    /// The furthest that `verified` has been.
    pub counted: i64,
    pub dropped: DroppedRecords,
    /// The leader epoch of the last batch that this run has copied.
    leader_epoch: Option<i32>,
}

impl PartitionImport {
    /// Moves `verified` back if `fetched`, which is copied next, shows that the source may have changed behind it.
    pub fn rewind_verification(&mut self, fetched: &CompletedFetch) {
        let before = self.leader_epoch;
        self.leader_epoch = fetched.batches.last().map(|batch| batch.header.leader_epoch).or(before);
        if fetched.has_gaps {
            // A tombstone may have been there, for a record that the source still had when it was compared.
            (self.verified, self.dropped) = (self.shared_start, DroppedRecords::default());
        } else if self.leader_epoch != before {
            // After an unclean election, the source may have other records where these were.
            self.verified = self.verified.min(self.copied - 1).max(self.shared_start);
        }
    }

    /// How many offsets have yet to be verified.
    pub fn unverified(&self) -> i64 {
        (self.source_stable.max(self.dropped.horizon().unwrap_or(0)) - self.verified).max(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::TopicPartition;
    use crate::wire::batch::{BatchBuilder, Compression};

    #[test]
    fn a_gap_has_all_compared_again_and_a_new_leader_the_last_record() {
        let verified_after = |leader_epoch, has_gaps| {
            let mut builder = BatchBuilder::new(Compression::None);
            builder.push(0, None, None);
            let mut batch = builder.finish();
            batch.stamp(9, leader_epoch);
            let topic_partition = TopicPartition::new(&"t".into(), 0);
            let mut progress = PartitionImport {
                shared_start: 2,
                copied: 9,
                verified: 9,
                leader_epoch: Some(1),
                ..Default::default()
            };
            progress.rewind_verification(&CompletedFetch {
                topic_partition,
                from: 9,
                next: 10,
                end: 10,
                batches: vec![batch],
                has_gaps,
            });
            progress.verified
        };
        assert_eq!([verified_after(1, false), verified_after(2, false), verified_after(1, true)], [9, 8, 2]);
    }
}
