//! Tests that own the broker's process, files or settings. They always start Millrace.

mod disks;
mod limits;
mod metrics;
mod recovery;
mod restart;
mod startup;
