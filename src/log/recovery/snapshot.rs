//! Choosing the snapshot that recovery starts from.

use std::io;

use tracing::warn;

use crate::log::ReplayState;
use crate::log::aborts::{TransactionIndexes, UnusableSnapshot};
use crate::log::home::PartitionDir;
use crate::log::names::FileKind;

/// Restores the newest snapshot that is sound, and that the transaction indexes bear out. Newer ones are
/// removed. Returns its offset, and the aborts before that.
pub(super) fn restore(
    home: &PartitionDir,
    segments: &[i64],
    snapshots: &mut Vec<i64>,
    state: &mut dyn ReplayState,
) -> io::Result<(i64, TransactionIndexes)> {
    while let Some(&offset) = snapshots.last() {
        let path = home.file(FileKind::Snapshot, offset);
        let snapshot = home.disk().read(&path)?;
        let aborts = match state.trailer(&snapshot) {
            Some(trailer) => TransactionIndexes::restore(home, segments, offset, trailer)?,
            None => Err(UnusableSnapshot::Trailer),
        };
        let unusable_from = match aborts {
            Ok(aborts) if state.restore(&snapshot) => return Ok((offset, aborts)),
            Ok(_) | Err(UnusableSnapshot::Trailer) => {
                warn!(file = ?path, "the snapshot is damaged; rebuilding it from the log");
                offset
            }
            Err(UnusableSnapshot::Index(base)) => {
                let file = home.file(FileKind::TxnIndex, base);
                warn!(
                    ?file,
                    "the transaction index is missing, damaged or half compacted; rebuilding it from the log"
                );
                offset.min(base.saturating_add(1))
            }
        };
        while let Some(unusable) = snapshots.pop_if(|offset| *offset >= unusable_from) {
            home.remove(FileKind::Snapshot, unusable)?;
        }
    }
    Ok((0, TransactionIndexes::default()))
}
