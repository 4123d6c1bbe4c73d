//! Within one life a broker is fenced, unfenced any number of times, and at last stops.

use super::decision::{ApiError, Command, Decision};
use super::election::Loss;
use super::registration::current;
use crate::metadata::{Broker, BrokerId, Record};
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

/// One that changes nothing writes nothing.
impl Command for BrokerHeartbeatRequest {
    type Reply = BrokerHeartbeatResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        let before = match current(decision.image(), self.broker_id, self.broker_epoch) {
            Ok(broker) => broker.clone(),
            Err(error_code) => return Ok(Self::Reply { error_code, ..Default::default() }),
        };
        decision.memory.progress.insert(before.id, self.current_metadata_offset);
        let is_caught_up = self.current_metadata_offset >= before.epoch;

        let mut next = before.clone();
        if self.want_shut_down && !before.is_stopping {
            (next.is_stopping, next.stop_index) = (true, decision.index as i64);
        }
        next.is_fenced = if next.is_stopping {
            before.is_fenced || others_know_of_stop(decision, &next)
        } else {
            self.want_fence || (before.is_fenced && !is_caught_up)
        };
        // Never for its own sake while a broker is fenced, so that a start takes no more entries.
        if next.is_usable() {
            next.reports_log_ends = self.reports_log_ends;
        }
        let (is_fenced, should_shut_down) = (next.is_fenced, next.is_fenced && next.is_stopping);
        update(decision, &before, next);
        Ok(Self::Reply { is_caught_up, is_fenced, should_shut_down, ..Default::default() })
    }
}

impl From<ApiError> for BrokerHeartbeatResponse {
    fn from(refusal: ApiError) -> Self {
        Self { error_code: refusal.code, ..Default::default() }
    }
}

/// Until they do, they would send clients to a broker that is gone.
fn others_know_of_stop(decision: &Decision<'_>, stopping: &Broker) -> bool {
    let mut others = decision.image().brokers().filter(|it| it.is_usable() && it.id != stopping.id);
    others.all(|other| {
        decision.memory.progress.get(&other.id).is_some_and(|&index| index >= stopping.stop_index)
    })
}

/// The active controller has stopped hearing from one life of a broker. A later life is left alone.
#[derive(Debug, Clone, Copy)]
pub struct FenceBroker {
    pub id: BrokerId,
    pub epoch: i64,
}

impl Command for FenceBroker {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), ApiError> {
        if let Ok(before) = current(decision.image(), self.id, self.epoch).cloned() {
            update(decision, &before, Broker { is_fenced: true, ..before.clone() });
        }
        Ok(())
    }
}

fn update(decision: &mut Decision<'_>, before: &Broker, next: Broker) {
    if next == *before {
        return;
    }
    let is_usable = next.is_usable();
    decision.record(Record::Broker(next));
    match (before.is_usable(), is_usable) {
        // If it has lost records, its next registration will say so.
        (true, false) => decision.change_partitions(|changes, _| changes.withdraw(before.id, Loss::Nothing)),
        (false, true) => decision.change_partitions(|changes, _| changes.welcome(before.id)),
        _ => {}
    }
}
