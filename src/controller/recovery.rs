//! Turns one surviving metadata log into a quorum of one, after a majority of the voters has been lost for
//! good.
//!
//! The lost voters may have committed entries that this one never saw, and brokers may have acted on them. So
//! every counter that must never repeat jumps past any value that they could have reached.

use super::replay;
use crate::metadata::records::{self, ProducerIdsRecord};
use crate::metadata::{Image, RECOVERY_LEAP, Record, RecordError};
use crate::quorum::{Members, MetadataLog, Origin, Snapshot};

/// The jump for 64-bit counters: log indexes, which are also broker epochs, and producer ids.
const WIDE_LEAP: u64 = 1 << 32;

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error("this node is not a member of the quorum, as far as its log says; recover one that is")]
    NotAMember,
    #[error("the metadata log cannot be replayed: {0}")]
    Replay(#[from] RecordError),
}

/// The new log, and its image. Entries not known to be committed are kept, since they may have been.
pub fn recover(log: &MetadataLog, nonce: u64) -> Result<(MetadataLog, Image), RecoveryError> {
    let me = log.members().get(log.raft_id()).ok_or(RecoveryError::NotAMember)?;
    let (snapshot, committed) = log.since(0);
    let image = replay(&replay(&Image::default(), snapshot, committed)?, None, log.uncommitted())?;
    let snapshot = Snapshot {
        origin: Origin { nonce: nonce.max(1), recoveries: log.origin().recoveries.saturating_add(1) },
        members: Members { voters: vec![me.clone()], learners: Vec::new() },
        index: image.index() + WIDE_LEAP,
        term: log.term() + RECOVERY_LEAP as u64,
        image: records::encode(image.snapshot().map(leap)),
    };
    let image = replay(&image, Some(&snapshot), &[])?;
    debug_assert!(
        snapshot.index > log.end().0 && snapshot.term > log.term(),
        "the recovered log is not ahead of the old"
    );
    Ok((MetadataLog::after(log.raft_id(), snapshot), image))
}

fn leap(mut record: Record) -> Record {
    match &mut record {
        Record::ProducerIds(ProducerIdsRecord { next_producer_id }) => {
            *next_producer_id = next_producer_id.saturating_add_unsigned(WIDE_LEAP);
        }
        Record::Partitions(record) => {
            for partition in record.partitions.iter_mut().map(|state| &mut state.partition) {
                // A replica that was absent may have returned since, so the bounds cannot be trusted.
                partition.log_ends.clear();
                partition.leader_epoch = partition.leader_epoch.saturating_add(RECOVERY_LEAP);
                partition.partition_epoch = partition.partition_epoch.saturating_add(RECOVERY_LEAP);
            }
        }
        _ => {}
    }
    record
}
