//! A replica: its log, its producers, and those who wait on it.

mod following;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod leader;
mod leading;
pub mod producers;
mod proof;
mod reading;
mod replica;
mod restore;
#[cfg(test)]
mod tests;
mod throttle;
mod watching;

pub use following::{Cut, Duty, Following, Plan, Setback};
pub use leader::{Leader, Proposal, Roster};
pub use leading::{Acks, Appended, NotAppended, Standing};
pub use proof::is_held_by_leader;
pub use reading::{Fetcher, Marks, Position, READ_COMMITTED, Reach, Reader, Reading, Report, Run};
pub use replica::{ColdLookup, Lookup, Memory, Replica};
pub use restore::Restored;
pub use throttle::Throttles;
pub use watching::Watching;
