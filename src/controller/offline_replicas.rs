//! OfflineReplicas: a running broker takes replicas that it cannot serve out of the ISR, permanently or for a
//! while.
//!
//! Kafka's nearest counterpart is its handling of failed log directories (KIP-858).

use super::decision::{ApiError, Command, Decision};
use super::election::{Draft, Loss};
use super::registration::current;
use crate::metadata::BrokerId;
use crate::wire::messages::offline_replicas::{
    OfflineReplicasRequest, OfflineReplicasResponse, ReplicaAtEpoch,
};

/// Partitions that have since been deleted or reassigned are ignored.
impl Command for OfflineReplicasRequest {
    type Reply = OfflineReplicasResponse;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        if let Err(error_code) = current(decision.image(), self.broker_id, self.broker_epoch) {
            return Ok(Self::Reply { error_code, ..Default::default() });
        }
        let (stepped_aside, came_back) = decision.change_partitions(|changes, image| {
            for named in &self.topics {
                let Some(topic) = image.topic_by_id(named.topic_id) else { continue };
                for &index in &named.partitions {
                    changes.edit(topic, index, |draft| give_up(draft, &self));
                }
            }
            let mut count = |replicas: &[ReplicaAtEpoch], step: fn(&mut Draft<'_>, BrokerId, i32)| {
                let changed = replicas.iter().filter(|it| {
                    let step = |draft: &mut Draft<'_>| step(draft, self.broker_id, it.partition_epoch);
                    image.topic_by_id(it.topic_id).is_some_and(|topic| changes.edit(topic, it.index, step))
                });
                changed.count() as i32
            };
            (count(&self.stepping_aside, step_aside), count(&self.coming_back, come_back))
        });
        let metadata_index = decision.last_index() as i64;
        Ok(Self::Reply { metadata_index, stepped_aside, came_back, ..Default::default() })
    }
}

fn give_up(draft: &mut Draft<'_>, request: &OfflineReplicasRequest) {
    let id = request.broker_id;
    if request.is_rebuilding {
        // Otherwise a fetch sent before the replica truncates its log could put it back in the ISR.
        if draft.next.has_leader() && draft.next.replicas.contains(&id) {
            draft.end_leader_epoch();
        }
        draft.withdraw(id, Loss::Everything);
    } else if draft.next.replicas.contains(&id) {
        draft.withdraw(id, Loss::Tail);
        draft.next.offline = draft.next.offline.with(&[id]);
        // Fences any earlier request from this replica to come back.
        draft.end_epoch();
    }
}

/// Takes a replica offline for a while. A leader with no successor stays, to serve what it can. The partition
/// epoch is ignored: an unhealthy broker may be behind on the metadata, and one that has recovered will ask
/// to come back.
fn step_aside(draft: &mut Draft<'_>, id: BrokerId, _partition_epoch: i32) {
    let can_be_spared =
        draft.next.leader != id || draft.next.has_other_in_sync(id) || draft.has_eligible_candidate();
    if draft.next.replicas.contains(&id) && can_be_spared {
        draft.withdraw(id, Loss::Nothing);
        draft.next.offline = draft.next.offline.with(&[id]);
    }
}

/// A late request must not undo the report of a disk that has failed since.
fn come_back(draft: &mut Draft<'_>, id: BrokerId, partition_epoch: i32) {
    if draft.next.partition_epoch == partition_epoch {
        draft.next.offline = draft.next.offline.without(&[id]);
    }
}

impl From<ApiError> for OfflineReplicasResponse {
    fn from(refusal: ApiError) -> Self {
        Self { error_code: refusal.code, ..Default::default() }
    }
}
