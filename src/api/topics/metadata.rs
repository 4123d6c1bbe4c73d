//! Metadata: the brokers, and each partition's leader. It also auto-creates topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::common::authorization::{Create, Describe, Resource, take_denied};
use crate::api::common::response::EncodedResponse;
use crate::api::common::topics::{PartitionAvailability, admin_broker, live_brokers, missing_topic_error};
use crate::api::{AnyResponse, RequestContext};
use crate::controller::check_topic_name;
use crate::metadata::{
    Image, NO_LEADER, OFFSETS_TOPIC, Partition, PartitionId, TRANSACTIONS_TOPIC, Topic, is_internal,
};
use crate::runtime::{Work, offer_cpu};
use crate::shard::Stopped;
use crate::wire::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::wire::{ErrorCode, Str, Uuid};

/// Versions 10 and 11 have a field for a topic's id, which must stay empty.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 12;
/// Older clients do not know `LISTENER_NOT_FOUND`.
const FIRST_VERSION_WITH_LISTENER_ERROR: i16 = 6;
const FIRST_VERSION_WITH_THROTTLE_TIME: i16 = 3;
/// A response for more partitions than this would hold a core for longer than a time slice.
const MAX_PARTITIONS_ON_CORE: usize = 2000;

enum RequestedTopics {
    All,
    Names(Vec<Str>),
    Ids(Vec<Uuid>),
}

pub async fn handle(
    context: &RequestContext,
    request: MetadataRequest,
) -> Result<Box<dyn AnyResponse>, Stopped> {
    let Some(mut requested) = RequestedTopics::from(request.topics.as_deref(), context.version) else {
        return Ok(Box::new(invalid(request.topics.unwrap_or_default())));
    };
    let mut denied = Vec::new();
    if let RequestedTopics::Names(names) = &mut requested {
        let creates =
            request.allow_auto_topic_creation && context.shard.core.config.topics.auto_create_topics;
        denied =
            take_denied(names, |name| authorize(context, name, creates).err().map(|code| deny(name, code)));
        if creates {
            create_missing(context, names).await;
        }
    }

    let _turn = match requested {
        RequestedTopics::All => Some(context.shard.core.whole_image_turns.acquire().await),
        _ => None,
    };
    let image = context.shard.core.image();
    let mut topics = describe(context, &image, requested).await;
    if request.include_topic_authorized_operations {
        let add_operations = |topic: &mut MetadataResponseTopic| {
            let operations =
                topic.name.as_ref().map(|name| context.authorized_operations(Resource::Topic(name)));
            topic.topic_authorized_operations = operations.unwrap_or(i32::MIN);
        };
        context.shard.core.for_each(&mut topics, add_operations).await;
    }
    topics.extend(denied);
    let response = MetadataResponse {
        brokers: brokers(&image, &context.listener),
        cluster_id: Some(image.cluster_id().clone()),
        controller_id: admin_broker(context, &image),
        topics,
        cluster_authorized_operations: context
            .cluster_authorized_operations(request.include_cluster_authorized_operations),
        ..Default::default()
    };
    let version = context.version;
    let view = PartitionView { image, listener: context.listener.clone(), version };
    if view.is_quick(&response) {
        return Ok(Box::new(view.add_partitions(response)));
    }
    let has_throttle_time = version >= FIRST_VERSION_WITH_THROTTLE_TIME;
    let encode = move || EncodedResponse::new(&view.add_partitions(response), version, has_throttle_time);
    Ok(Box::new(context.shard.core.request_time.offload(Work::Responses, encode).await))
}

fn authorize(context: &RequestContext, name: &str, creates: bool) -> Result<(), ErrorCode> {
    context.authorize(Describe, Resource::Topic(name))?;
    if creates && !context.may(Create, Resource::Cluster) && context.shard.core.image().topic(name).is_none()
    {
        context.authorize(Create, Resource::Topic(name))?;
    }
    Ok(())
}

/// The topics, without their partitions. Those that are requested by name have been authorized already.
async fn describe(
    context: &RequestContext,
    image: &Image,
    requested: RequestedTopics,
) -> Vec<MetadataResponseTopic> {
    let by_name =
        |name: Str| image.topic(&name).map_or_else(|| missing_by_name(name), |it| describe_topic(it));
    let by_id = |id| {
        let topic = image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId)?;
        context.authorize(Describe, Resource::Topic(&topic.name)).map(|()| describe_topic(topic))
    };
    let if_visible =
        |topic: &Topic| context.may(Describe, Resource::Topic(&topic.name)).then(|| describe_topic(topic));
    let core = &context.shard.core;
    let mut topics = Vec::new();
    match requested {
        RequestedTopics::All => core.for_each(image.topics(), |topic| topics.extend(if_visible(topic))).await,
        RequestedTopics::Names(names) => core.for_each(names, |name| topics.push(by_name(name))).await,
        RequestedTopics::Ids(ids) => {
            core.for_each(ids, |id| topics.push(by_id(id).unwrap_or_else(|code| error_by_id(id, code))))
                .await;
        }
    }
    topics
}

impl RequestedTopics {
    /// `None` if a topic is given in a way that `version` does not allow.
    fn from(topics: Option<&[MetadataRequestTopic]>, version: i16) -> Option<Self> {
        // Version 0 cannot send null, so there an empty list stands for it.
        let Some(topics) = topics.filter(|topics| version > 0 || !topics.is_empty()) else {
            return Some(Self::All);
        };
        let ids = distinct(topics.iter().map(|topic| topic.topic_id).filter(|&id| id != Uuid::ZERO));
        if !ids.is_empty() {
            // As in Kafka, names are then ignored.
            return (version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(Self::Ids(ids));
        }
        let all_named = topics.iter().all(|topic| topic.name.is_some());
        all_named.then(|| Self::Names(distinct(topics.iter().filter_map(|topic| topic.name.clone()))))
    }
}

fn distinct<T: Ord + Clone>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// Kafka answers before the topics exist. Waiting for them spares each new producer a back-off.
async fn create_missing(context: &RequestContext, names: &[Str]) {
    let image = context.shard.core.image();
    let is_missing = |name: &&Str| image.topic(name).is_none() && is_made_on_first_use(name);
    let allowance = context.mutation_quota(true);
    let partitions = context.shard.core.config.topics.num_partitions as usize;
    let missing: Vec<_> =
        names.iter().filter(is_missing).filter(|_| allowance.spend(partitions)).cloned().collect();
    if !missing.is_empty() {
        context.shard.cluster.controller.auto_create_topics(missing).await;
    }
}

/// Kafka's other internal topics need settings that only their coordinators know, and those are absent.
fn is_made_on_first_use(name: &str) -> bool {
    check_topic_name(name).is_ok()
        && (matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC) || !is_internal(name))
}

fn brokers(image: &Image, listener: &str) -> Vec<MetadataResponseBroker> {
    let brokers = live_brokers(image, listener).map(|(broker, endpoint)| MetadataResponseBroker {
        node_id: broker.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: broker.rack.clone(),
    });
    brokers.collect()
}

fn describe_topic(topic: &Topic) -> MetadataResponseTopic {
    MetadataResponseTopic {
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: is_internal(&topic.name),
        ..Default::default()
    }
}

/// An image's partitions, as one client is to see them.
struct PartitionView {
    image: Arc<Image>,
    listener: Str,
    version: i16,
}

impl PartitionView {
    fn is_quick(&self, response: &MetadataResponse) -> bool {
        let partitions = |described| self.topic(described).map_or(0, |topic| topic.partitions.len());
        response.topics.len() <= MAX_PARTITIONS_ON_CORE
            && response.topics.iter().map(partitions).sum::<usize>() <= MAX_PARTITIONS_ON_CORE
    }

    fn add_partitions(&self, mut response: MetadataResponse) -> MetadataResponse {
        for described in &mut response.topics {
            if let Some(topic) = self.topic(described) {
                described.partitions = topic.iter().map(|(id, state)| self.describe(id, state)).collect();
                offer_cpu();
            }
        }
        response
    }

    /// A topic that the client may not see has an error, even if its id is right.
    fn topic(&self, described: &MetadataResponseTopic) -> Option<&Arc<Topic>> {
        self.image.topic_by_id(described.topic_id).filter(|_| described.error_code == ErrorCode::None)
    }

    fn describe(&self, id: PartitionId, partition: &Partition) -> MetadataResponsePartition {
        let PartitionAvailability { leader, offline_replicas } =
            PartitionAvailability::new(&self.image, &self.listener, partition);
        // The oldest clients fail on a replica that is not among the brokers.
        let hidden = if self.version == 0 { &offline_replicas[..] } else { &[] };
        let shown = |ids: &[i32]| ids.iter().copied().filter(|id| !hidden.contains(id)).collect();
        MetadataResponsePartition {
            error_code: match leader {
                Ok(_) if !hidden.is_empty() => ErrorCode::ReplicaNotAvailable,
                Ok(_) => ErrorCode::None,
                Err(error) if self.version >= FIRST_VERSION_WITH_LISTENER_ERROR => error,
                Err(_) => ErrorCode::LeaderNotAvailable,
            },
            partition_index: id.index,
            leader_id: leader.unwrap_or(NO_LEADER),
            leader_epoch: partition.leader_epoch,
            replica_nodes: shown(&partition.replicas),
            isr_nodes: shown(&partition.isr),
            offline_replicas,
        }
    }
}

fn missing_by_name(name: Str) -> MetadataResponseTopic {
    let error_code = missing_topic_error(&name);
    let is_internal = is_internal(&name);
    MetadataResponseTopic { error_code, name: Some(name), is_internal, ..Default::default() }
}

fn deny(name: &Str, error_code: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic { error_code, name: Some(name.clone()), ..Default::default() }
}

fn error_by_id(topic_id: Uuid, error_code: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic { error_code, name: None, topic_id, ..Default::default() }
}

fn invalid(topics: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let topics = topics.into_iter().map(|topic| MetadataResponseTopic {
        error_code: ErrorCode::InvalidRequest,
        name: Some(topic.name.unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    });
    MetadataResponse { topics: topics.collect(), error_code: ErrorCode::InvalidRequest, ..Default::default() }
}
