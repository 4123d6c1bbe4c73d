//! TxnOffsetCommit (KIP-98): answered when the offsets are in the log, where they wait for the transaction's
//! end.

use crate::api::RequestContext;
use crate::api::common::authorization::{Deniable, Read, take_denied};
use crate::api::common::transactions::ErrorVersions;
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::group::CommitOffsets;
use crate::partition::producers::TransactionVersion;
use crate::shard::{Stopped, TransactionVerification};
use crate::wire::ErrorCode;
use crate::wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::wire::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestTopic, TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};

const ERROR_VERSIONS: ErrorVersions = ErrorVersions { producer_fenced: i16::MAX, transaction_abortable: 4 };
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;
const FIRST_VERSION_WITH_EPOCH_BUMP: i16 = 5;

pub async fn handle(
    context: &RequestContext,
    mut request: TxnOffsetCommitRequest,
) -> Result<TxnOffsetCommitResponse, Stopped> {
    let denied = take_denied(&mut request.topics, |topic| {
        let id = (context.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
        context.authorize_topic(Read, &topic.name, id).err().map(|error_code| answer(topic, error_code))
    });
    if request.topics.is_empty() && !denied.is_empty() {
        return Ok(TxnOffsetCommitResponse { topics: denied, ..Default::default() });
    }
    let protocol = TransactionVersion::bumping_if(context.version >= FIRST_VERSION_WITH_EPOCH_BUMP);
    let verification =
        TransactionVerification { transactional_id: request.transactional_id.clone(), version: protocol };
    let producer = ProducerIdAndEpoch { id: request.producer_id, epoch: request.producer_epoch };
    let mut topics: Vec<_> = request.topics.iter().map(|topic| answer(topic, ErrorCode::None)).collect();
    let outcome = context
        .shard
        .coordinators
        .commit_in_transaction(verification, producer, as_offset_commit(request, producer, context.version))
        .await?;
    let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    match outcome {
        Ok(codes) => partitions.zip(codes).for_each(|(partition, code)| partition.error_code = code),
        Err(error) => partitions
            .for_each(|partition| partition.error_code = ERROR_VERSIONS.downgrade(error, context.version)),
    }
    topics.extend(denied);
    Ok(TxnOffsetCommitResponse { topics, ..Default::default() })
}

impl Deniable for TxnOffsetCommitRequest {
    fn deny(self, error_code: ErrorCode) -> TxnOffsetCommitResponse {
        let topics = self.topics.iter().map(|topic| answer(topic, error_code));
        TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
    }
}

fn as_offset_commit(
    request: TxnOffsetCommitRequest,
    producer: ProducerIdAndEpoch,
    version: i16,
) -> CommitOffsets {
    CommitOffsets {
        producer: Some(producer),
        // The version of OffsetCommit that names topics in the same way, and has the same error codes.
        version: if version >= FIRST_VERSION_WITH_TOPIC_IDS { 10 } else { 8 },
        request: OffsetCommitRequest {
            group_id: request.group_id,
            generation_id_or_member_epoch: request.generation_id,
            member_id: request.member_id,
            group_instance_id: request.group_instance_id,
            topics: request.topics.into_iter().map(plain_topic).collect(),
            ..Default::default()
        },
    }
}

fn plain_topic(topic: TxnOffsetCommitRequestTopic) -> OffsetCommitRequestTopic {
    let partitions = topic.partitions.into_iter().map(|partition| OffsetCommitRequestPartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        committed_metadata: partition.committed_metadata,
        ..Default::default()
    });
    OffsetCommitRequestTopic { name: topic.name, topic_id: topic.topic_id, partitions: partitions.collect() }
}

fn answer(topic: &TxnOffsetCommitRequestTopic, error_code: ErrorCode) -> TxnOffsetCommitResponseTopic {
    let partitions = topic.partitions.iter().map(|partition| TxnOffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        error_code,
    });
    TxnOffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}
