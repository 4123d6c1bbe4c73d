//! Produce: sends each batch to the core that owns its partition, and gathers the results.
//!
//! Everything up to the first await runs in the order that requests arrive, which keeps a producer's batches
//! in order.

use rustc_hash::FxHashSet;

use crate::api::common::authorization::Resource;
use crate::api::common::leader_hints::LeaderHints;
use crate::api::common::transactions::ErrorVersions;
use crate::api::{CloseReason, RequestContext};
use crate::metadata::{Image, PartitionId, Topic, is_internal};
use crate::partition::Acks;
use crate::partition::producers::TransactionVersion;
use crate::shard::{
    AppendOutcome, AppendRecords, ByCore, PartitionRecords, RequiredAcks, TransactionVerification,
};
use crate::wire::ErrorCode;
use crate::wire::batch::{BatchHeader, Rejection};
use crate::wire::messages::produce::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, ProduceRequest,
    ProduceResponse, TopicProduceData, TopicProduceResponse,
};

const NO_ACKS: i16 = 0;
const ALL_ACKS: i16 = -1;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_VERSION_WITH_EPOCH_BUMP: i16 = 12;
const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: i16::MAX, transaction_abortable: 11 };

pub async fn handle(
    context: &RequestContext,
    mut request: ProduceRequest,
) -> Result<Option<ProduceResponse>, CloseReason> {
    let shard = &context.shard;
    let acks = request.acks;
    let required = RequiredAcks {
        acks: if acks == ALL_ACKS { Acks::All } else { Acks::Leader },
        timeout_ms: request.timeout_ms.try_into().unwrap_or(0),
    };
    let protocol = TransactionVersion::bumping_if(context.version >= FIRST_VERSION_WITH_EPOCH_BUMP);
    let admitted = authorize_transaction(context, &request);
    let verification = request
        .transactional_id
        .take()
        .map(|transactional_id| TransactionVerification { transactional_id, version: protocol });
    let version = context.version;
    let unrouted = context.unrouted_producer.get();
    let (mut responses, by_owner) = route(context, request, admitted);
    context.affinity.borrow_mut().record(by_owner.cores());
    let asked: smallvec::SmallVec<[_; 2]> = (by_owner.ending_with(shard.core.id).into_iter())
        .map(|(owner, batches)| {
            shard.ask(
                owner,
                AppendRecords { batches, version, required, verification: verification.clone(), unrouted },
            )
        })
        .collect();
    for outcomes in asked {
        for ((topic, partition), outcome) in outcomes.await? {
            fill_response(&mut responses[topic].partition_responses[partition], outcome, context.version);
        }
    }
    record_traffic(context, &responses);
    if acks != NO_ACKS {
        let node_endpoints = add_leader_hints(context, &mut responses);
        return Ok(Some(ProduceResponse { responses, node_endpoints, ..ProduceResponse::default() }));
    }
    let mut partitions = responses.iter().flat_map(|topic| &topic.partition_responses);
    match partitions.find(|partition| partition.error_code != ErrorCode::None) {
        Some(failed) => Err(CloseReason::Unacknowledged(failed.error_code)),
        None => Ok(None),
    }
}

/// The transactional id is checked only if a batch is flagged as transactional, whatever the request's own
/// field says.
fn authorize_transaction(context: &RequestContext, request: &ProduceRequest) -> Result<(), ErrorCode> {
    let partitions = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    let mut batches = partitions.filter_map(|sent| sent.records.as_deref());
    if !context.has_authorizer() || !batches.any(BatchHeader::claims_transaction) {
        return Ok(());
    }
    let id = request.transactional_id.as_ref().ok_or(ErrorCode::TransactionalIdAuthorizationFailed)?;
    context.authorize_write(Resource::TransactionalId(id))
}

/// Returns the response's skeleton, with the errors that this core can decide by itself, and the batches for
/// each owning core.
fn route(
    context: &RequestContext,
    request: ProduceRequest,
    admitted: Result<(), ErrorCode>,
) -> (Vec<TopicProduceResponse>, ByCore<PartitionRecords>) {
    let image = context.shard.core.borrow_image();
    let mut by_owner = ByCore::default();
    let mut responses = Vec::with_capacity(request.topic_data.len());
    let mut last = None;
    let mut others = FxHashSet::default();
    // Repeating a partition would multiply what one request can cost. Most requests name one partition, and
    // allocate nothing here.
    let mut is_repeat = |partition| {
        last.replace(partition).is_some_and(|before| {
            others.insert(before);
            others.contains(&partition)
        })
    };
    for data in request.topic_data {
        let topic = admitted.and_then(|()| find_topic(context, &image, &data));
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for sent in data.partition_data {
            let position = (responses.len(), partition_responses.len());
            let routed =
                topic.and_then(|topic| writable(topic, sent.index, request.acks)).and_then(|partition| {
                    if is_repeat(partition) {
                        return Err(ErrorCode::InvalidRequest);
                    }
                    let is_stuck_follower = |&owner: &_| {
                        context.shard.health.is_stuck(owner)
                            && image
                                .partition(partition)
                                .is_some_and(|state| state.leader != context.shard.core.config.node_id)
                    };
                    let owner = context.shard.core.owner(partition).filter(|owner| !is_stuck_follower(owner));
                    Ok((partition, owner.ok_or(ErrorCode::NotLeaderOrFollower)?))
                });
            let records = sent.records.unwrap_or_default();
            match routed {
                Ok((partition, owner)) => {
                    by_owner.push(owner, PartitionRecords { position, partition, records })
                }
                Err(_) => context
                    .unrouted_producer
                    .set(BatchHeader::parse(&records).ok().map(|header| header.producer_id)),
            }
            partition_responses.push(PartitionProduceResponse {
                index: sent.index,
                // The owning core's result replaces this. If none comes, the client must not assume success.
                error_code: routed.err().unwrap_or(ErrorCode::RequestTimedOut),
                base_offset: -1,
                ..PartitionProduceResponse::default()
            });
        }
        responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: topic.map_or(data.topic_id, |topic| topic.id),
            partition_responses,
        });
    }
    (responses, by_owner)
}

fn record_traffic(context: &RequestContext, responses: &[TopicProduceResponse]) {
    for TopicProduceResponse { topic_id, partition_responses, .. } in responses {
        let failed =
            partition_responses.iter().filter(|response| response.error_code != ErrorCode::None).count();
        // A success shows that the topic exists, and spares the look-up.
        if failed < partition_responses.len() || context.shard.core.image().topic_by_id(*topic_id).is_some() {
            context.shard.core.count_traffic(*topic_id, |traffic| {
                traffic.produces += partition_responses.len() as u64;
                traffic.failed_produces += failed as u64;
            });
        }
    }
}

fn add_leader_hints(context: &RequestContext, responses: &mut [TopicProduceResponse]) -> Vec<NodeEndpoint> {
    let mut leaders = LeaderHints::new(context);
    for TopicProduceResponse { name, topic_id, partition_responses } in responses {
        for response in partition_responses
            .iter_mut()
            .filter(|response| response.error_code == ErrorCode::NotLeaderOrFollower)
        {
            let (leader_id, leader_epoch) = leaders.of(name, *topic_id, response.index);
            response.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
        }
    }
    leaders.endpoints(|node_id, host, port, rack| NodeEndpoint { node_id, host, port, rack })
}

/// A name is authorized before it is looked up, so that a denial does not reveal whether the topic exists.
fn find_topic<'a>(
    context: &RequestContext,
    image: &'a Image,
    data: &TopicProduceData,
) -> Result<&'a Topic, ErrorCode> {
    if context.version >= FIRST_VERSION_WITH_TOPIC_IDS {
        let topic = image.topic_by_id(data.topic_id).ok_or(ErrorCode::UnknownTopicId)?;
        return context.authorize_write(Resource::Topic(&topic.name)).map(|()| &**topic);
    }
    context.authorize_write(Resource::Topic(&data.name))?;
    Ok(image.topic(&data.name).ok_or(ErrorCode::UnknownTopicOrPartition)?)
}

fn writable(topic: &Topic, index: i32, acks: i16) -> Result<PartitionId, ErrorCode> {
    topic.partition(index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    match acks {
        ..ALL_ACKS | 2.. => Err(ErrorCode::InvalidRequiredAcks),
        _ if is_internal(&topic.name) => Err(ErrorCode::InvalidTopicException),
        _ => Ok(PartitionId { topic: topic.id, index }),
    }
}

fn fill_response(response: &mut PartitionProduceResponse, outcome: AppendOutcome, version: i16) {
    match outcome {
        Ok(appended) => {
            response.error_code = ErrorCode::None;
            response.base_offset = appended.base_offset;
            response.log_append_time_ms = appended.append_time.unwrap_or(-1);
            response.log_start_offset = appended.log_start;
        }
        Err(Rejection { code, message, records }) => {
            let is_unknown =
                code == ErrorCode::KafkaStorageError && version < FIRST_VERSION_WITH_STORAGE_ERROR;
            response.error_code = if is_unknown {
                ErrorCode::NotLeaderOrFollower
            } else {
                ERROR_VERSIONS.downgrade(code, version)
            };
            response.error_message = (!message.is_empty()).then(|| message.into());
            response.record_errors = (records.iter())
                .map(|record| BatchIndexAndErrorMessage {
                    batch_index: record.index,
                    batch_index_error_message: Some(record.fault.to_string().into()),
                })
                .collect();
        }
    }
}
