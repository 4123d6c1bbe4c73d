//! Reads both clusters as a consumer would, and compares them record by record.

use std::collections::BTreeMap;
use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::ImportError::{Refused, Source, Target};
use super::{Import, ImportError};
use crate::client::{ClusterError, Isolation, Stretch};
use crate::wire::batch::{Field, Piece};

/// What is compared of a record. They sort by offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Digest {
    pub offset: i64,
    /// Of its time, key, value and headers.
    pub hash: u64,
    /// A hash too.
    pub key: Option<u128>,
    pub is_tombstone: bool,
}

impl Import {
    /// Goes on from where it has got to. Says whether it got any further.
    pub(super) async fn verify(&mut self) -> Result<bool, ImportError> {
        let positions =
            self.in_turn(|it| Some(it.verified.max(it.source_start)).filter(|&from| from < it.copied));
        let theirs =
            self.source.read(&self.theirs, &positions, Isolation::ReadCommitted, 0).await.map_err(Source)?;
        let theirs: BTreeMap<_, _> =
            theirs.iter().filter(|it| it.next > it.from).map(|it| (&it.place, it)).collect();
        let positions: Vec<_> = theirs.values().map(|it| (it.place.clone(), it.from)).collect();
        let mut has_advanced = false;
        for ours in
            self.target.read(&self.ours, &positions, Isolation::ReadCommitted, 0).await.map_err(Target)?
        {
            let (place, theirs) = (&ours.place, theirs[&ours.place]);
            let until = ours.next.min(theirs.next);
            let (expected, found) =
                (digests(theirs, until).map_err(Source)?, digests(&ours, until).map_err(Target)?);
            if let Some(offset) = first_difference(&expected, &found, self.compacted.contains(&place.topic)) {
                return Err(Refused(format!(
                    "{place} differs from the source at offset {offset}; delete the copy, and import it again"
                )));
            }
            self.progress.entry(place.clone()).and_modify(|it| {
                it.dropped.note(&expected, &found, theirs.end);
                self.summary.records_verified +=
                    expected.iter().filter(|record| record.offset >= it.counted).count() as u64;
                (it.verified, it.counted) = (until, until.max(it.counted));
            });
            has_advanced |= until > ours.from;
        }
        Ok(has_advanced)
    }

    pub(super) fn check_no_key_is_revived(&self) -> Result<(), ImportError> {
        let revived =
            self.progress.iter().find_map(|(place, it)| Some((place, it.dropped.revived(it.verified)?)));
        revived.map_or(Ok(()), |(place, offset)| {
            Err(Refused(format!(
                "the source has deleted the key at offset {offset} of {place}, and dropped its tombstone before \
                 that was copied; delete the copy, and import it again, with a longer delete.retention.ms on \
                 the source if the import never paused"
            )))
        })
    }
}

fn digests(stretch: &Stretch, until: i64) -> Result<Vec<Digest>, ClusterError> {
    stretch.map_entries(until, |entry| {
        let (mut hasher, mut key) = (SipHasher13::new(), SipHasher13::new());
        let record = entry.read(|piece| {
            match piece {
                Piece::Size(_, size) => hasher.write(&size.map_or(-1, |size| size as i64).to_be_bytes()),
                Piece::Bytes(_, bytes) => hasher.write(bytes),
            }
            if let Piece::Bytes(Field::Key, bytes) = piece {
                key.write(bytes);
            }
        })?;
        hasher.write(&record.timestamp.to_be_bytes());
        Ok(Digest {
            offset: record.offset,
            hash: hasher.finish(),
            key: record.key_size.map(|_| key.finish128().as_u128()),
            is_tombstone: record.value_size.is_none(),
        })
    })
}

/// With `is_compacted` the copy may have more, which the source has dropped since.
fn first_difference(source: &[Digest], copy: &[Digest], is_compacted: bool) -> Option<i64> {
    let lacked_by = |these: &[Digest], those: &[Digest]| {
        these.iter().find(|it| those.binary_search(it).is_err()).map(|it| it.offset)
    };
    lacked_by(source, copy).into_iter().chain(lacked_by(copy, source).filter(|_| !is_compacted)).min()
}

#[cfg(test)]
mod tests {
    use super::{Digest, first_difference};

    #[test]
    fn only_a_compacted_topics_copy_may_have_more_and_none_may_have_less_or_other() {
        let digests = |pairs: &[(i64, u64)]| {
            Vec::from_iter(pairs.iter().map(|&(offset, hash)| Digest { offset, hash, ..Default::default() }))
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
