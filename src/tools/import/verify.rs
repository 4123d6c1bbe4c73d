//! Reads both clusters as a consumer would, and compares them: batch by batch, or else record by record.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::{ClusterError, CompletedFetch, FetchOptions, IsolationLevel};
use crate::wire::batch::{Batch, Piece, RecordField};

/// What is compared of a record. They sort by offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecordDigest {
    pub offset: i64,
    /// A hash of its timestamp, key, value and headers.
    pub hash: u64,
    /// A hash of its key.
    pub key: Option<u128>,
    pub is_tombstone: bool,
}

impl Importer {
    /// Compares the next records of each partition. Returns whether any partition advanced.
    pub(super) async fn verify(&mut self) -> Result<bool, ImportError> {
        let positions = self.in_turn(|progress| {
            Some(progress.verified.max(progress.source_start)).filter(|&from| from < progress.copied)
        });
        let theirs = self
            .source
            .fetch(&self.source_metadata, &positions, FetchOptions::new(IsolationLevel::ReadCommitted, 0))
            .await
            .map_err(Source)?;
        let theirs: BTreeMap<_, _> = theirs
            .iter()
            .filter(|fetched| fetched.next > fetched.from)
            .map(|fetched| (&fetched.topic_partition, fetched))
            .collect();
        let positions: Vec<_> =
            theirs.values().map(|fetched| (fetched.topic_partition.clone(), fetched.from)).collect();
        let mut has_advanced = false;
        for ours in self
            .target
            .fetch(&self.target_metadata, &positions, FetchOptions::new(IsolationLevel::ReadCommitted, 0))
            .await
            .map_err(Target)?
        {
            let topic_partition = &ours.topic_partition;
            let theirs = theirs[&ours.topic_partition];
            let until = ours.next.min(theirs.next);
            let Some(progress) = self.progress.get_mut(topic_partition) else { continue };
            // While a dropped record waits for its replacement, every key has to be seen.
            let needs_keys = progress.dropped.horizon().is_some();
            let offsets = ours.from.max(progress.counted)..until;
            self.summary.records_verified += match count_identical(theirs, &ours, offsets) {
                Some(records) if !needs_keys => records,
                _ => {
                    let expected = digests(theirs, until).map_err(Source)?;
                    let found = digests(&ours, until).map_err(Target)?;
                    let is_compacted = self.compacted.contains(&topic_partition.topic);
                    if let Some(offset) = first_difference(&expected, &found, is_compacted) {
                        return Err(Refused(format!(
                            "{topic_partition} differs from the source at offset {offset}; delete the copy, and import it again"
                        )));
                    }
                    progress.dropped.note(&expected, &found, theirs.end);
                    expected.iter().filter(|record| record.offset >= progress.counted).count() as u64
                }
            };
            (progress.verified, progress.counted) = (until, until.max(progress.counted));
            has_advanced |= until > ours.from;
        }
        Ok(has_advanced)
    }

    pub(super) fn check_no_key_is_revived(&self) -> Result<(), ImportError> {
        let revived = self.progress.iter().find_map(|(topic_partition, progress)| {
            Some((topic_partition, progress.dropped.revived(progress.verified)?))
        });
        revived.map_or(Ok(()), |(topic_partition, offset)| {
            Err(Refused(format!(
                "the source has deleted the key at offset {offset} of {topic_partition}, and dropped its tombstone before \
                 that was copied; delete the copy, and import it again, with a longer delete.retention.ms on \
                 the source if the import never paused"
            )))
        })
    }
}

/// The number of records, if both have the same batches before the end of `offsets`, and all lie within it. That is
/// the usual case, and needs no record to be decoded.
fn count_identical(source: &CompletedFetch, copy: &CompletedFetch, offsets: Range<i64>) -> Option<u64> {
    let [theirs, ours] = [source, copy].map(|CompletedFetch { batches, .. }| {
        &batches[..batches.partition_point(|batch| batch.header.base_offset < offsets.end)]
    });
    let is_identical = |(theirs, ours): (&Batch, &Batch)| {
        offsets.start <= theirs.header.base_offset
            && theirs.header.next_offset() <= offsets.end
            && theirs.body == ours.body
            && theirs.view().header_without_producer() == ours.view().header_without_producer()
    };
    (theirs.len() == ours.len() && theirs.iter().zip(ours).all(is_identical))
        .then(|| theirs.iter().map(|batch| u64::from(batch.header.record_count.unsigned_abs())).sum())
}

fn digests(fetched: &CompletedFetch, until: i64) -> Result<Vec<RecordDigest>, ClusterError> {
    fetched.map_entries(until, |entry| {
        let mut hasher = SipHasher13::new();
        let mut key = SipHasher13::new();
        let record = entry.read(|piece| {
            match piece {
                Piece::Size(_, size) => hasher.write(&size.map_or(-1, |size| size as i64).to_be_bytes()),
                Piece::Bytes(_, bytes) => hasher.write(bytes),
            }
            if let Piece::Bytes(RecordField::Key, bytes) = piece {
                key.write(bytes);
            }
        })?;
        hasher.write(&record.timestamp.to_be_bytes());
        Ok(RecordDigest {
            offset: record.offset,
            hash: hasher.finish(),
            key: record.key_size.map(|_| key.finish128().as_u128()),
            is_tombstone: record.value_size.is_none(),
        })
    })
}

/// With `is_compacted` the copy may have more, which the source has dropped since.
fn first_difference(source: &[RecordDigest], copy: &[RecordDigest], is_compacted: bool) -> Option<i64> {
    let lacked_by = |these: &[RecordDigest], those: &[RecordDigest]| {
        these.iter().find(|digest| those.binary_search(digest).is_err()).map(|digest| digest.offset)
    };
    lacked_by(source, copy).into_iter().chain(lacked_by(copy, source).filter(|_| !is_compacted)).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::TopicPartition;
    use crate::wire::batch::{BatchBuilder, Compression};

    /// Batches of two records, each given as its first offset, its time and its records' value.
    fn fetched(leader_epoch: i32, batches: &[(i64, i64, u8)]) -> CompletedFetch {
        let batch = |&(offset, timestamp, value): &(i64, i64, u8)| {
            let mut builder = BatchBuilder::new(Compression::None).producer(leader_epoch.into(), 0, 0);
            (0..2).for_each(|_| builder.push(timestamp, None, Some(&[value])));
            let mut batch = builder.finish();
            batch.stamp(offset, leader_epoch);
            batch
        };
        let topic_partition = TopicPartition::new(&"t".into(), 0);
        let batches = batches.iter().map(batch).collect();
        CompletedFetch { topic_partition, from: 0, next: 9, end: 9, batches, has_gaps: false }
    }

    #[test]
    fn batches_are_identical_if_only_their_producers_and_epochs_differ() {
        let source = fetched(1, &[(0, 5, 0), (2, 5, 0), (6, 5, 0)]);
        let count = |copy: &[_], offsets| count_identical(&source, &fetched(2, copy), offsets);
        assert_eq!(count(&[(0, 5, 0), (2, 5, 0)], 0..6), Some(4));
        for other in [(2, 5, 1), (2, 6, 0), (3, 5, 0), (6, 5, 0)] {
            assert_eq!(count(&[(0, 5, 0), other], 0..6), None, "{other:?}");
        }
        assert_eq!([1..6, 0..3].map(|offsets| count(&[(0, 5, 0), (2, 5, 0)], offsets)), [None, None]);
    }

    #[test]
    fn only_a_compacted_topics_copy_may_have_more_and_none_may_have_less_or_other() {
        let digests = |pairs: &[(i64, u64)]| {
            Vec::from_iter(pairs.iter().map(|&(offset, hash)| RecordDigest {
                offset,
                hash,
                ..Default::default()
            }))
        };
        let source = [(1, 10), (3, 30)];
        for (copy, differences) in [
            (&source[..], [None, None]),
            (&[(1, 10), (2, 20), (3, 30)], [Some(2), None]),
            (&[(1, 10)], [Some(3), Some(3)]),
            (&[(1, 11), (3, 30)], [Some(1), Some(1)]),
        ] {
            assert_eq!(
                [false, true].map(|is_compacted| first_difference(
                    &digests(&source),
                    &digests(copy),
                    is_compacted
                )),
                differences
            );
        }
    }
}
