//! Breaks one rule of the broker on purpose, to show that the simulation's checkers notice.
//!
//! Each switch is under `#[cfg(test)]`, in the code that enforces its rule, so a release holds none of this.

use std::cell::Cell;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// Under a new leader, a follower truncates its log to its own high watermark.
    TruncateToHighWatermark,
    /// The high watermark goes by a proposed ISR, before the controller has confirmed it.
    TrustProposedIsr,
    /// The controller elects the replica with the longest log among those that answer, whatever the others may hold.
    IgnoreSilentReplicas,
    /// A batch that a producer sends again is appended again.
    AppendDuplicates,
    /// A batch behind a refused one is told that it is out of order.
    BlameTheSequence,
}

thread_local! {
    static ACTIVE: Cell<Option<Sabotage>> = const { Cell::new(None) };
}

impl Sabotage {
    pub fn is_active(self) -> bool {
        ACTIVE.get() == Some(self)
    }

    /// Runs a simulation, which has this thread to itself, with the rule broken.
    pub fn during<T>(self, simulation: impl FnOnce() -> T) -> T {
        struct Restore;
        impl Drop for Restore {
            fn drop(&mut self) {
                ACTIVE.set(None);
            }
        }
        let _restore = Restore;
        ACTIVE.set(Some(self));
        simulation()
    }
}
