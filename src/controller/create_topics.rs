//! CreateTopics. Where several things are wrong, the error is the one that Kafka gives.
//!
//! Kafka's counterpart is `ReplicationControlManager.createTopics`.

use std::sync::Arc;

use super::decision::{ApiError, Command, Decision, each_distinct};
use super::limits::PartitionLimit;
use super::placement;
use super::replica_placer::ReplicaPlacer;
use crate::config::validate_topic_overrides;
use crate::log::METADATA_TOPIC;
use crate::metadata::records::{ConfigEntry, PartitionState, TopicConfigsRecord, TopicRecord};
use crate::metadata::{Configs, Image, Record, Topic, is_internal};
use crate::quota::MutationQuota;
use crate::wire::messages::create_topics::CreatableTopic;
use crate::wire::{ErrorCode, Uuid};

/// Leaves room for a partition's number in a directory's name.
pub const MAX_TOPIC_NAME: usize = 249;
/// Asks for the broker's default count of partitions or replicas.
const DEFAULT: i32 = -1;

#[derive(Debug)]
pub struct CreateTopics {
    pub topics: Vec<CreatableTopic>,
    pub validate_only: bool,
    pub allowance: MutationQuota,
}

impl Command for CreateTopics {
    /// One for each topic, in order.
    type Reply = Vec<Result<Arc<Topic>, ApiError>>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Self::Reply, ApiError> {
        placement::check_total(self.topics.iter().map(|topic| match topic.assignments.len() {
            0 => or_default(topic.num_partitions, decision.config.topics.num_partitions).into(),
            assigned => assigned as i64,
        }))?;
        decision.check_item_count(self.topics.len())?;
        let placer = &mut ReplicaPlacer::new(decision.image());
        let limit = &mut PartitionLimit::new(decision, &self.allowance, self.validate_only);
        Ok(each_distinct(
            &self.topics,
            |topic| topic.name.clone(),
            |topic| create(decision, placer, limit, topic),
        ))
    }

    fn is_dry_run(&self) -> bool {
        self.validate_only
    }
}

pub fn check_topic_name(name: &str) -> Result<(), ApiError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let problem = match name {
        "" => "be empty".into(),
        "." | ".." => "be '.' or '..'".into(),
        _ if name.len() > MAX_TOPIC_NAME => format!("be longer than {MAX_TOPIC_NAME} characters"),
        _ if !name.bytes().all(is_legal) => {
            "hold anything but ASCII letters, digits, '.', '_' and '-'".into()
        }
        _ => return Ok(()),
    };
    Err(ApiError::new(ErrorCode::InvalidTopicException, format!("A topic's name cannot {problem}.")))
}

fn create(
    decision: &mut Decision<'_>,
    placer: &mut ReplicaPlacer,
    limit: &mut PartitionLimit,
    request: &CreatableTopic,
) -> Result<Arc<Topic>, ApiError> {
    check_topic_name(&request.name)?;
    check_name_is_free(decision.image(), &request.name)?;
    let configs = configs(request)?;
    let partitions = if request.assignments.is_empty() {
        place(decision, placer, request)?
    } else {
        assign(decision.image(), request)?
    };
    let random = &mut decision.soft_state.random;
    let topic_id = Uuid::from_random(random.u64(..), random.u64(..));
    let mut records = vec![Record::Topic(TopicRecord { name: request.name.clone(), topic_id })];
    if !configs.is_empty() {
        records.push(Record::TopicConfigs(TopicConfigsRecord {
            topic_id,
            configs: ConfigEntry::list(&configs),
        }));
    }
    let is_essential = is_internal(&request.name);
    if !is_essential {
        let growth: usize = records.iter().map(|record| decision.image().growth(record)).sum();
        decision.check_growth(growth + PartitionState::size_of(&partitions))?;
    }
    limit.take(partitions.len(), is_essential)?;

    records.into_iter().for_each(|record| decision.record(record));
    placement::record_new(decision, topic_id, partitions);
    decision.image().topic_by_id(topic_id).cloned().ok_or_else(ApiError::unknown_topic)
}

fn check_name_is_free(image: &Image, name: &str) -> Result<(), ApiError> {
    // A topic of this name would share the metadata log's directory.
    let (code, message) = if name == METADATA_TOPIC {
        (ErrorCode::InvalidRequest, format!("The name '{name}' is reserved for the metadata log."))
    } else if image.topic(name).is_some() {
        (ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists."))
    } else if let Some(other) = image.colliding_topic(name) {
        let message = format!("Topic '{name}' collides with '{other}': metrics do not tell '.' from '_'.");
        (ErrorCode::InvalidTopicException, message)
    } else {
        return Ok(());
    };
    Err(ApiError::new(code, message))
}

fn configs(request: &CreatableTopic) -> Result<Configs, ApiError> {
    let mut configs = Configs::new();
    for config in &request.configs {
        let null = || ApiError::new(ErrorCode::InvalidConfig, format!("{:?} cannot be null.", config.name));
        configs.insert(config.name.to_string(), config.value.as_ref().ok_or_else(null)?.to_string());
    }
    if !configs.is_empty() {
        validate_topic_overrides(&configs)?;
    }
    Ok(configs)
}

fn place(
    decision: &Decision<'_>,
    placer: &mut ReplicaPlacer,
    request: &CreatableTopic,
) -> Result<Vec<PartitionState>, ApiError> {
    let factor = or_default(
        request.replication_factor.into(),
        decision.config.topics.default_replication_factor.into(),
    );
    if factor < 1 {
        let message = format!("The replication factor must be above 0, or -1 for the default, not {factor}.");
        return Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message));
    }
    let count = or_default(request.num_partitions, decision.config.topics.num_partitions);
    if count < 1 {
        let message =
            format!("The number of partitions must be above 0, or -1 for the default, not {count}.");
        return Err(ApiError::new(ErrorCode::InvalidPartitions, message));
    }
    placement::place(decision.image(), placer, &[], 0..count, factor as usize)
}

fn assign(image: &Image, request: &CreatableTopic) -> Result<Vec<PartitionState>, ApiError> {
    if request.num_partitions != DEFAULT || i32::from(request.replication_factor) != DEFAULT {
        let message = "With assignments, the number of partitions and the replication factor must be -1.";
        return Err(ApiError::new(ErrorCode::InvalidRequest, message));
    }
    let factor = request.assignments.first().map_or(0, |first| first.broker_ids.len());
    let mut partitions = request
        .assignments
        .iter()
        .map(|wanted| placement::assign(image, wanted.partition_index, &wanted.broker_ids, factor))
        .collect::<Result<Vec<_>, _>>()?;
    partitions.sort_by_key(|partition| partition.index);
    if partitions.iter().zip(0..).any(|(partition, index)| partition.index != index) {
        let message = "The assigned partitions must be numbered from 0, with no gaps and no repeats.";
        return Err(ApiError::new(ErrorCode::InvalidReplicaAssignment, message));
    }
    Ok(partitions)
}

fn or_default(asked: i32, default: i32) -> i32 {
    if asked == DEFAULT { default } else { asked }
}
