//! Hands each part of a leader's response to its follower.

use std::rc::Rc;

use bytes::Bytes;
use tracing::warn;

use super::replica_fetcher::{FetcherId, ReplicaFetcher};
use super::{FollowerPartition, ReplicaFetcherManager};
use crate::metadata::{PartitionId, is_internal};
use crate::partition::{FetchError, FetchPlan, FetchPosition};
use crate::shard::replicas::LogState;
use crate::wire::Records;
use crate::wire::messages::fetch::{FetchResponse, PartitionData};

/// A setback that repeats this often, for about two seconds, is more than a race between two images.
const QUIET_ERRORS: u32 = 10;
/// A follower with no room still fetches now and then, since what its leader has deleted may make some.
const DELAYS_FOR_SPACE: u32 = 5;

impl ReplicaFetcherManager {
    pub(super) async fn process_response(
        self: &Rc<Self>,
        fetcher: &Rc<ReplicaFetcher>,
        response: FetchResponse,
    ) {
        for topic in response.responses {
            for answer in topic.partitions {
                self.core.runtime.yield_if_needed().await;
                self.process_partition(
                    fetcher,
                    PartitionId { topic: topic.topic_id, index: answer.partition_index },
                    answer,
                );
            }
        }
    }

    fn process_partition(
        self: &Rc<Self>,
        fetcher: &Rc<ReplicaFetcher>,
        id: PartitionId,
        answer: PartitionData,
    ) {
        let mut followers = self.followers.borrow_mut();
        let follower =
            followers.get_mut(&id).filter(|it| Rc::ptr_eq(&it.fetcher, fetcher) && it.pause.is_none());
        let Some((follower, asked)) = follower.zip(fetcher.session.borrow().sent_position(id)) else {
            return;
        };
        let core = answer.owning_core;
        let Some(plan) = self.plan_for(follower, asked, answer) else {
            drop(followers);
            return self.refresh(id);
        };
        if core >= 0 && core != fetcher.fetcher_id.core {
            follower.fetcher = self.join_fetcher(FetcherId { core, ..fetcher.fetcher_id });
            self.leave_fetcher(fetcher, id);
        }
        let partition = follower.partition.clone();
        drop(followers);
        match plan {
            Ok(plan) => self.apply_plan(&partition, asked, plan),
            Err(_) => self.back_off(id),
        }
    }

    /// `None` if the replica is no longer where it asked from, in offset or in epoch.
    fn plan_for(
        &self,
        follower: &mut FollowerPartition,
        asked: FetchPosition,
        mut answer: PartitionData,
    ) -> Option<Result<FetchPlan, FetchError>> {
        let hosted = follower.partition.borrow();
        let LogState::Online(replica) = &hosted.state else { return None };
        if !replica.is_following_at(asked) {
            return None;
        }
        if self.is_throttled(&hosted) {
            self.core.throttles().follower.spend(answer.records.len(), self.core.runtime.now());
        }
        // As on a leader, coordinators' records may be written out of the reserve.
        if !answer.records.is_empty() && replica.log.dir().is_full() && !is_internal(&hosted.name.topic) {
            (answer.records, follower.delays_for_space) = (Records::Bytes(Bytes::new()), DELAYS_FOR_SPACE);
        }
        if std::mem::replace(&mut follower.last_offset, asked.offset) != asked.offset {
            follower.errors = 0;
        }
        let plan = follower.fetch_state.process_response(replica, answer);
        let is_aside = || {
            self.core
                .borrow_image()
                .partition(hosted.id)
                .is_some_and(|it| it.offline.contains(&self.core.config.node_id))
        };
        if let (Err(error), QUIET_ERRORS) = (&plan, follower.errors)
            && !is_aside()
        {
            warn!(partition = %hosted.name, leader = hosted.leader, offset = asked.offset, "cannot replicate, and will keep trying: {error}");
        }
        Some(plan)
    }
}
