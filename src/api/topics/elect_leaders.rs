//! ElectLeaders (KIP-460): holds preferred or unclean elections.

use std::time::Duration;

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::metadata::{Image, Partition};
use crate::shard::Stopped;
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, ElectLeadersResponse, UNCLEAN};

/// How long an unclean election waits for the running replicas to report their log ends.
const MAX_WAIT_FOR_REPLICAS: Duration = Duration::from_secs(5);

pub async fn handle(
    context: &RequestContext,
    request: ElectLeadersRequest,
) -> Result<ElectLeadersResponse, Stopped> {
    if request.election_type == UNCLEAN {
        let wait = Duration::from_millis(request.timeout_ms.max(0) as u64 / 2).min(MAX_WAIT_FOR_REPLICAS);
        let answered = context.shard.cluster.quorum.await_image(|image| !awaits_answers(image, &request));
        context.shard.core.runtime.before(context.shard.core.runtime.now() + wait, answered).await;
    }
    Ok(match context.shard.cluster.controller.command(request.clone(), request.timeout_ms).await? {
        Ok(replica_election_results) => {
            ElectLeadersResponse { replica_election_results, ..Default::default() }
        }
        Err(refusal) => request.error_response(refusal),
    })
}

fn awaits_answers(image: &Image, request: &ElectLeadersRequest) -> bool {
    let awaits = |partition: &Partition| partition.unreported_replicas().next().is_some();
    match &request.topic_partitions {
        None => image.topics().flat_map(|topic| &topic.partitions).any(awaits),
        Some(topics) => topics.iter().any(|named| {
            let topic = image.topic(&named.topic);
            named.partitions.iter().filter_map(|&index| topic?.partition(index)).any(awaits)
        }),
    }
}
