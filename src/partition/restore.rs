//! Rebuilds a partition's producers while its log is opened.

use super::producers::{Producers, snapshot};
use crate::log::{Abort, Replay};
use crate::wire::batch::{BatchHeader, Marker};

pub struct Restored {
    pub producers: Producers,
    /// Producers that are replayed count as active now, since their own timestamps prove nothing.
    now_ms: i64,
}

impl Restored {
    pub fn new(now_ms: i64) -> Self {
        Self { producers: Producers::default(), now_ms }
    }
}

impl Replay for Restored {
    fn restore(&mut self, snapshot: &[u8]) -> bool {
        Producers::from_snapshot(snapshot, self.now_ms).map(|producers| self.producers = producers).is_ok()
    }

    fn trailer<'a>(&self, snapshot: &'a [u8]) -> Option<&'a [u8]> {
        snapshot::trailer(snapshot).ok()
    }

    fn replay(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Abort> {
        let abort = self.producers.record(header, marker, self.now_ms);
        self.producers.transactions.settle_all();
        abort
    }
}
