//! One round of copying: a fetch from each of the source's leaders, and a write to each of the target's.

use bytes::{BufMut, Bytes};

use super::ImportError::{Refused, Source, Target};
use super::{Import, ImportError};
use crate::client::{ClusterError, Isolation, Place, Stretch, join_all};
use crate::config::Endpoint;
use crate::wire::ErrorCode;
use crate::wire::batch::fillers;
use crate::wire::messages::import_records::{ImportRecordsRequest, ImportedPartition};

pub(super) const TIMEOUT_MS: i32 = 30_000;
/// A request is sent once it has this much.
const REQUEST_BYTES: usize = 1 << 20;
/// A segment is made for each 2^31 offsets of a gap, so a source must not be able to claim just any.
const MAX_GAP: i64 = 1 << 44;

/// What is to be appended to one partition.
#[derive(Debug, PartialEq, Eq)]
struct Parcel {
    bytes: Bytes,
    records: u64,
    end: i64,
}

impl Import {
    /// Says whether there was anything.
    pub(super) async fn copy(&mut self, max_wait_ms: i32) -> Result<bool, ImportError> {
        let positions = self.in_turn(|it| Some(it.copied.max(it.source_start)));
        if positions.is_empty() {
            self.source.runtime.sleep(super::RETRY_PAUSE).await;
        }
        let stretches = self
            .source
            .read(&self.theirs, &positions, Isolation::ReadCommitted, max_wait_ms)
            .await
            .map_err(Source)?;
        let mut parcels = Vec::new();
        for stretch in &stretches {
            let parcel = Parcel::new(stretch, self.progress[&stretch.place].copied).map_err(Refused)?;
            self.progress.entry(stretch.place.clone()).and_modify(|it| it.doubt(stretch));
            parcels.extend((!parcel.bytes.is_empty()).then_some((&stretch.place, parcel)));
        }
        let led =
            self.ours.by_leader(parcels.iter().map(|(place, parcel)| (*place, parcel))).map_err(Target)?;
        let written = join_all(led.iter().map(|(leader, parcels)| self.write(leader, parcels))).await;
        written.into_iter().collect::<Result<(), _>>().map_err(Target)?;
        for (place, parcel) in &parcels {
            self.progress.entry((*place).clone()).and_modify(|it| it.copied = parcel.end);
            self.summary.records_copied += parcel.records;
            self.summary.bytes_copied += parcel.bytes.len() as u64;
        }
        Ok(!parcels.is_empty())
    }

    async fn write(&self, leader: &Endpoint, mut parcels: &[(&Place, &Parcel)]) -> Result<(), ClusterError> {
        while !parcels.is_empty() {
            let mut bytes = 0;
            let has_room = |(_, parcel): &&(_, &Parcel)| {
                bytes += parcel.bytes.len();
                bytes - parcel.bytes.len() < REQUEST_BYTES
            };
            let sent;
            (sent, parcels) = parcels.split_at(parcels.iter().take_while(has_room).count());
            let partitions = sent.iter().map(|(place, parcel)| ImportedPartition {
                topic_id: self.ours.topic_id(&place.topic),
                index: place.index,
                records: parcel.bytes.clone(),
            });
            let response = self
                .target
                .ask(
                    leader,
                    &ImportRecordsRequest { timeout_ms: TIMEOUT_MS, partitions: partitions.collect() },
                )
                .await?;
            let mut outcomes = response.outcomes.into_iter();
            for (place, _) in sent {
                let (code, message) = match outcomes.next() {
                    // The leader has yet to hear that the topic is being imported.
                    Some(it) if it.error_code == ErrorCode::PolicyViolation => {
                        (ErrorCode::LeaderNotAvailable, it.error_message)
                    }
                    Some(it) => (it.error_code, it.error_message),
                    None if response.error_code == ErrorCode::None => (ErrorCode::UnknownServerError, None),
                    None => (response.error_code, None),
                };
                ClusterError::check(code, message, || format!("write to {place}"))?;
            }
        }
        Ok(())
    }
}

impl Parcel {
    /// The stretch's batches for a log that ends at `end`, with fillers wherever the source has no visible record.
    fn new(stretch: &Stretch, mut end: i64) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let fill = |bytes: &mut Vec<u8>, from: i64, to: i64| {
            if !(0..=MAX_GAP).contains(&to.saturating_sub(from)) {
                return Err(format!(
                    "{} cannot go on at offset {to}, as its copy ends at {from}",
                    stretch.place
                ));
            }
            fillers(from..to).for_each(|filler| bytes.put_slice(&filler.to_bytes()));
            Ok(())
        };
        for batch in &stretch.batches {
            fill(&mut bytes, end, batch.header.base_offset)?;
            bytes.put_slice(&batch.view().orphaned_header().to_bytes());
            bytes.put_slice(&batch.body);
            end = batch.header.next_offset();
        }
        // An answer can be empty just because it was full, and then `next` may lie inside a batch.
        if stretch.next > stretch.from || stretch.from >= stretch.end {
            fill(&mut bytes, end, stretch.next)?;
            end = stretch.next;
        }
        let records =
            stretch.batches.iter().map(|batch| u64::from(batch.header.record_count.unsigned_abs())).sum();
        Ok(Self { bytes: bytes.into(), records, end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::batch::{BatchBuilder, Compression, batches};

    /// The first offset, the end and the records of each batch that is to be written.
    fn pack(
        copied: i64,
        (from, next, end): (i64, i64, i64),
        offsets: &[i64],
    ) -> Result<Vec<(i64, i64, i32)>, String> {
        let batch = |&offset: &i64| {
            let mut builder = BatchBuilder::new(Compression::None).transactional(9, 0);
            (0..2).for_each(|_| builder.push(0, None, None));
            let mut batch = builder.finish();
            batch.stamp(offset, 5);
            batch
        };
        let stretch = Stretch {
            place: Place::new(&"t".into(), 0),
            from,
            next,
            end,
            batches: offsets.iter().map(batch).collect(),
            has_gaps: false,
        };
        let bytes = Parcel::new(&stretch, copied)?.bytes;
        let headers: Vec<_> = batches(&bytes).map(|batch| batch.unwrap().header).collect();
        assert!(
            headers.iter().all(|it| !it.has_producer() && !it.is_transactional() && it.leader_epoch == -1)
        );
        Ok(headers.iter().map(|it| (it.base_offset, it.next_offset(), it.record_count)).collect())
    }

    #[test]
    fn every_gap_is_filled_but_never_into_a_batch_that_has_not_been_seen() {
        assert_eq!(
            pack(0, (11, 20, 20), &[10, 12, 16]).unwrap(),
            [(0, 10, 0), (10, 12, 2), (12, 14, 2), (14, 16, 0), (16, 18, 2), (18, 20, 0)]
        );
        assert_eq!(pack(0, (11, 11, 20), &[]).unwrap(), []);
        assert_eq!(pack(0, (11, 11, 11), &[]).unwrap(), [(0, 11, 0)]);
        assert!(pack(11, (11, 12, 12), &[10]).is_err());
        assert!(pack(0, (i64::MAX, i64::MAX, 0), &[]).is_err());
    }
}
