//! A broker that lives gives up the replicas that it cannot serve.

use super::decision::{Command, Decision, Refusal};
use super::election::{Draft, Loss};
use super::registration::current;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineReplicasResponse};

/// Partitions that have since been deleted, or moved away, are passed over.
impl Command for OfflineReplicasRequest {
    type Reply = OfflineReplicasResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, Refusal> {
        if let Err(error_code) = current(decision.image(), self.broker_id, self.broker_epoch) {
            return Ok(Self::Reply { error_code, ..Default::default() });
        }
        decision.change_partitions(|changes, image| {
            for named in &self.topics {
                let Some(topic) = image.topic_by_id(named.topic_id) else { continue };
                for &index in &named.partitions {
                    changes.edit(topic, index, |draft| give_up(draft, &self));
                }
            }
        });
        Ok(Self::Reply { metadata_index: decision.last_index() as i64, ..Default::default() })
    }
}

fn give_up(draft: &mut Draft<'_>, request: &OfflineReplicasRequest) {
    let id = request.broker_id;
    if request.is_rebuilding {
        draft.withdraw(id, Loss::Everything);
    } else if draft.next.replicas.contains(&id) {
        draft.withdraw(id, Loss::Tail);
        draft.next.offline = draft.next.offline.with(&[id]);
    }
}

impl From<Refusal> for OfflineReplicasResponse {
    fn from(refusal: Refusal) -> Self {
        Self { error_code: refusal.code, ..Default::default() }
    }
}
