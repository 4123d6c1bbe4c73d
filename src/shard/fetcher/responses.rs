//! Hands each part of a leader's response to its follower. Kafka's `processPartitionData`.

use std::rc::Rc;

use bytes::Bytes;
use tracing::warn;

use super::replica_fetcher::ReplicaFetcher;
use super::{FollowerPartition, ReplicaFetcherManager};
use crate::metadata::{Partition, PartitionId, is_internal};
use crate::partition::{FetchError, FetchPlan, FetchPosition};
use crate::shard::replicas::LogState;
use crate::wire::Records;
use crate::wire::messages::fetch::{FetchResponse, PartitionData};

/// An error that repeats this often, for about two seconds, is more than a race between two images.
const QUIET_ERRORS: u32 = 10;
/// A follower on a full disk still fetches now and then, since its leader's log start offset may free space.
const DELAYS_FOR_SPACE: u32 = 5;

impl ReplicaFetcherManager {
    pub(super) async fn process_response(
        self: &Rc<Self>,
        fetcher: &Rc<ReplicaFetcher>,
        response: FetchResponse,
    ) {
        for topic in response.responses {
            for data in topic.partitions {
                self.core.runtime.yield_if_needed().await;
                let id = PartitionId { topic: topic.topic_id, index: data.partition_index };
                self.process_partition(fetcher, id, data);
            }
        }
    }

    pub(super) fn process_partition(
        self: &Rc<Self>,
        fetcher: &Rc<ReplicaFetcher>,
        id: PartitionId,
        data: PartitionData,
    ) {
        let mut followers = self.followers.borrow_mut();
        let follower = followers
            .get_mut(&id)
            .filter(|follower| Rc::ptr_eq(&follower.fetcher, fetcher) && follower.pause.is_none());
        let Some((follower, position)) = follower.zip(fetcher.session.borrow().sent_position(id)) else {
            return;
        };
        let Some(plan) = self.plan_for(follower, position, data) else {
            drop(followers);
            return self.refresh(id);
        };
        let partition = follower.partition.clone();
        drop(followers);
        match plan {
            Ok(plan) => self.apply_plan(&partition, position, plan),
            Err(_) => self.back_off(id),
        }
    }

    /// `None` if the replica is no longer where it fetched from, in offset or in epoch.
    fn plan_for(
        &self,
        follower: &mut FollowerPartition,
        position: FetchPosition,
        mut data: PartitionData,
    ) -> Option<Result<FetchPlan, FetchError>> {
        let hosted = follower.partition.borrow();
        let LogState::Online(replica) = &hosted.state else { return None };
        if !replica.is_following_at(position) {
            return None;
        }
        if self.is_throttled(&hosted) {
            self.core.throttles().follower.spend(data.records.len(), self.core.runtime.now());
        }
        // As on a leader, coordinators' records may be written out of the reserve.
        if !data.records.is_empty() && replica.log.dir().is_full() && !is_internal(&hosted.name.topic) {
            data.records = Records::Bytes(Bytes::new());
            follower.delays_for_space = DELAYS_FOR_SPACE;
        }
        if std::mem::replace(&mut follower.last_offset, position.offset) != position.offset {
            follower.errors = 0;
        }
        let plan = follower.fetch_state.process_response(replica, data);
        // Errors are expected while the image has this replica as offline.
        let is_offline = |partition: &Partition| partition.offline.contains(&self.core.config.node_id);
        if let Err(error) = &plan
            && follower.errors == QUIET_ERRORS
            && !self.core.borrow_image().partition(hosted.id).is_some_and(is_offline)
        {
            warn!(partition = %hosted.name, leader = hosted.leader, offset = position.offset, "cannot replicate, and will keep trying: {error}");
        }
        Some(plan)
    }
}
