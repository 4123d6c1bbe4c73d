//! ImportRecords, which is Millrace's own: appends batches at the offsets that they already have, and answers
//! when they have committed.

use crate::api::RequestContext;
use crate::metadata::{PartitionId, is_internal};
use crate::partition::Acks;
use crate::shard::{ImportRecords, PartitionRecords, RequiredAcks, Shard, Stopped};
use crate::wire::ErrorCode;
use crate::wire::batch::{Rejection, batches};
use crate::wire::messages::import_records::{
    ImportOutcome, ImportRecordsRequest, ImportRecordsResponse, ImportedPartition,
};

/// The limits on one message to a partition's core, which handles the whole message without yielding.
const BATCHES_PER_MESSAGE: usize = 32;
const BYTES_PER_MESSAGE: usize = 256 << 10;

pub async fn handle(
    context: &RequestContext,
    request: ImportRecordsRequest,
) -> Result<ImportRecordsResponse, Stopped> {
    let required = RequiredAcks { acks: Acks::All, timeout_ms: request.timeout_ms.try_into().unwrap_or(0) };
    let mut outcomes = vec![ImportOutcome::default(); request.partitions.len()];
    let mut asked = Vec::new();
    let mut failures = Vec::new();
    for (position, imported) in request.partitions.iter().enumerate() {
        let partition = PartitionId { topic: imported.topic_id, index: imported.index };
        let routed = check(&context.shard, partition).and_then(|()| {
            Ok((
                context.shard.core.owner(partition).ok_or(ErrorCode::NotLeaderOrFollower)?,
                split(position, partition, imported)?,
            ))
        });
        match routed {
            Ok((owner, messages)) => {
                for batches in messages {
                    asked.push(context.shard.ask(owner, ImportRecords { batches, required }));
                    context.shard.core.runtime.yield_if_needed().await;
                }
            }
            Err(rejection) => failures.push(((position, 0), rejection)),
        }
    }
    for answers in asked {
        failures.extend(
            answers.await?.into_iter().filter_map(|(position, outcome)| Some((position, outcome.err()?))),
        );
    }
    // A partition's first failure causes its later ones, so it is written last and is the one reported.
    failures.sort_by_key(|&(position, _)| std::cmp::Reverse(position));
    for ((position, _), Rejection { code, message, .. }) in failures {
        outcomes[position] =
            ImportOutcome { error_code: code, error_message: (!message.is_empty()).then(|| message.into()) };
    }
    Ok(ImportRecordsResponse { outcomes, ..Default::default() })
}

fn check(shard: &Shard, partition: PartitionId) -> Result<(), Rejection> {
    match shard.core.image().topic_by_id(partition.topic) {
        None => Err(ErrorCode::UnknownTopicId.into()),
        Some(topic) if is_internal(&topic.name) => Err(ErrorCode::InvalidTopicException.into()),
        Some(_) => Ok(()),
    }
}

fn split(
    position: usize,
    partition: PartitionId,
    imported: &ImportedPartition,
) -> Result<Vec<Vec<PartitionRecords>>, Rejection> {
    let mut messages = Vec::<Vec<_>>::new();
    let mut rest = imported.records.clone();
    let mut bytes = 0;
    for (number, batch) in batches(&imported.records).enumerate() {
        let records = rest.split_to(batch?.header.size());
        bytes += records.len();
        let produced = PartitionRecords { position: (position, number), partition, records };
        match messages
            .last_mut()
            .filter(|last| last.len() < BATCHES_PER_MESSAGE && bytes <= BYTES_PER_MESSAGE)
        {
            Some(last) => last.push(produced),
            None => {
                bytes = produced.records.len();
                messages.push(vec![produced]);
            }
        }
    }
    Ok(messages)
}
