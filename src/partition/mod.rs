//! A replica: its log, its producers, and those who wait on it.

pub mod producers;
mod reading;

pub use reading::{Marks, Position, Reach, Reading, Report, Run};
