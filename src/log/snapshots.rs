//! When a producer snapshot is worth writing, and which older ones are worth keeping.
//!
//! A snapshot saves recovery from reading the log before it. A large one has to save more than it costs.

use super::Log;

/// A snapshot of up to this size is written by every flush, and one is kept for every segment.
const SMALL_BYTES: u64 = 64 << 10;

/// A copy of the state at the end of a log. It is taken on a core, and encoded on a helper thread.
pub trait StateSnapshot: Send {
    /// About how many bytes the encoded snapshot has.
    fn size(&self) -> u64;
    /// The file's contents. [`ReplayState::trailer`](super::Replay::trailer) finds `trailer` in them again.
    fn encode(&self, trailer: &[u8]) -> Vec<u8>;
}

/// For tests whose logs have no aborts.
#[cfg(test)]
impl StateSnapshot for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn encode(&self, _: &[u8]) -> Vec<u8> {
        self.clone()
    }
}

/// What the last flush decided about writing a snapshot.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SnapshotDecision {
    /// The log end offset at that flush, if it skipped the snapshot.
    skipped_at: Option<i64>,
    /// The active segment's base offset and size at the last snapshot.
    taken_at: (i64, u64),
}

/// How many bytes of log it takes to be worth a snapshot.
pub(super) fn spacing(snapshot: &dyn StateSnapshot) -> u64 {
    Some(snapshot.size()).filter(|&size| size > SMALL_BYTES).unwrap_or(0)
}

impl Log {
    pub(super) fn lacks_snapshot(&self) -> bool {
        let is_skipped =
            self.snapshot_decision.skipped_at == Some(self.active.end) && self.may_skip_snapshot();
        self.snapshots.last() != Some(&self.active.end) && !is_skipped
    }

    /// Whether a snapshot was skipped, and has now become necessary.
    pub(super) fn owes_snapshot(&self) -> bool {
        self.snapshot_decision.skipped_at.is_some() && !self.may_skip_snapshot() && self.lacks_snapshot()
    }

    /// A snapshot may be skipped only while recovery can replay everything since the last one: retention and
    /// compaction cannot touch those batches, and they have no gap in offsets.
    fn may_skip_snapshot(&self) -> bool {
        self.snapshots
            .last()
            .is_some_and(|&last| last >= self.active.base.max(self.start.0).max(self.last_gap_end))
    }

    /// Whether a flush that begins now writes a snapshot, and what to remember if that flush succeeds.
    pub(super) fn decide_on_snapshot(&self, spacing: u64) -> (bool, SnapshotDecision) {
        let (base, size) = self.snapshot_decision.taken_at;
        let appended = self.active.size - if base == self.active.base { size } else { 0 };
        if !self.lacks_snapshot() {
            (false, self.snapshot_decision)
        } else if appended < spacing && self.may_skip_snapshot() {
            (false, SnapshotDecision { skipped_at: Some(self.active.end), ..self.snapshot_decision })
        } else {
            (true, SnapshotDecision { skipped_at: None, taken_at: (self.active.base, self.active.size) })
        }
    }

    /// The snapshots that can be deleted. The newest is kept. So is the first in each segment, for recovery
    /// to fall back on, if there are `spacing` bytes of log since the last one kept.
    pub(super) fn deletable_snapshots(&self, spacing: u64, takes_another: bool) -> Vec<i64> {
        let newest = self.snapshots.last().filter(|_| !takes_another);
        let mut segments = self.segments().zip(self.segment_offsets().skip(1)).peekable();
        let mut deletable = Vec::new();
        let mut bytes_since_kept = u64::MAX;
        for offset in self.snapshots.iter().filter(|&offset| Some(offset) != newest) {
            while let Some((passed, _)) = segments.next_if(|(_, next)| next <= offset) {
                bytes_since_kept = bytes_since_kept.saturating_add(passed.size.max(1));
            }
            if *offset >= self.start.0 && bytes_since_kept > spacing {
                bytes_since_kept = 0;
            } else {
                deletable.push(*offset);
            }
        }
        deletable
    }
}
