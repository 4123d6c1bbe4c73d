//! Choosing the snapshot that recovery starts from.

use std::io;

use tracing::warn;

use crate::log::ReplayState;
use crate::log::names::FileKind;
use crate::log::partition_dir::PartitionDir;
use crate::log::txn_index::{TransactionIndexes, UnusableSnapshot};

/// Restores the newest producer snapshot that is valid and matches the transaction indexes, and deletes any
/// newer ones. Returns its offset, and the transaction indexes up to that offset.
pub(super) fn restore(
    partition_dir: &PartitionDir,
    segments: &[i64],
    snapshots: &mut Vec<i64>,
    state: &mut dyn ReplayState,
) -> io::Result<(i64, TransactionIndexes)> {
    while let Some(&offset) = snapshots.last() {
        let path = partition_dir.file(FileKind::Snapshot, offset);
        let snapshot = partition_dir.disk().read(&path)?;
        let aborts = match state.trailer(&snapshot) {
            Some(trailer) => TransactionIndexes::restore(partition_dir, segments, offset, trailer)?,
            None => Err(UnusableSnapshot::Trailer),
        };
        let unusable_from = match aborts {
            Ok(aborts) if state.restore(&snapshot) => return Ok((offset, aborts)),
            Ok(_) | Err(UnusableSnapshot::Trailer) => {
                warn!(file = ?path, "the snapshot is damaged; rebuilding it from the log");
                offset
            }
            Err(UnusableSnapshot::Index(base)) => {
                let file = partition_dir.file(FileKind::TxnIndex, base);
                warn!(
                    ?file,
                    "the transaction index is missing, damaged or half compacted; rebuilding it from the log"
                );
                offset.min(base.saturating_add(1))
            }
        };
        while let Some(unusable) = snapshots.pop_if(|offset| *offset >= unusable_from) {
            partition_dir.remove(FileKind::Snapshot, unusable)?;
        }
    }
    Ok((0, TransactionIndexes::default()))
}
