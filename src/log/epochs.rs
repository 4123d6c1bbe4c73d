//! The offset at which each leader epoch begins. Kafka's counterpart is `LeaderEpochFileCache` (KIP-101,
//! KIP-279).
//!
//! Every batch carries its epoch, so the file only has to cover the offsets below the recovery point:
//! recovery finds the later epochs again. An epoch is thus as durable as its first record, at no extra sync.

use super::directory::checkpoint;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct EpochEntry {
    epoch: i32,
    start: i64,
}

#[derive(Debug, Clone, Default)]
pub struct LeaderEpochCache {
    /// Ascending in both fields.
    entries: Vec<EpochEntry>,
    /// What the file holds, if it is valid.
    saved: Option<SavedEpochs>,
    /// Whether recovery has seen the last entry's epoch in only one batch, so that the epoch may be corrupt.
    is_last_unconfirmed: bool,
}

/// Stands for the contents of the file, by its last epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SavedEpochs(Option<i32>);

impl LeaderEpochCache {
    /// The file's epochs that start before `below`. `None` if it is corrupt.
    pub fn parse(file: &[u8], below: i64) -> Option<Self> {
        let mut entries = checkpoint::parse(file, |line| {
            let (epoch, start) = line.split_once(' ')?;
            Some(EpochEntry { epoch: epoch.parse().ok()?, start: start.parse().ok()? })
        })?;
        if !are_ascending(&entries) {
            return None;
        }
        let whole = entries.iter().all(|entry| entry.start < below);
        entries.retain(|entry| entry.start < below);
        let saved = whole.then(|| SavedEpochs(entries.last().map(|entry| entry.epoch)));
        Some(Self { entries, saved, is_last_unconfirmed: false })
    }

    /// Notes that `epoch` is in force at `offset`. It displaces earlier epochs that wrote nothing.
    pub fn assign(&mut self, epoch: i32, offset: i64) {
        if epoch > self.entries.last().map_or(-1, |last| last.epoch) {
            self.entries.retain(|entry| entry.start < offset);
            self.entries.push(EpochEntry { epoch, start: offset });
            debug_assert!(are_ascending(&self.entries), "leader epochs are out of order");
        }
    }

    /// Like `assign`, for a batch read from disk. No CRC covers a batch's epoch, so a lower epoch in the next
    /// batch overrules it.
    pub fn assign_recovered(&mut self, epoch: i32, mut offset: i64) {
        let before_last = self.entries.iter().rev().nth(1).map_or(-1, |entry| entry.epoch);
        if epoch >= before_last {
            offset = self.remove_unconfirmed_after(epoch).unwrap_or(offset);
        }
        self.is_last_unconfirmed = epoch > self.entries.last().map_or(-1, |last| last.epoch);
        self.assign(epoch, offset);
    }

    /// Removes the last epoch if it is above `epoch` and only the last recovered batch has it. Returns that
    /// batch's offset.
    pub fn remove_unconfirmed_after(&mut self, epoch: i32) -> Option<i64> {
        let is_unconfirmed = std::mem::take(&mut self.is_last_unconfirmed);
        self.entries.pop_if(|last| is_unconfirmed && last.epoch > epoch).map(|last| last.start)
    }

    /// Forgets the epochs that start at `end` or later.
    pub fn truncate_from_end(&mut self, end: i64) {
        while self.entries.pop_if(|entry| entry.start >= end).is_some() {}
    }

    /// Forgets what lies before the log's start.
    pub fn truncate_from_start(&mut self, start: i64) {
        if let Some(first) = self.entries.partition_point(|entry| entry.start <= start).checked_sub(1) {
            self.entries.drain(..first);
            self.entries[0].start = start;
            debug_assert!(are_ascending(&self.entries), "leader epochs are out of order");
        }
    }

    pub fn at(&self, offset: i64) -> Option<i32> {
        self.entries.iter().rev().find(|entry| entry.start <= offset).map(|entry| entry.epoch)
    }

    /// The greatest epoch that is not above `epoch`, and the offset at which it ends, as
    /// OffsetForLeaderEpoch answers.
    pub fn end_offset_for(&self, epoch: i32, log_end: i64) -> Option<(i32, i64)> {
        if epoch < 0 {
            return None;
        }
        let (reached, later) =
            self.entries.split_at(self.entries.partition_point(|entry| entry.epoch <= epoch));
        match (reached.last(), later.first()) {
            (Some(found), Some(next)) => Some((found.epoch, next.start)),
            (None, Some(first)) => Some((epoch, first.start)),
            (Some(latest), None) if latest.epoch == epoch => Some((epoch, log_end)),
            (_, None) => None,
        }
    }

    pub fn has_file(&self) -> bool {
        self.saved.is_some()
    }

    /// The contents for the file of a log that ends at `end`, unless the file on disk is up to date.
    pub fn unsaved(&self, end: i64) -> Option<(SavedEpochs, Vec<u8>)> {
        let written = &self.entries[..self.entries.partition_point(|entry| entry.start < end)];
        let saved = SavedEpochs(written.last().map(|entry| entry.epoch));
        let lines = written.iter().map(|entry| format!("{} {}", entry.epoch, entry.start));
        (self.saved != Some(saved)).then(|| (saved, checkpoint::render(lines)))
    }

    /// Notes what the file holds. `None` means that a write failed, so its contents are unknown.
    pub fn mark_saved(&mut self, saved: Option<SavedEpochs>) {
        self.saved = saved;
    }
}

fn are_ascending(entries: &[EpochEntry]) -> bool {
    entries.is_sorted_by(|entry, next| entry.epoch < next.epoch && entry.start < next.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epochs(entries: &[(i32, i64)]) -> LeaderEpochCache {
        let mut epochs = LeaderEpochCache::default();
        entries.iter().for_each(|&(epoch, start)| epochs.assign(epoch, start));
        epochs
    }

    #[test]
    fn the_end_of_an_epoch_is_the_start_of_the_next() {
        let epochs = epochs(&[(2, 10), (4, 20), (7, 30)]);
        let table = [
            (-1, None),
            (1, Some((1, 10))),
            (2, Some((2, 20))),
            (3, Some((2, 20))),
            (6, Some((4, 30))),
            (7, Some((7, 35))),
            (8, None),
        ];
        for (asked, answer) in table {
            assert_eq!(epochs.end_offset_for(asked, 35), answer, "epoch {asked}");
        }
    }

    #[test]
    fn an_epoch_without_records_is_displaced_and_never_saved() {
        let epochs = epochs(&[(1, 0), (2, 5), (3, 5), (4, 9)]);
        assert_eq!([4, 5, 9].map(|offset| epochs.at(offset)), [Some(1), Some(3), Some(4)]);
        assert_eq!(epochs.unsaved(9).unwrap().1, b"0\n2\n1 0\n3 5\n");
    }

    #[test]
    fn loading_trims_to_the_range_of_the_log() {
        let mut epochs = LeaderEpochCache::parse(b"0\n4\n1 0\n3 5\n4 9\n6 12\n", 12).unwrap();
        epochs.truncate_from_start(7);
        assert_eq!(epochs.unsaved(12).unwrap().1, b"0\n2\n3 7\n4 9\n");
        assert!(LeaderEpochCache::parse(b"0\n2\n1 0\n3 5", 12).is_none());
    }
}
