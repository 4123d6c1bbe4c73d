//! DeleteRecords (KIP-107): advances the log start offset. It is answered once every live replica has done
//! so. It polls for that, where Kafka has `DelayedDeleteRecords`.

use std::time::{Duration, Instant};

use crate::api::RequestContext;
use crate::api::common::authorization::{Delete, Resource};
use crate::metadata::{PartitionId, is_internal};
use crate::shard::{OffsetCaller, OffsetQuery, OffsetTarget, Stopped};
use crate::wire::ErrorCode;
use crate::wire::messages::delete_records::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopicResult,
};

/// The low watermark is polled after this pause, which then doubles up to `LAST_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LAST_PAUSE: Duration = Duration::from_millis(200);

/// A deletion that the leader has carried out.
#[derive(Clone, Copy)]
struct LeaderDeletion {
    partition: PartitionId,
    before: i64,
    low_watermark: i64,
}

pub async fn handle(
    context: &RequestContext,
    request: DeleteRecordsRequest,
) -> Result<DeleteRecordsResponse, Stopped> {
    let deadline =
        context.shard.core.runtime.now() + Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
    let mut outcomes = delete(context, &request).await?;
    await_followers(context, &mut outcomes, deadline).await?;

    let mut outcomes = outcomes.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: outcome.map_or(-1, |deleted| deleted.low_watermark),
                error_code: match outcome {
                    Ok(deleted) if deleted.is_everywhere() => ErrorCode::None,
                    Ok(_) => ErrorCode::RequestTimedOut,
                    Err(code) => code,
                },
            });
        DeleteRecordsTopicResult { partitions: partitions.collect(), name: topic.name }
    });
    Ok(DeleteRecordsResponse { topics: topics.collect(), ..DeleteRecordsResponse::default() })
}

async fn delete(
    context: &RequestContext,
    request: &DeleteRecordsRequest,
) -> Result<Vec<Result<LeaderDeletion, ErrorCode>>, Stopped> {
    let image = context.shard.core.image();
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|asked| (&topic.name, asked)));
    let deletions = asked.map(|(topic, asked)| {
        context.authorize(Delete, Resource::Topic(topic))?;
        let partition =
            image.partition_id(topic, asked.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if is_internal(topic) { Err(ErrorCode::InvalidTopicException) } else { Ok((partition, asked.offset)) }
    });
    let deletions: Vec<_> = deletions.collect();
    let starts = context.shard.log_dirs.delete_records(deletions.iter().copied()).await?;
    let deleted = deletions.into_iter().zip(starts).map(|(deletion, start)| {
        let (partition, offset) = deletion?;
        let start = start?;
        Ok(LeaderDeletion { partition, before: if offset < 0 { start } else { offset }, low_watermark: -1 })
    });
    Ok(deleted.collect())
}

async fn await_followers(
    context: &RequestContext,
    outcomes: &mut [Result<LeaderDeletion, ErrorCode>],
    deadline: Instant,
) -> Result<(), Stopped> {
    let runtime = &context.shard.core.runtime;
    let mut pause = FIRST_PAUSE;
    let is_pending =
        |outcome: &Result<LeaderDeletion, _>| outcome.is_ok_and(|deleted| !deleted.is_everywhere());
    loop {
        let queries = outcomes
            .iter()
            .filter(|outcome| is_pending(outcome))
            .map(|outcome| outcome.map(LeaderDeletion::query));
        let answers = context.shard.lookups.find_offsets(queries).await?;
        for (outcome, answer) in outcomes.iter_mut().filter(|outcome| is_pending(outcome)).zip(answers) {
            *outcome =
                outcome.and_then(|deleted| Ok(LeaderDeletion { low_watermark: answer?.offset, ..deleted }));
        }
        if !outcomes.iter().any(is_pending) || runtime.now() >= deadline {
            return Ok(());
        }
        runtime.sleep_until(deadline.min(runtime.now() + pause)).await;
        pause = LAST_PAUSE.min(2 * pause);
    }
}

impl LeaderDeletion {
    fn is_everywhere(self) -> bool {
        self.low_watermark >= self.before
    }

    fn query(self) -> OffsetQuery {
        OffsetQuery {
            partition: self.partition,
            current_leader_epoch: -1,
            caller: OffsetCaller::Client { read_committed: false },
            target: OffsetTarget::LowWatermark,
        }
    }
}
