//! A follower, as its leader sees it.

use std::time::{Duration, Instant};

use super::AssignedFollower;
use crate::metadata::BrokerId;

const UNKNOWN: i64 = -1;

#[derive(Debug)]
pub struct FollowerState {
    pub id: BrokerId,
    /// As the controller has confirmed it.
    pub is_in_sync: bool,
    /// The controller has been asked to have it in sync, and may have agreed.
    pub is_proposed: bool,
    /// The life of its broker that is registered. The offsets below belong to it.
    pub broker_epoch: i64,
    pub log_start: i64,
    pub log_end: i64,
    /// The offset of its last fetch. That is below `end` if it has emptied its log, to copy it afresh.
    pub last_fetch_offset: i64,
    pub is_live: bool,
    /// Where the leader's log ended at its last fetch.
    end_at_last_fetch: i64,
    lag: LagState,
}

#[derive(Debug, Clone, Copy)]
enum LagState {
    CaughtUp,
    /// It has yet to reach what was the end of the leader's log at that time.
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

    /// A broker that comes back may have lost what it once fetched, so each life starts from nothing.
    pub fn assign(&mut self, &AssignedFollower { is_in_sync, broker_epoch, is_live, .. }: &AssignedFollower) {
        if broker_epoch != self.broker_epoch {
            *self = Self { broker_epoch, is_proposed: self.is_proposed, ..Self::new(self.id) };
        }
        if is_in_sync && !self.is_in_sync {
            self.lag = LagState::CaughtUp;
        }
        (self.is_in_sync, self.is_live) = (is_in_sync, is_live);
    }

    /// `bar` is the offset that it takes to join.
    pub fn update_fetch_state(&mut self, offset: i64, log_start: i64, leader_end: i64, bar: i64) {
        // Within one life its log only grows, so a lower offset is from a fetch that was overtaken.
        (self.log_end, self.log_start) = (self.log_end.max(offset), self.log_start.max(log_start));
        let has_caught_up = match self.lag {
            _ if !self.is_in_sync && self.log_end >= self.end_at_last_fetch.min(bar) => true,
            LagState::Behind { goal, .. } | LagState::Lagging { goal } => self.log_end >= goal,
            LagState::CaughtUp => true,
        };
        if has_caught_up {
            self.lag = LagState::CaughtUp;
        }
        (self.last_fetch_offset, self.end_at_last_fetch) = (offset, leader_end);
    }

    pub fn check_lag(&mut self, leader_end: i64, now: Instant, max_lag: Duration) {
        self.lag = match self.lag {
            LagState::CaughtUp if self.log_end < leader_end => {
                LagState::Behind { goal: leader_end, since: now }
            }
            LagState::Behind { goal, since } if now - since >= max_lag => LagState::Lagging { goal },
            pace => pace,
        };
    }

    pub fn is_lagging(&self) -> bool {
        matches!(self.lag, LagState::Lagging { .. })
    }

    /// The controller could elect one that is only proposed. And under load, one that is about to join
    /// would never reach a high watermark that did not wait for it.
    pub fn is_in_maximal_isr(&self) -> bool {
        self.is_in_sync || self.is_proposed || (!self.is_lagging() && self.is_live)
    }

    pub fn belongs_in_isr(&self, bar: i64) -> bool {
        !self.is_lagging() && (self.is_in_sync || (self.is_live && self.log_end >= bar))
    }
}
