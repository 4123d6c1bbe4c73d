//! Rebuilds a partition's producer state while its log is opened. Kafka's counterpart is
//! `UnifiedLog.rebuildProducerState`.

use super::producers::{ProducerStateManager, snapshot};
use crate::log::{AbortedTxn, ReplayState};
use crate::wire::batch::{BatchHeader, Marker};

pub struct ProducerStateLoader {
    pub producers: ProducerStateManager,
    /// Producers that are replayed count as active now, since their own timestamps prove nothing.
    now_ms: i64,
}

impl ProducerStateLoader {
    pub fn new(now_ms: i64) -> Self {
        Self { producers: ProducerStateManager::default(), now_ms }
    }
}

impl ReplayState for ProducerStateLoader {
    fn restore(&mut self, snapshot: &[u8]) -> bool {
        ProducerStateManager::from_snapshot(snapshot, self.now_ms)
            .map(|producers| self.producers = producers)
            .is_ok()
    }

    fn trailer<'a>(&self, snapshot: &'a [u8]) -> Option<&'a [u8]> {
        snapshot::trailer(snapshot).ok()
    }

    fn replay(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<AbortedTxn> {
        let abort = self.producers.record(header, marker, self.now_ms);
        self.producers.transactions.clear_unreplicated();
        abort
    }
}
