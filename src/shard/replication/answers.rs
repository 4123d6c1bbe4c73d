//! Hands each part of a leader's response to its follower.

use std::rc::Rc;

use bytes::Bytes;
use futures_lite::future::yield_now;
use tracing::warn;

use super::Follower;
use super::link::{Address, Link};
use crate::metadata::{PartitionId, is_internal};
use crate::partition::{FetchError, FetchPlan, FetchPosition};
use crate::shard::Shard;
use crate::shard::hosted::State;
use crate::wire::Records;
use crate::wire::messages::fetch::{FetchResponse, PartitionData};

/// How much is checked and written before the core's other tasks get a turn.
const TURN_BYTES: usize = 512 << 10;
/// What a partition counts for toward that, besides its records.
const PARTITION_COST: usize = 4 << 10;
/// A setback that repeats this often, for about two seconds, is more than a race between two images.
const QUIET_SETBACKS: u32 = 10;
/// A follower with no room still fetches now and then, since what its leader has deleted may make some.
const RESTS_FOR_ROOM: u32 = 5;

impl Shard {
    pub(super) async fn take_in(self: &Rc<Self>, link: &Rc<Link>, response: FetchResponse) {
        let mut turn = 0;
        for topic in response.responses {
            for answer in topic.partitions {
                if turn >= TURN_BYTES {
                    turn = 0;
                    yield_now().await;
                }
                turn += PARTITION_COST + answer.records.len();
                self.take_answer(
                    link,
                    PartitionId { topic: topic.topic_id, index: answer.partition_index },
                    answer,
                );
            }
        }
    }

    fn take_answer(self: &Rc<Self>, link: &Rc<Link>, id: PartitionId, answer: PartitionData) {
        let mut followers = self.replication.followers.borrow_mut();
        let follower = followers.get_mut(&id).filter(|it| Rc::ptr_eq(&it.link, link) && it.pause.is_none());
        let Some((follower, asked)) = follower.zip(link.session.borrow().sent_position(id)) else { return };
        let core = answer.owning_core;
        let Some(plan) = self.judge(follower, asked, answer) else {
            drop(followers);
            return self.refresh(id);
        };
        if core >= 0 && core != link.address.core {
            follower.link = self.join_link(Address { core, ..link.address });
            self.leave_link(link, id);
        }
        let handle = follower.handle.clone();
        drop(followers);
        match plan {
            Ok(plan) => self.apply(&handle, asked, plan),
            Err(_) => self.set_back(id),
        }
    }

    /// `None` if the replica is no longer where it asked from, in offset or in epoch.
    fn judge(
        &self,
        follower: &mut Follower,
        asked: FetchPosition,
        mut answer: PartitionData,
    ) -> Option<Result<FetchPlan, FetchError>> {
        let hosted = follower.handle.borrow();
        let State::Online(replica) = &hosted.state else { return None };
        if !replica.is_following_at(asked) {
            return None;
        }
        if self.is_throttled(&hosted) {
            self.throttles().follower.spend(answer.records.len(), self.runtime.now());
        }
        // As on a leader, coordinators' records may be written out of the reserve.
        if !answer.records.is_empty() && replica.log.dir().is_full() && !is_internal(&hosted.name.topic) {
            (answer.records, follower.rests_for_room) = (Records::Bytes(Bytes::new()), RESTS_FOR_ROOM);
        }
        if std::mem::replace(&mut follower.last_offset, asked.offset) != asked.offset {
            follower.setbacks = 0;
        }
        let plan = follower.following.process_response(replica, answer);
        let is_aside = || {
            self.image
                .borrow()
                .partition(hosted.id)
                .is_some_and(|it| it.offline.contains(&self.config.node_id))
        };
        if let (Err(setback), QUIET_SETBACKS) = (&plan, follower.setbacks)
            && !is_aside()
        {
            let (partition, leader) = (&hosted.name, hosted.leader);
            warn!(%partition, leader, offset = asked.offset, "cannot replicate, and will keep trying: {setback}");
        }
        Some(plan)
    }
}
