//! Decides whether the records that a replica has to give up may be deleted. Without proof that this is safe,
//! they are kept in a stray directory. Kafka has no such check.
//!
//! The metadata is no proof: after `quorum recover`, or when restored from a copy, it may have missed a move
//! or an election, and name a leader that lacks acknowledged records.

use super::{LogTruncation, Replica};
use crate::log::LogRange;
use crate::metadata::RECOVERY_LEAP;

/// Whether the leader's epoch descends from the one in which `log` was last written.
fn shares_history(log: LogRange, leader_epoch: i32) -> bool {
    log.last_epoch <= leader_epoch && log.last_epoch / RECOVERY_LEAP == leader_epoch / RECOVERY_LEAP
}

/// Whether the records from `offset` on are a tail that an ordinary election has left uncommitted.
fn is_uncommitted_from(log: LogRange, offset: i64, leader_epoch: i32) -> bool {
    // A high watermark from before a crash may be old, and a leader with nothing at all is suspect.
    offset >= log.high_watermark
        && offset > log.start
        && log.last_epoch < leader_epoch
        && shares_history(log, leader_epoch)
}

/// Whether a leader has, or has deleted, every committed record of `log`. `(epoch, end)` is the leader's
/// OffsetForLeaderEpoch response for the last epoch of `log`.
pub fn is_held_by_leader(log: LogRange, leader_epoch: i32, (epoch, end): (i32, i64)) -> bool {
    epoch == log.last_epoch && (end >= log.end || is_uncommitted_from(log, end, leader_epoch))
}

impl Replica {
    /// Whether the records that `cut` removes were never committed, or the leader will send them again or has
    /// deleted them.
    pub fn may_delete(&self, cut: LogTruncation) -> bool {
        self.log_range().is_none_or(|log| match cut {
            LogTruncation::To(offset) if offset >= log.end => true,
            LogTruncation::To(offset) => {
                self.log.first_corrupt_offset().is_none()
                    && is_uncommitted_from(log, offset, self.leader_epoch)
            }
            LogTruncation::FullyAndStartAt(_) => shares_history(log, self.leader_epoch),
        })
    }

    /// Whether only corruption keeps this log from being a copy of its leader's, as far as it can tell.
    pub fn is_only_corrupt(&self) -> bool {
        self.log.first_corrupt_offset().is_some()
            && self.log_range().is_some_and(|range| shares_history(range, self.leader_epoch))
    }

    fn log_range(&self) -> Option<LogRange> {
        let start = self.log.start_offset().0;
        let end = self.log.end_offset().0;
        Some(LogRange { start, high_watermark: self.high_watermark, end, last_epoch: self.log.last_epoch()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_that_is_short_proves_nothing_unless_an_ordinary_election_explains_it() {
        let log = LogRange { start: 0, high_watermark: 90, end: 100, last_epoch: 3 };
        let recovered = RECOVERY_LEAP + 1;
        let table = [
            (log, 4, (3, 100), true),
            (log, recovered, (3, 100), true),
            (log, 4, (3, 90), true),
            (log, 4, (3, 89), false),
            (log, recovered, (3, 95), false),
            (log, 3, (3, 95), false),
            (log, 4, (2, 500), false),
            (log, 2, (-1, -1), false),
            (LogRange { high_watermark: 0, ..log }, 4, (3, 0), false),
        ];
        for (log, leader_epoch, answer, is_held) in table {
            assert_eq!(is_held_by_leader(log, leader_epoch, answer), is_held, "{leader_epoch} {answer:?}");
        }
    }
}
