//! BrokerHeartbeat, and fencing. Within one broker epoch, a broker starts fenced, may be unfenced and fenced
//! any number of times, and ends in controlled shutdown.
//!
//! Kafka's counterpart is `ReplicationControlManager.processBrokerHeartbeat` (KIP-631, KIP-841).

use super::decision::{ApiError, Command, Decision};
use super::partition_change_builder::DataLoss;
use super::registration::check_broker_epoch;
use crate::metadata::{Broker, BrokerId, Record};
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

/// A heartbeat that changes nothing writes no record.
impl Command for BrokerHeartbeatRequest {
    type Reply = BrokerHeartbeatResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        let before = match check_broker_epoch(decision.image(), self.broker_id, self.broker_epoch) {
            Ok(broker) => broker.clone(),
            Err(error_code) => return Ok(Self::Reply { error_code, ..Default::default() }),
        };
        decision.soft_state.metadata_offsets.insert(before.id, self.current_metadata_offset);
        let is_caught_up = self.current_metadata_offset >= before.epoch;

        let mut next = before.clone();
        if self.want_shut_down && !before.is_stopping {
            (next.is_stopping, next.stop_index) = (true, decision.index as i64);
        }
        next.is_fenced = if next.is_stopping {
            before.is_fenced || others_have_seen_shutdown(decision, &next)
        } else {
            self.want_fence || (before.is_fenced && !is_caught_up)
        };
        // Not recorded while the broker is fenced, so that starting a broker takes no extra log entry.
        if next.is_usable() {
            next.reports_log_ends = self.reports_log_ends;
        }
        let is_fenced = next.is_fenced;
        let should_shut_down = next.is_fenced && next.is_stopping;
        update(decision, &before, next);
        Ok(Self::Reply { is_caught_up, is_fenced, should_shut_down, ..Default::default() })
    }
}

impl From<ApiError> for BrokerHeartbeatResponse {
    fn from(error: ApiError) -> Self {
        Self { error_code: error.code, ..Default::default() }
    }
}

/// Whether every other usable broker has seen the controlled shutdown. Until then, they would send clients to
/// a broker that is gone.
fn others_have_seen_shutdown(decision: &Decision<'_>, stopping: &Broker) -> bool {
    let mut others =
        decision.image().brokers().filter(|broker| broker.is_usable() && broker.id != stopping.id);
    others.all(|other| {
        decision.soft_state.metadata_offsets.get(&other.id).is_some_and(|&index| index >= stopping.stop_index)
    })
}

/// Fences a broker that the active controller has stopped hearing from, unless it has registered again since
/// `epoch`.
#[derive(Debug, Clone, Copy)]
pub struct FenceBroker {
    pub id: BrokerId,
    pub epoch: i64,
}

impl Command for FenceBroker {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), ApiError> {
        if let Ok(before) = check_broker_epoch(decision.image(), self.id, self.epoch).cloned() {
            update(decision, &before, Broker { is_fenced: true, ..before.clone() });
        }
        Ok(())
    }
}

fn update(decision: &mut Decision<'_>, before: &Broker, next: Broker) {
    if next == *before {
        return;
    }
    debug_assert_eq!(next.epoch, before.epoch, "only a registration changes the broker epoch");
    debug_assert!(next.is_stopping || !before.is_stopping, "only a registration ends a controlled shutdown");
    let is_usable = next.is_usable();
    decision.record(Record::Broker(next));
    match (before.is_usable(), is_usable) {
        // If the broker has lost records, its next registration will show that.
        (true, false) => {
            decision.change_partitions(|changes, _| changes.remove_from_isr(before.id, DataLoss::Nothing))
        }
        (false, true) => decision.change_partitions(|changes, _| changes.handle_unfenced(before.id)),
        _ => {}
    }
}
