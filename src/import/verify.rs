//! Reads both clusters as a consumer would, and compares them record by record.

use std::collections::BTreeMap;
use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::ImportError::{Refused, Source, Target};
use super::{Import, ImportError};
use crate::client::{ClusterError, Isolation, Stretch};
use crate::wire::batch::Piece;

/// A record's offset, and a hash of its time, key, value and headers.
type Digest = (i64, u64);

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
            self.summary.records_verified += expected.len() as u64;
            self.progress.entry(place.clone()).and_modify(|it| it.verified = until);
            has_advanced |= until > ours.from;
        }
        Ok(has_advanced)
    }
}

fn digests(stretch: &Stretch, until: i64) -> Result<Vec<Digest>, ClusterError> {
    stretch.map_entries(until, |entry| {
        let mut hasher = SipHasher13::new();
        let record = entry.read(|piece| match piece {
            Piece::Size(_, size) => hasher.write(&size.map_or(-1, |size| size as i64).to_be_bytes()),
            Piece::Bytes(_, bytes) => hasher.write(bytes),
        })?;
        hasher.write(&record.timestamp.to_be_bytes());
        Ok((record.offset, hasher.finish()))
    })
}

/// With `is_compacted` the copy may have more, which the source has dropped since.
fn first_difference(source: &[Digest], copy: &[Digest], is_compacted: bool) -> Option<i64> {
    let lacked_by = |these: &[Digest], those: &[Digest]| {
        these.iter().find(|it| those.binary_search(it).is_err()).map(|it| it.0)
    };
    lacked_by(source, copy).into_iter().chain(lacked_by(copy, source).filter(|_| !is_compacted)).min()
}

#[cfg(test)]
mod tests {
    use super::first_difference;

    #[test]
    fn only_a_compacted_topics_copy_may_have_more_and_none_may_have_less_or_other() {
        let source = [(1, 10), (3, 30)];
        for (copy, differences) in [
            (&source[..], [None, None]),
            (&[(1, 10), (2, 20), (3, 30)], [Some(2), None]),
            (&[(1, 10)], [Some(3), Some(3)]),
            (&[(1, 11), (3, 30)], [Some(1), Some(1)]),
        ] {
            assert_eq!(
                [false, true].map(|is_compacted| first_difference(&source, copy, is_compacted)),
                differences
            );
        }
    }
}
