//! Forgetting: records by retention or on request, and producers that have gone quiet.

use std::rc::Rc;

use futures_lite::future::yield_now;
use tracing::info;

use super::sweep;
use crate::log::{RetentionLimits, StartOffset};
use crate::metadata::PartitionId;
use crate::shard::hosted::{Handle, Hosted, State};
use crate::shard::{Ask, ByCore, Responder, Shard, Stopped};
use crate::wire::ErrorCode;

/// Asks for everything below the high watermark to be deleted.
const HIGH_WATERMARK: i64 = -1;

/// A log's new start offset.
type Deleted = Result<i64, ErrorCode>;

/// One request's deletions for one core: a place in the response, a partition, and its new start.
/// It is answered once the new starts would survive a crash.
pub struct DeleteRecords(Vec<(usize, PartitionId, i64)>);

impl Ask for DeleteRecords {
    type Reply = Vec<(usize, Deleted)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let owner = shard.clone();
        shard.spawn(async move {
            let mut begun = Vec::with_capacity(self.0.len());
            for (place, partition, offset) in self.0 {
                begun.push((
                    place,
                    owner.opened(partition).await.and_then(|it| owner.delete_before(it, offset)),
                ));
            }
            let mut answers = Vec::with_capacity(begun.len());
            for (place, saved) in begun {
                answers.push((place, async { saved?.await }.await));
            }
            reply.send(answers);
        });
    }
}

impl Shard {
    /// Deletes the records before each offset, and answers in order. A request that has already failed stays so.
    pub async fn delete_records(
        self: &Rc<Self>,
        requests: impl Iterator<Item = Result<(PartitionId, i64), ErrorCode>>,
    ) -> Result<Vec<Deleted>, Stopped> {
        let (mut answers, mut by_owner) = (Vec::new(), ByCore::default());
        for (place, request) in requests.enumerate() {
            answers.push(request.map(|(partition, offset)| {
                by_owner.push(self.owner(partition).unwrap_or(self.core()), (place, partition, offset));
                offset
            }));
        }
        let asked: Vec<_> =
            by_owner.into_iter().map(|(owner, owned)| self.ask(owner, DeleteRecords(owned))).collect();
        for owned in asked {
            owned.await?.into_iter().for_each(|(place, answer)| answers[place] = answer);
        }
        Ok(answers)
    }

    /// Moves the start now. The future waits for the checkpoint.
    fn delete_before(
        self: &Rc<Self>,
        handle: Handle,
        offset: i64,
    ) -> Result<impl Future<Output = Deleted> + use<>, ErrorCode> {
        let start = handle.borrow_mut().advance_start(offset)?;
        self.changed(&handle);
        self.tend(&handle);
        let round = self.dir_of(&handle).map(|dir| self.next_round(dir));
        Ok(async move {
            let is_saved =
                || handle.borrow_mut().state.replica().map(|it| it.log.saved_start_offset() >= start);
            if let (false, Some(round)) = (is_saved()?, round) {
                round.await;
            }
            if is_saved()? { Ok(start.0) } else { Err(ErrorCode::KafkaStorageError) }
        })
    }

    pub(super) async fn enforce_retention(self: Rc<Self>) {
        self.runtime.sleep(self.config.storage.log_initial_task_delay).await;
        loop {
            sweep(self.handles(), |handle| {
                if handle.borrow_mut().expire(self.cluster_time_ms()) {
                    self.changed(&handle);
                }
                // Also for segments that a compaction held on to, and for a roll that failed.
                self.tend(&handle);
            })
            .await;
            self.runtime.sleep(self.config.storage.log_retention_check_interval).await;
        }
    }

    pub(super) async fn expire_producers(self: Rc<Self>) {
        loop {
            self.runtime.sleep(self.config.topics.producer_id_expiration_check_interval).await;
            let expiration_ms = self.config.topics.producer_id_expiration_ms;
            let step = |handle: &Handle, from| {
                let now_ms = self.expiry_time_ms(&handle.borrow())?;
                handle.borrow_mut().state.replica().ok()?.producers.expire(from, now_ms, expiration_ms)
            };
            let mut unfinished = Vec::new();
            sweep(self.handles(), |handle| {
                unfinished.extend(step(&handle, i64::MIN).map(|next| (handle, next)))
            })
            .await;
            while let Some((handle, from)) = unfinished.pop() {
                yield_now().await;
                unfinished.extend(step(&handle, from).map(|next| (handle, next)));
            }
        }
    }
}

impl Hosted {
    fn advance_start(&mut self, offset: i64) -> Result<StartOffset, ErrorCode> {
        let replica = self.state.leader()?;
        let policy = self.config.cleanup_policy;
        if policy.compact && !policy.delete {
            return Err(ErrorCode::PolicyViolation);
        }
        let committed = replica.offsets().high_watermark;
        let offset = if offset == HIGH_WATERMARK { committed } else { offset };
        if !(0..=committed).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        replica.log.increment_start_offset(offset);
        Ok(replica.log.start_offset())
    }

    /// Applies the topic's retention, and says whether that deleted anything.
    fn expire(&mut self, now_ms: i64) -> bool {
        let (State::Online(replica), true) = (&mut self.state, self.config.cleanup_policy.delete) else {
            return false;
        };
        // A follower takes on its leader's start, so its own clock has no say.
        let ms = self.config.retention_ms.filter(|_| replica.is_leader());
        let retention = RetentionLimits { ms, bytes: self.config.retention_bytes };
        let before = replica.log.start_offset();
        replica.log.delete_old_segments(retention, replica.offsets().high_watermark, now_ms);
        let start = replica.log.start_offset();
        if start > before {
            info!(partition = %self.name, "retention deleted offsets {} to {}", before.0, start.0 - 1);
        }
        start > before
    }
}
