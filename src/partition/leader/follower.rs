//! A follower, as its leader sees it.

use std::time::{Duration, Instant};

use super::Member;
use crate::metadata::BrokerId;

const UNKNOWN: i64 = -1;

#[derive(Debug)]
pub struct Follower {
    pub id: BrokerId,
    /// As the controller has confirmed it.
    pub is_in_sync: bool,
    /// The controller has been asked to have it in sync, and may have agreed.
    pub is_proposed: bool,
    /// The life of its broker that is registered. The offsets below belong to it.
    pub broker_epoch: i64,
    pub log_start: i64,
    pub end: i64,
    /// The offset of its last fetch. That is below `end` if it has emptied its log, to copy it afresh.
    pub last_offset: i64,
    pub is_live: bool,
    /// Where the leader's log ended at its last fetch.
    end_at_last_fetch: i64,
    pace: Pace,
}

#[derive(Debug, Clone, Copy)]
enum Pace {
    Keeping,
    /// It has yet to reach what was the end of the leader's log at that time.
    Chasing {
        goal: i64,
        since: Instant,
    },
    Late {
        goal: i64,
    },
}

impl Follower {
    pub fn new(id: BrokerId) -> Self {
        Self {
            id,
            is_in_sync: false,
            is_proposed: false,
            broker_epoch: UNKNOWN,
            log_start: UNKNOWN,
            end: UNKNOWN,
            last_offset: UNKNOWN,
            is_live: false,
            end_at_last_fetch: i64::MAX,
            pace: Pace::Late { goal: i64::MAX },
        }
    }

    /// A broker that comes back may have lost what it once fetched, so each life starts from nothing.
    pub fn assign(&mut self, &Member { is_in_sync, broker_epoch, is_live, .. }: &Member) {
        if broker_epoch != self.broker_epoch {
            *self = Self { broker_epoch, is_proposed: self.is_proposed, ..Self::new(self.id) };
        }
        if is_in_sync && !self.is_in_sync {
            self.pace = Pace::Keeping;
        }
        (self.is_in_sync, self.is_live) = (is_in_sync, is_live);
    }

    /// `bar` is the offset that it takes to join.
    pub fn fetched(&mut self, offset: i64, log_start: i64, leader_end: i64, bar: i64) {
        // Within one life its log only grows, so a lower offset is from a fetch that was overtaken.
        (self.end, self.log_start) = (self.end.max(offset), self.log_start.max(log_start));
        let has_caught_up = match self.pace {
            _ if !self.is_in_sync && self.end >= self.end_at_last_fetch.min(bar) => true,
            Pace::Chasing { goal, .. } | Pace::Late { goal } => self.end >= goal,
            Pace::Keeping => true,
        };
        if has_caught_up {
            self.pace = Pace::Keeping;
        }
        (self.last_offset, self.end_at_last_fetch) = (offset, leader_end);
    }

    pub fn check_lag(&mut self, leader_end: i64, now: Instant, max_lag: Duration) {
        self.pace = match self.pace {
            Pace::Keeping if self.end < leader_end => Pace::Chasing { goal: leader_end, since: now },
            Pace::Chasing { goal, since } if now - since >= max_lag => Pace::Late { goal },
            pace => pace,
        };
    }

    pub fn is_late(&self) -> bool {
        matches!(self.pace, Pace::Late { .. })
    }

    /// The controller could elect one that is only proposed. And under load, one that is about to join
    /// would never reach a high watermark that did not wait for it.
    pub fn holds_high_watermark(&self) -> bool {
        self.is_in_sync || self.is_proposed || (!self.is_late() && self.is_live)
    }

    pub fn belongs_in_sync(&self, bar: i64) -> bool {
        !self.is_late() && (self.is_in_sync || (self.is_live && self.end >= bar))
    }
}
