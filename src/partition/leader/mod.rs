//! A leader's view of its followers, which decides how far the high watermark may advance and who should be
//! in the ISR. Kafka's counterpart is the ISR handling in `Partition`: `maybeShrinkIsr` and `maybeExpandIsr`.
//!
//! Only the controller changes the ISR. The leader proposes a change with AlterPartition (KIP-497), naming
//! the partition epoch that it knows, so at most one proposal in each partition epoch takes effect. The next
//! metadata image says which. The leader is always in the ISR, so only its followers are listed here.

mod follower;
mod leader_and_isr;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::time::{Duration, Instant};

pub use self::leader_and_isr::{AssignedFollower, LeaderAndIsr};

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
    /// A proposal got no response, and may still take effect until the partition epoch changes.
    is_in_doubt: bool,
}

/// The followers that should be in sync, for the controller to confirm.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IsrProposal {
    pub partition_epoch: i32,
    /// A follower that joins carries the broker epoch in which it caught up. One that is in the ISR already
    /// carries -1, which is not checked.
    pub followers: Vec<ReplicaIdentity>,
}

impl LeaderState {
    pub fn new(epoch_start: i64, leader_and_isr: &LeaderAndIsr) -> Self {
        let mut leader = Self {
            epoch_start,
            partition_epoch: leader_and_isr.partition_epoch,
            min_isr: 1,
            syncs_alone: leader_and_isr.syncs_alone,
            followers: Vec::new(),
            is_recovering: false,
            is_proposing: false,
            is_in_doubt: false,
        };
        leader.assign(leader_and_isr);
        leader
    }

    /// Applies later metadata of the same leader epoch.
    pub fn assign(&mut self, leader_and_isr: &LeaderAndIsr) {
        if leader_and_isr.partition_epoch > self.partition_epoch {
            self.partition_epoch = leader_and_isr.partition_epoch;
            self.is_proposing = false;
            self.is_in_doubt = false;
            self.clear_proposed();
        }
        self.followers
            .retain(|follower| leader_and_isr.followers.iter().any(|member| member.id == follower.id));
        self.followers.reserve_exact(leader_and_isr.followers.len().saturating_sub(self.followers.len()));
        for member in &leader_and_isr.followers {
            let index =
                self.followers.iter().position(|follower| follower.id == member.id).unwrap_or_else(|| {
                    self.followers.push(FollowerState::new(member.id));
                    self.followers.len() - 1
                });
            self.followers[index].assign(member);
        }
        // As in Kafka, the minimum counts for no more than the replicas that there are.
        self.min_isr = leader_and_isr.min_isr.min(self.replicas());
        self.is_recovering = leader_and_isr.is_recovering;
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

    /// How the size of the ISR compares with `min.insync.replicas`.
    pub fn cmp_min_isr(&self) -> Ordering {
        self.isr_size().cmp(&self.min_isr)
    }

    pub fn is_in_sync(&self, id: BrokerId) -> bool {
        self.followers.iter().any(|follower| follower.id == id && follower.is_in_sync)
    }

    /// Whether this is a registered follower whose broker is fenced or stopping, or that is offline.
    pub fn is_unavailable(&self, fetcher: ReplicaIdentity) -> bool {
        let is_fetcher = |follower: &&FollowerState| {
            (follower.id, follower.broker_epoch) == (fetcher.id, fetcher.broker_epoch)
        };
        fetcher.broker_epoch >= 0
            && self.followers.iter().find(is_fetcher).is_some_and(|follower| !follower.is_live)
    }

    /// How far the high watermark may advance, if the leader itself has the records before `own_end`.
    ///
    /// `None` while the ISR is below its minimum. The high watermark then stands still, so that the replicas
    /// that left last hold every committed record and can be elected (KIP-966).
    pub fn max_high_watermark(&self, own_end: i64) -> Option<i64> {
        debug_assert!(
            self.is_proposing
                || self.is_in_doubt
                || !self.followers.iter().any(|follower| follower.is_proposed),
            "a follower is proposed without a proposal"
        );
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
        !self.syncs_alone
            || self.followers.iter().any(|follower| follower.is_in_maximal_isr() && follower.log_end >= end)
    }

    /// Notes the position of a follower whose log has been found to agree with the leader's.
    pub fn update_follower_fetch_state(
        &mut self,
        fetcher: ReplicaIdentity,
        position: FetchPosition,
        log_end: i64,
        high_watermark: i64,
    ) -> Result<(), ErrorCode> {
        let join_offset = self.isr_join_offset(high_watermark);
        debug_assert!(position.offset <= log_end, "a follower is ahead of its leader");
        debug_assert!(high_watermark <= log_end, "the high watermark is past the log end");
        let follower = self.followers.iter_mut().find(|follower| follower.id == fetcher.id);
        // A follower that knows its leader's epoch may also know of a reassignment before the leader does.
        let follower = follower.ok_or(match position.current_leader_epoch {
            0.. => ErrorCode::UnknownLeaderEpoch,
            _ => ErrorCode::NotLeaderOrFollower,
        })?;
        match fetcher.broker_epoch.cmp(&follower.broker_epoch) {
            // A fetcher without a broker epoch, such as a broker that has been replaced, may read. Its
            // position does not count as this replica's.
            _ if fetcher.broker_epoch < 0 => {}
            Ordering::Less => return Err(ErrorCode::NotLeaderOrFollower),
            Ordering::Equal => {
                follower.update_fetch_state(position.offset, position.log_start, log_end, join_offset)
            }
            Ordering::Greater => return Err(ErrorCode::UnknownLeaderEpoch),
        }
        Ok(())
    }

    /// Whether a follower could start to lag as time passes. If not, there is no need for
    /// [`LeaderState::check_lag`].
    pub fn has_follower_behind(&self, log_end: i64) -> bool {
        self.followers.iter().any(|follower| follower.log_end < log_end && !follower.is_lagging())
    }

    /// Marks a follower as lagging once it has failed for `max_lag` to reach the log end offset of an earlier
    /// check.
    pub fn check_lag(&mut self, log_end: i64, now: Instant, max_lag: Duration) {
        self.followers.iter_mut().for_each(|follower| follower.check_lag(log_end, now, max_lag));
    }

    /// Whether there is an ISR to propose. After a proposal in doubt, even an unchanged ISR is proposed,
    /// since the new partition epoch voids the old proposal.
    pub fn has_proposal(&self, high_watermark: i64) -> bool {
        let is_misplaced = |follower: &FollowerState| {
            follower.belongs_in_isr(self.isr_join_offset(high_watermark)) != follower.is_in_sync
        };
        !self.is_proposing
            && (self.is_in_doubt || self.is_recovering || self.followers.iter().any(is_misplaced))
    }

    /// Makes a proposal. No other is made until [`LeaderState::handle_alter_partition_response`] allows it,
    /// or the partition epoch rises.
    pub fn propose(&mut self, high_watermark: i64) -> Option<IsrProposal> {
        if !self.has_proposal(high_watermark) {
            return None;
        }
        self.is_proposing = true;
        let join_offset = self.isr_join_offset(high_watermark);
        let followers =
            self.followers.iter_mut().filter(|follower| follower.belongs_in_isr(join_offset)).map(
                |follower| {
                    follower.is_proposed = true;
                    debug_assert!(
                        follower.is_in_sync || follower.log_end >= high_watermark,
                        "a follower would join the ISR without every committed record"
                    );
                    ReplicaIdentity {
                        id: follower.id,
                        broker_epoch: if follower.is_in_sync { -1 } else { follower.broker_epoch },
                    }
                },
            );
        Some(IsrProposal { partition_epoch: self.partition_epoch, followers: followers.collect() })
    }

    /// Handles the controller's response to the proposal that named `partition_epoch`.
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

    /// Notes that the outcome of the proposal in flight, if there is one, will never be known.
    pub fn mark_proposal_in_doubt(&mut self) {
        self.is_in_doubt |= std::mem::take(&mut self.is_proposing);
    }

    /// The least log start among the live followers, or `own_start` if that is less.
    pub fn low_watermark(&self, own_start: i64) -> i64 {
        self.followers
            .iter()
            .filter(|follower| follower.is_live)
            .map(|follower| follower.log_start)
            .fold(own_start, i64::min)
    }

    /// The lowest log end offset of all replicas, in the ISR or not.
    pub fn min_log_end(&self, own_end: i64) -> i64 {
        self.followers
            .iter()
            .map(|follower| follower.last_fetch_offset.min(follower.log_end).max(0))
            .fold(own_end, i64::min)
    }

    /// Of the followers in the ISR that have `offset` and are `near`, the one with the longest log (KIP-392).
    pub fn preferred_read_replica(&self, offset: i64, near: impl Fn(BrokerId) -> bool) -> Option<BrokerId> {
        let able = self.followers.iter().filter(|follower| follower.is_in_sync && follower.is_live);
        let able = able.filter(|follower| {
            (follower.log_start..=follower.log_end).contains(&offset) && near(follower.id)
        });
        able.max_by_key(|follower| follower.log_end).map(|follower| follower.id)
    }

    /// The offset that a follower must reach to join the ISR. A new leader's high watermark may be behind
    /// what was committed, so the start of its epoch counts too.
    fn isr_join_offset(&self, high_watermark: i64) -> i64 {
        high_watermark.max(self.epoch_start)
    }

    fn clear_proposed(&mut self) {
        self.followers.iter_mut().for_each(|follower| follower.is_proposed = false);
    }
}
