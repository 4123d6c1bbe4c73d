//! A follower, as its leader sees it. Kafka's counterpart is `ReplicaState`.

use std::time::{Duration, Instant};

use super::AssignedFollower;
use crate::metadata::BrokerId;

const UNKNOWN: i64 = -1;

#[derive(Debug)]
pub struct FollowerState {
    pub id: BrokerId,
    /// Whether it is in the ISR that the controller has confirmed.
    pub is_in_sync: bool,
    /// It is in a proposed ISR, which the controller may have accepted.
    pub is_proposed: bool,
    /// The registered epoch of its broker. The offsets below were reported under this epoch.
    pub broker_epoch: i64,
    pub log_start: i64,
    pub log_end: i64,
    /// The offset of its last fetch. That is below `log_end` if the follower has emptied its log, to copy it
    /// afresh.
    pub last_fetch_offset: i64,
    pub is_live: bool,
    /// Where the leader's log ended at its last fetch.
    end_at_last_fetch: i64,
    lag: LagState,
}

/// Whether a follower keeps up with its leader. It is `Lagging` once it has been `Behind` for
/// `replica.lag.time.max.ms`.
#[derive(Debug, Clone, Copy)]
enum LagState {
    CaughtUp,
    /// The follower has yet to reach `goal`, which was the leader's log end offset at `since`.
    Behind {
        goal: i64,
        since: Instant,
    },
    Lagging {
        goal: i64,
    },
}

impl FollowerState {
    pub fn new(id: BrokerId) -> Self {
        Self {
            id,
            is_in_sync: false,
            is_proposed: false,
            broker_epoch: UNKNOWN,
            log_start: UNKNOWN,
            log_end: UNKNOWN,
            last_fetch_offset: UNKNOWN,
            is_live: false,
            end_at_last_fetch: i64::MAX,
            lag: LagState::Lagging { goal: i64::MAX },
        }
    }

    /// Applies new metadata. A broker that restarts may have lost what it had fetched, so a new broker epoch
    /// resets the state (KIP-903).
    pub fn assign(&mut self, &AssignedFollower { is_in_sync, broker_epoch, is_live, .. }: &AssignedFollower) {
        if broker_epoch != self.broker_epoch {
            *self = Self { broker_epoch, is_proposed: self.is_proposed, ..Self::new(self.id) };
        }
        if is_in_sync && !self.is_in_sync {
            self.lag = LagState::CaughtUp;
        }
        self.is_in_sync = is_in_sync;
        self.is_live = is_live;
    }

    /// Records a fetch from `offset`. `join_offset` is the offset that a follower must reach to join the ISR.
    pub fn update_fetch_state(&mut self, offset: i64, log_start: i64, leader_end: i64, join_offset: i64) {
        // Within one broker epoch the follower's log only grows, so a lower offset is from a fetch that was
        // overtaken.
        self.log_end = self.log_end.max(offset);
        self.log_start = self.log_start.max(log_start);
        let has_caught_up = match self.lag {
            _ if !self.is_in_sync && self.log_end >= self.end_at_last_fetch.min(join_offset) => true,
            LagState::Behind { goal, .. } | LagState::Lagging { goal } => self.log_end >= goal,
            LagState::CaughtUp => true,
        };
        if has_caught_up {
            self.lag = LagState::CaughtUp;
        }
        self.last_fetch_offset = offset;
        self.end_at_last_fetch = leader_end;
    }

    pub fn check_lag(&mut self, leader_end: i64, now: Instant, max_lag: Duration) {
        self.lag = match self.lag {
            LagState::CaughtUp if self.log_end < leader_end => {
                LagState::Behind { goal: leader_end, since: now }
            }
            LagState::Behind { goal, since } if now - since >= max_lag => LagState::Lagging { goal },
            lag => lag,
        };
    }

    pub fn is_lagging(&self) -> bool {
        matches!(self.lag, LagState::Lagging { .. })
    }

    /// Whether the high watermark waits for this follower. It waits for a proposed member, which the
    /// controller could elect. It also waits for a live follower that has caught up, which under load could
    /// otherwise never reach the high watermark and join.
    pub fn is_in_maximal_isr(&self) -> bool {
        self.is_in_sync || self.is_proposed || (!self.is_lagging() && self.is_live)
    }

    pub fn belongs_in_isr(&self, join_offset: i64) -> bool {
        !self.is_lagging() && (self.is_in_sync || (self.is_live && self.log_end >= join_offset))
    }
}
