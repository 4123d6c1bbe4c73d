//! A replica: its log, its producers, and those who wait on it.

mod leader;
pub mod producers;
mod reading;
mod replica;
mod restore;
mod throttle;

pub use leader::Leader;
pub use reading::{Marks, Position, Reach, Reading, Report, Run};
pub use replica::{Appended, ColdLookup, Lookup, NotAppended, Replica};
pub use restore::Restored;
pub use throttle::Throttles;
