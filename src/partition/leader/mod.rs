//! What a leader knows of its followers, and what follows from it: how far the high watermark may go,
//! and who should be in sync.
//!
//! Only the controller changes the in-sync replicas. The leader proposes, naming the partition epoch that
//! it knows, so of all its proposals in one such epoch at most one takes effect. The next image says which.

mod follower;
mod roster;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::time::{Duration, Instant};

pub use self::roster::{AssignedFollower, LeaderAndIsr};

use self::follower::FollowerState;
use super::{FetchPosition, ReplicaIdentity};
use crate::metadata::BrokerId;
use crate::wire::ErrorCode;

#[derive(Debug)]
pub struct LeaderState {
    /// Where the log ended when this leader's epoch began.
    epoch_start: i64,
    partition_epoch: i32,
    min_isr: usize,
    syncs_alone: bool,
    followers: Vec<FollowerState>,
    is_recovering: bool,
    /// A proposal awaits its answer, or the image that shows its effect.
    is_proposing: bool,
    /// A proposal got no answer, and can take effect for as long as the partition epoch lasts.
    is_in_doubt: bool,
}

/// The followers that should be in sync, for the controller to confirm.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IsrProposal {
    pub partition_epoch: i32,
    /// Those that join, each in the life that has caught up. The others have no epoch to check.
    pub followers: Vec<ReplicaIdentity>,
}

impl LeaderState {
    pub fn new(epoch_start: i64, roster: &LeaderAndIsr) -> Self {
        let mut leader = Self {
            epoch_start,
            partition_epoch: roster.partition_epoch,
            min_isr: 1,
            syncs_alone: roster.syncs_alone,
            followers: Vec::new(),
            is_recovering: false,
            is_proposing: false,
            is_in_doubt: false,
        };
        leader.assign(roster);
        leader
    }

    /// Takes in a later image of the same leader epoch.
    pub fn assign(&mut self, roster: &LeaderAndIsr) {
        if roster.partition_epoch > self.partition_epoch {
            (self.partition_epoch, self.is_proposing, self.is_in_doubt) =
                (roster.partition_epoch, false, false);
            self.clear_proposed();
        }
        self.followers.retain(|follower| roster.followers.iter().any(|member| member.id == follower.id));
        self.followers.reserve_exact(roster.followers.len().saturating_sub(self.followers.len()));
        for member in &roster.followers {
            let index = self.followers.iter().position(|it| it.id == member.id).unwrap_or_else(|| {
                self.followers.push(FollowerState::new(member.id));
                self.followers.len() - 1
            });
            self.followers[index].assign(member);
        }
        // As in Kafka, the minimum counts for no more than the replicas that there are.
        self.min_isr = roster.min_isr.min(self.replicas());
        self.is_recovering = roster.is_recovering;
    }

    pub fn epoch_start(&self) -> i64 {
        self.epoch_start
    }

    pub fn replicas(&self) -> usize {
        1 + self.followers.len()
    }

    pub fn isr_size(&self) -> usize {
        1 + self.followers.iter().filter(|follower| follower.is_in_sync).count()
    }

    /// How the replicas in sync compare with `min.insync.replicas`.
    pub fn cmp_min_isr(&self) -> Ordering {
        self.isr_size().cmp(&self.min_isr)
    }

    pub fn is_in_sync(&self, id: BrokerId) -> bool {
        self.followers.iter().any(|follower| follower.id == id && follower.is_in_sync)
    }

    /// Whether this is a registered follower whose broker is fenced or stopping, or that is offline.
    pub fn is_unavailable(&self, fetcher: ReplicaIdentity) -> bool {
        let is_it = |it: &&FollowerState| (it.id, it.broker_epoch) == (fetcher.id, fetcher.broker_epoch);
        fetcher.broker_epoch >= 0 && self.followers.iter().find(is_it).is_some_and(|it| !it.is_live)
    }

    /// How far the high watermark may go, if the leader itself has the records before `own_end`.
    ///
    /// With too few in sync it may not move at all, so that those who left last still hold all that is
    /// committed, and can be elected.
    pub fn max_high_watermark(&self, own_end: i64) -> Option<i64> {
        let awaited = self.followers.iter().filter(|follower| follower.is_in_maximal_isr());
        #[cfg(test)]
        let awaited = awaited.filter(|follower| {
            !(crate::runtime::sim::Sabotage::TrustProposedIsr.is_active() && self.is_proposing)
                || follower.is_proposed
        });
        self.cmp_min_isr().is_ge().then(|| awaited.map(|follower| follower.log_end).fold(own_end, i64::min))
    }

    /// Whether no commit waits for a follower, so that the disk must stand in for a second replica.
    pub fn relies_on_disk(&self) -> bool {
        self.syncs_alone && !self.followers.iter().any(FollowerState::is_in_maximal_isr)
    }

    /// Whether the records before `end` are on a second machine, or need not be.
    pub fn has_second_copy(&self, end: i64) -> bool {
        !self.syncs_alone || self.followers.iter().any(|it| it.is_in_maximal_isr() && it.log_end >= end)
    }

    /// Notes the position of a follower whose log has been found to agree with the leader's.
    pub fn update_follower_fetch_state(
        &mut self,
        fetcher: ReplicaIdentity,
        position: FetchPosition,
        log_end: i64,
        high_watermark: i64,
    ) -> Result<(), ErrorCode> {
        let bar = self.isr_join_offset(high_watermark);
        let follower = self.followers.iter_mut().find(|follower| follower.id == fetcher.id);
        // A follower that knows its leader's epoch may also know of a reassignment before the leader does.
        let follower = follower.ok_or(match position.current_leader_epoch {
            0.. => ErrorCode::UnknownLeaderEpoch,
            _ => ErrorCode::NotLeaderOrFollower,
        })?;
        match fetcher.broker_epoch.cmp(&follower.broker_epoch) {
            // Such as a broker that has been replaced. It may read, but what it holds is not this replica's.
            _ if fetcher.broker_epoch < 0 => {}
            Ordering::Less => return Err(ErrorCode::NotLeaderOrFollower),
            Ordering::Equal => follower.update_fetch_state(position.offset, position.log_start, log_end, bar),
            Ordering::Greater => return Err(ErrorCode::UnknownLeaderEpoch),
        }
        Ok(())
    }

    /// Whether time could change anything. If not, there is no need for [`LeaderState::check_lag`].
    pub fn has_follower_behind(&self, log_end: i64) -> bool {
        self.followers.iter().any(|follower| follower.log_end < log_end && !follower.is_lagging())
    }

    /// A follower is late once it has failed for `max_lag` to reach where the log ended at an earlier check.
    pub fn check_lag(&mut self, log_end: i64, now: Instant, max_lag: Duration) {
        self.followers.iter_mut().for_each(|follower| follower.check_lag(log_end, now, max_lag));
    }

    /// A doubt is ended by any proposal that takes effect, even one that changes nothing.
    pub fn has_proposal(&self, high_watermark: i64) -> bool {
        let is_misplaced =
            |it: &FollowerState| it.belongs_in_isr(self.isr_join_offset(high_watermark)) != it.is_in_sync;
        !self.is_proposing
            && (self.is_in_doubt || self.is_recovering || self.followers.iter().any(is_misplaced))
    }

    /// No other follows until [`LeaderState::handle_alter_partition_response`] allows it, or the partition epoch rises.
    pub fn propose(&mut self, high_watermark: i64) -> Option<IsrProposal> {
        if !self.has_proposal(high_watermark) {
            return None;
        }
        self.is_proposing = true;
        let bar = self.isr_join_offset(high_watermark);
        let followers = self.followers.iter_mut().filter(|it| it.belongs_in_isr(bar)).map(|follower| {
            follower.is_proposed = true;
            ReplicaIdentity {
                id: follower.id,
                broker_epoch: if follower.is_in_sync { -1 } else { follower.broker_epoch },
            }
        });
        Some(IsrProposal { partition_epoch: self.partition_epoch, followers: followers.collect() })
    }

    /// Takes in the answer to the proposal that named `partition_epoch`.
    pub fn handle_alter_partition_response(&mut self, partition_epoch: i32, answer: ErrorCode) {
        if partition_epoch != self.partition_epoch {
            return;
        }
        match answer {
            // The partition has changed, by this proposal or not, and an image will say how.
            ErrorCode::None
            | ErrorCode::InvalidUpdateVersion
            | ErrorCode::FencedLeaderEpoch
            | ErrorCode::NewLeaderElected => {}
            ErrorCode::IneligibleReplica | ErrorCode::OperationNotAttempted => {
                self.is_proposing = false;
                if !self.is_in_doubt {
                    self.clear_proposed();
                }
            }
            _ => self.mark_proposal_in_doubt(),
        }
    }

    /// The answer to the proposal in flight, if there is one, will never be known.
    pub fn mark_proposal_in_doubt(&mut self) {
        self.is_in_doubt |= std::mem::take(&mut self.is_proposing);
    }

    /// The least log start among the live followers, or `own_start` if that is less.
    pub fn low_watermark(&self, own_start: i64) -> i64 {
        self.followers.iter().filter(|it| it.is_live).map(|it| it.log_start).fold(own_start, i64::min)
    }

    /// What every replica has, in sync or not.
    pub fn min_log_end(&self, own_end: i64) -> i64 {
        self.followers
            .iter()
            .map(|follower| follower.last_fetch_offset.min(follower.log_end).max(0))
            .fold(own_end, i64::min)
    }

    /// Of the followers in sync that have `offset` and are `near`, the one that is furthest along.
    pub fn preferred_read_replica(&self, offset: i64, near: impl Fn(BrokerId) -> bool) -> Option<BrokerId> {
        let able = self.followers.iter().filter(|it| it.is_in_sync && it.is_live);
        let able = able.filter(|it| (it.log_start..=it.log_end).contains(&offset) && near(it.id));
        able.max_by_key(|follower| follower.log_end).map(|follower| follower.id)
    }

    /// What a follower must reach to join. A new leader's high watermark may be behind what was committed.
    fn isr_join_offset(&self, high_watermark: i64) -> i64 {
        high_watermark.max(self.epoch_start)
    }

    fn clear_proposed(&mut self) {
        self.followers.iter_mut().for_each(|follower| follower.is_proposed = false);
    }
}
