//! How long one core has waited for one kind of call on one disk.
//!
//! Time is counted in the watchdog's ticks, so it stands still while the whole process is paused.

use std::rc::Rc;

/// One call may take this many times the limit, if others return meanwhile: the disk is only busy.
const BUSY_FACTOR: u32 = 6;

/// A kind of call on a disk. Each is timed separately, since a disk may take writes into the page cache and
/// never sync them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiskCall {
    /// An append or a roll.
    Write,
    /// The periodic check of a log directory's space and health.
    Check,
    /// A sync that a commit or a follower waits for.
    Sync,
    Read,
}

#[derive(Default)]
pub(super) struct DiskWaits {
    /// Each outstanding call that began in this tick holds a reference.
    newest: Rc<()>,
    /// The same for earlier ticks, each with its age, oldest first.
    older: Vec<(u32, Rc<()>)>,
    ticks_without_return: u32,
    has_returned: bool,
}

impl DiskWaits {
    /// The call counts as outstanding while the result is kept.
    pub fn begin(&self) -> Rc<()> {
        self.newest.clone()
    }

    pub fn record_return(&mut self) {
        self.ticks_without_return = 0;
        self.has_returned = true;
    }

    /// Whether a call has returned lately, which shows the other cores too that the disk is only busy.
    pub fn is_returning(&self, limit: u32) -> bool {
        self.has_returned && self.ticks_without_return < limit
    }

    /// Whether a call has been outstanding for longer than even a busy disk may take.
    pub fn exceeds_hard_limit(&self, limit: u32) -> bool {
        self.older.first().is_some_and(|&(age, _)| age >= BUSY_FACTOR * limit)
    }

    /// Whether a call has been outstanding for a whole tick in which none returned.
    pub fn is_overdue(&self) -> bool {
        self.older.first().is_some_and(|&(age, _)| age > 0) && self.ticks_without_return > 1
    }

    /// Ages the outstanding calls. Returns whether the disk has stalled, as far as this core can tell.
    pub fn tick(&mut self, limit: u32) -> bool {
        self.older.retain(|(_, calls)| Rc::strong_count(calls) > 1);
        self.older.iter_mut().for_each(|(age, _)| *age = age.saturating_add(1));
        if Rc::strong_count(&self.newest) > 1 {
            self.older.push((0, std::mem::take(&mut self.newest)));
        }
        self.ticks_without_return = self.ticks_without_return.saturating_add(1);
        let oldest = self.older.first().map_or(0, |&(age, _)| age);
        (oldest >= limit && self.ticks_without_return >= limit) || self.exceeds_hard_limit(limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_does_not_return_is_a_stall_until_it_does() {
        let mut waits = DiskWaits::default();
        assert!((0..10).all(|_| !waits.tick(3)));
        let call = waits.begin();
        assert_eq!([(); 5].map(|()| waits.tick(3)), [false, false, false, true, true]);
        drop(call);
        waits.record_return();
        assert!(!waits.tick(3));
    }

    #[test]
    fn a_disk_on_which_other_calls_return_gets_much_longer() {
        let mut waits = DiskWaits::default();
        let _slow = waits.begin();
        let stalled_at = (0..100).find(|_| {
            waits.record_return();
            waits.tick(3)
        });
        assert_eq!(stalled_at, Some(3 * BUSY_FACTOR));
    }
}
