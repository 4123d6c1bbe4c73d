//! Choosing the snapshot that recovery starts from.

use std::io;

use tracing::warn;

use crate::log::Replay;
use crate::log::aborts::{Aborts, Unusable};
use crate::log::home::Home;
use crate::log::names::Kind;

/// Restores the newest snapshot that is sound, and that the transaction indexes bear out. Newer ones are
/// removed. Returns its offset, and the aborts before that.
pub(super) fn restore(
    home: &Home,
    segments: &[i64],
    snapshots: &mut Vec<i64>,
    state: &mut dyn Replay,
) -> io::Result<(i64, Aborts)> {
    while let Some(&offset) = snapshots.last() {
        let path = home.file(Kind::Snapshot, offset);
        let snapshot = home.disk().read(&path)?;
        let aborts = match state.trailer(&snapshot) {
            Some(trailer) => Aborts::restore(home, segments, offset, trailer)?,
            None => Err(Unusable::Trailer),
        };
        let unusable_from = match aborts {
            Ok(aborts) if state.restore(&snapshot) => return Ok((offset, aborts)),
            Ok(_) | Err(Unusable::Trailer) => {
                warn!(file = ?path, "the snapshot is damaged; rebuilding it from the log");
                offset
            }
            Err(Unusable::Index(base)) => {
                let file = home.file(Kind::TxnIndex, base);
                warn!(
                    ?file,
                    "the transaction index is missing, damaged or half compacted; rebuilding it from the log"
                );
                offset.min(base.saturating_add(1))
            }
        };
        while let Some(unusable) = snapshots.pop_if(|offset| *offset >= unusable_from) {
            home.remove(Kind::Snapshot, unusable)?;
        }
    }
    Ok((0, Aborts::default()))
}
