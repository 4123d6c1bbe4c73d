//! CreatePartitions. Kafka's counterpart is `ReplicationControlManager.createPartitions` (KIP-195).

use super::decision::{ApiError, Command, Decision, each_distinct};
use super::limits::PartitionLimit;
use super::placement;
use super::replica_placer::ReplicaPlacer;
use crate::metadata::records::PartitionState;
use crate::quota::MutationQuota;
use crate::wire::ErrorCode;
use crate::wire::messages::create_partitions::CreatePartitionsTopic;

#[derive(Debug)]
pub struct CreatePartitions {
    pub topics: Vec<CreatePartitionsTopic>,
    pub validate_only: bool,
    pub allowance: MutationQuota,
}

impl Command for CreatePartitions {
    /// One for each topic, in order.
    type Reply = Vec<Result<(), ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        placement::check_total(self.topics.iter().filter_map(|request| {
            Some(i64::from(request.count) - decision.image().topic(&request.name)?.partitions.len() as i64)
        }))?;
        decision.check_item_count(self.topics.len())?;
        let placer = &mut ReplicaPlacer::new(decision.image());
        let limit = &mut PartitionLimit::new(decision, &self.allowance, self.validate_only);
        Ok(each_distinct(
            &self.topics,
            |topic| topic.name.clone(),
            |topic| grow(decision, placer, limit, topic),
        ))
    }

    fn is_dry_run(&self) -> bool {
        self.validate_only
    }
}

fn grow(
    decision: &mut Decision<'_>,
    placer: &mut ReplicaPlacer,
    limit: &mut PartitionLimit,
    request: &CreatePartitionsTopic,
) -> Result<(), ApiError> {
    let topic = decision.image().topic(&request.name).ok_or_else(ApiError::unknown_topic)?;
    let topic_id = topic.id;
    let factor = topic.replication_factor();
    let added = topic.partitions.len() as i32..request.count;
    if added.is_empty() {
        let message =
            format!("The topic already has {} partition(s); {} is no more.", added.start, added.end);
        return Err(ApiError::new(ErrorCode::InvalidPartitions, message));
    }
    let partitions = match &request.assignments {
        None => placement::place(decision.image(), placer, &topic.partitions, added, factor)?,
        Some(assignments) if assignments.len() == added.len() => added
            .zip(assignments)
            .map(|(index, wanted)| placement::assign(decision.image(), index, &wanted.broker_ids, factor))
            .collect::<Result<_, _>>()?,
        Some(assignments) => {
            let message =
                format!("{} new partition(s) have {} assignment(s).", added.len(), assignments.len());
            return Err(ApiError::new(ErrorCode::InvalidReplicaAssignment, message));
        }
    };
    decision.check_growth(PartitionState::size_of(&partitions))?;
    limit.take(partitions.len(), false)?;
    placement::record_new(decision, topic_id, partitions);
    Ok(())
}
