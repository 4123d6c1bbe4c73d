//! Reads both clusters as a consumer would, and compares them record by record.

use std::collections::BTreeMap;
use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::ImportError::{Refused, Source, Target};
use super::{ImportError, Importer};
use crate::client::{ClusterError, CompletedFetch, FetchOptions, IsolationLevel};
use crate::wire::batch::{Piece, RecordField};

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
            let expected = digests(theirs, until).map_err(Source)?;
            let found = digests(&ours, until).map_err(Target)?;
            if let Some(offset) =
                first_difference(&expected, &found, self.compacted.contains(&topic_partition.topic))
            {
                return Err(Refused(format!(
                    "{topic_partition} differs from the source at offset {offset}; delete the copy, and import it again"
                )));
            }
            self.progress.entry(topic_partition.clone()).and_modify(|progress| {
                progress.dropped.note(&expected, &found, theirs.end);
                self.summary.records_verified +=
                    expected.iter().filter(|record| record.offset >= progress.counted).count() as u64;
                (progress.verified, progress.counted) = (until, until.max(progress.counted));
            });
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
    use super::{RecordDigest, first_difference};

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
