//! Evidence that a broker's process has ended, which lets it be fenced before its session expires. Every
//! controller gathers it, active or not. Kafka has no counterpart.
//!
//! A refused connection proves nothing by itself, since a firewall can refuse one too. So each broker keeps a
//! connection to each voter, and never closes it. When the process ends, the kernel closes that connection in
//! an orderly way, where a firewall would reset or drop it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::metadata::BrokerId;

/// A proxy can also close a connection in an orderly way. A running broker reconnects well within this time.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Liveness(BTreeMap<BrokerId, BrokerProcess>);

struct BrokerProcess {
    epoch: i64,
    connection: u64,
    closed_at: Option<Instant>,
    /// Whether this controller has ever connected to the process's port.
    is_reachable: bool,
}

impl Liveness {
    /// Returns true if the connection is new, in which case the caller should test whether the broker's port
    /// is reachable.
    pub fn opened(&mut self, id: BrokerId, epoch: i64, connection: u64) -> bool {
        let is_new =
            self.0.get(&id).is_none_or(|process| (process.epoch, process.connection) != (epoch, connection));
        if is_new {
            self.0.insert(id, BrokerProcess { epoch, connection, closed_at: None, is_reachable: false });
        }
        is_new
    }

    pub fn reached(&mut self, id: BrokerId, epoch: i64) {
        // After the close, the process that accepted may be the broker's next incarnation.
        if let Some(process) =
            self.0.get_mut(&id).filter(|process| process.epoch == epoch && process.closed_at.is_none())
        {
            process.is_reachable = true;
        }
    }

    /// The broker's end has closed the connection in an orderly way.
    pub fn closed(&mut self, connection: u64, now: Instant) {
        for process in self.0.values_mut().filter(|process| process.connection == connection) {
            process.closed_at = Some(now);
        }
    }

    /// The connection has ended in a way that says nothing about the broker's process.
    pub fn broken(&mut self, connection: u64) {
        self.0.retain(|_, process| process.connection != connection);
    }

    /// Whether a refused connection to the broker's port would now prove that its process has ended.
    pub fn is_gone_if_refused(&self, id: BrokerId, epoch: i64, now: Instant) -> bool {
        self.0.get(&id).filter(|process| process.epoch == epoch).is_some_and(|process| {
            process.closed_at.is_some_and(|then| process.is_reachable || now >= then + TIME_TO_RECONNECT)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_counts_only_after_an_orderly_close_by_the_same_process() {
        let mut liveness = Liveness::default();
        let now = Instant::now();
        let later = now + 100 * TIME_TO_RECONNECT;
        assert!(!liveness.is_gone_if_refused(1, 5, later));
        assert!(liveness.opened(1, 5, 7) && !liveness.opened(1, 5, 7));
        liveness.reached(1, 5);
        liveness.closed(8, now);
        assert!(!liveness.is_gone_if_refused(1, 5, later));
        liveness.closed(7, now);
        assert!(liveness.is_gone_if_refused(1, 5, now) && !liveness.is_gone_if_refused(1, 6, later));

        liveness.opened(1, 5, 9);
        assert!(!liveness.is_gone_if_refused(1, 5, later));
        liveness.broken(9);
        assert!(!liveness.is_gone_if_refused(1, 5, later));
    }

    #[test]
    fn a_broker_that_was_never_reached_has_time_to_connect_again() {
        let mut liveness = Liveness::default();
        let now = Instant::now();
        liveness.opened(1, 5, 7);
        liveness.closed(7, now);
        assert!(!liveness.is_gone_if_refused(1, 5, now + TIME_TO_RECONNECT / 2));
        assert!(liveness.is_gone_if_refused(1, 5, now + TIME_TO_RECONNECT));
    }
}
