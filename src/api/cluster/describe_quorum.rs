//! DescribeQuorum (KIP-595): the metadata quorum, as its leader sees it.

use crate::api::RequestContext;
use crate::api::common::forwarding::Forwardable;
use crate::controller::ApiError;
use crate::log::METADATA_TOPIC;
use crate::quorum::Member;
use crate::shard::{DescribeQuorum, FIRST_CORE, Stopped};
use crate::wire::ErrorCode;
use crate::wire::messages::describe_quorum::{
    DescribeQuorumRequest, DescribeQuorumResponse, DescribeQuorumTopic, Listener, Node, PartitionData,
    TopicData,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeQuorumRequest,
) -> Result<DescribeQuorumResponse, Stopped> {
    let names_the_log = matches!(&request.topics[..], [topic] if topic.topic_name == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !names_the_log {
        return Ok(refuse(request, ErrorCode::UnknownTopicOrPartition));
    }
    let Some((state, members)) = context.shard.ask(FIRST_CORE, DescribeQuorum).await? else {
        return Ok(refuse(request, ErrorCode::NotLeaderOrFollower));
    };
    Ok(DescribeQuorumResponse {
        topics: vec![TopicData { topic_name: METADATA_TOPIC.into(), partitions: vec![state] }],
        nodes: members.voters.into_iter().map(node).collect(),
        ..Default::default()
    })
}

fn node(voter: Member) -> Node {
    let listeners = voter.listeners();
    let listeners =
        listeners.map(|(name, at)| Listener { name: name.clone(), host: at.host.into(), port: at.port });
    Node { node_id: voter.node_id, listeners: listeners.collect() }
}

fn refuse(request: DescribeQuorumRequest, error_code: ErrorCode) -> DescribeQuorumResponse {
    let refuse_topic = |DescribeQuorumTopic { topic_name, partitions }| {
        let indexes = partitions.into_iter().map(|partition| partition.partition_index);
        let refusal = |partition_index| PartitionData { partition_index, error_code, ..Default::default() };
        TopicData { topic_name, partitions: indexes.map(refusal).collect() }
    };
    DescribeQuorumResponse {
        topics: request.topics.into_iter().map(refuse_topic).collect(),
        ..Default::default()
    }
}

impl Forwardable for DescribeQuorumRequest {
    fn error_response(self, ApiError { code, message }: ApiError) -> DescribeQuorumResponse {
        DescribeQuorumResponse { error_code: code, error_message: Some(message), ..Default::default() }
    }

    fn is_not_controller(response: &DescribeQuorumResponse) -> bool {
        let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.any(|partition| partition.error_code == ErrorCode::NotLeaderOrFollower)
    }
}
