//! Fetch, from consumers and from followers. The fetch session (KIP-227) does the reading and the waiting.
//! This handler checks the request, and adds hints to the response.

use smallvec::SmallVec;

use crate::api::common::leader_hints::LeaderHints;
use crate::api::{CloseReason, RequestContext};
use crate::metadata::PartitionId;
use crate::runtime::CoreId;
use crate::session::FetchSessionCache;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{
    FetchRequest, FetchResponse, FetchTopic, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};

/// How many more partitions a fetch may name than this broker has, such as those of a topic just deleted.
const SURPLUS_PARTITIONS: usize = 50_000;
const FIRST_VERSION_WITH_LEADERS: i16 = 16;

pub async fn handle(
    context: &RequestContext,
    mut request: FetchRequest,
) -> Result<FetchResponse, CloseReason> {
    let named: usize = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    if named > context.shard.core.replica_count() + SURPLUS_PARTITIONS {
        return Err(CloseReason::TooManyPartitions(named));
    }
    let forgotten = request.forgotten_topics_data.iter().map(|topic| (&topic.topic, topic.partitions.len()));
    CloseReason::check_names(
        request.topics.iter().map(|topic| (&topic.topic, topic.partitions.len())).chain(forgotten),
    )?;
    let is_follower = request.follower().is_some();
    // Checked before a session is created, because a follower's session can evict a consumer's.
    if is_follower && let Err(error_code) = context.authorize_replica() {
        return Ok(deny(request, error_code));
    }
    let clock_sender = request.follower().filter(|_| request.unix_ms >= 0);
    clock_sender
        .into_iter()
        .for_each(|follower| context.shard.cluster.clock.record_broker_time(follower, request.unix_ms));
    let requester = context.requester();
    let allowance = context.fetch_allowance(&mut request);
    let mut response = context
        .shard
        .fetch
        .fetch(
            request,
            context.version,
            context.connection,
            requester.as_ref(),
            allowance,
            &context.has_queued_request,
        )
        .await?;
    record_traffic(context, &response, is_follower);
    if clock_sender.is_some() {
        response.unix_ms = context.shard.core.runtime.unix_ms();
    }
    if context.version >= FIRST_VERSION_WITH_LEADERS {
        add_leader_hints(context, &mut response);
    }
    Ok(response)
}

fn deny(request: FetchRequest, error_code: ErrorCode) -> FetchResponse {
    // An incremental response need not list every partition. This error makes the client send a full fetch,
    // whose response does.
    if !FetchSessionCache::is_full_fetch(&request) {
        return FetchResponse { error_code: ErrorCode::FetchSessionIdNotFound, ..FetchResponse::default() };
    }
    let responses = request.topics.into_iter().map(|FetchTopic { topic, topic_id, partitions }| {
        let denied = partitions.iter().map(|asked| PartitionData {
            partition_index: asked.partition,
            error_code,
            high_watermark: -1,
            ..PartitionData::default()
        });
        FetchableTopicResponse { topic, topic_id, partitions: denied.collect() }
    });
    FetchResponse { responses: responses.collect(), ..FetchResponse::default() }
}

fn record_traffic(context: &RequestContext, response: &FetchResponse, is_follower: bool) {
    let shard = &context.shard;
    let mut owners = SmallVec::<[CoreId; 16]>::new();
    for FetchableTopicResponse { topic, topic_id, partitions } in &response.responses {
        let image = shard.core.borrow_image();
        let found = if topic.is_empty() { image.topic_by_id(*topic_id) } else { image.topic(topic) };
        let Some(id) = found.map(|topic| topic.id) else { continue };
        for data in partitions.iter().filter(|data| !data.records.is_empty()) {
            owners.extend(shard.core.owner(PartitionId { topic: id, index: data.partition_index }));
        }
        shard.core.count_traffic(id, |traffic| {
            for data in partitions {
                traffic.fetches += 1;
                traffic.failed_fetches += u64::from(data.error_code != ErrorCode::None);
                traffic.bytes_out += if is_follower { 0 } else { data.records.len() as u64 };
            }
        });
    }
    context.affinity.borrow_mut().record(owners);
}

fn add_leader_hints(context: &RequestContext, response: &mut FetchResponse) {
    let mut leaders = LeaderHints::new(context);
    for topic in &mut response.responses {
        for data in &mut topic.partitions {
            if let ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch = data.error_code {
                let (leader_id, leader_epoch) =
                    leaders.of(&topic.topic, topic.topic_id, data.partition_index);
                data.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    response.node_endpoints =
        leaders.endpoints(|node_id, host, port, rack| NodeEndpoint { node_id, host, port, rack });
}
