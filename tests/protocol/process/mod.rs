//! Tests that own the broker's process, files or settings. They always start Millrace.

mod affinity;
mod cleaner;
mod connection_quotas;
mod consumer_groups;
mod disks;
mod dump_log;
mod extremes;
mod floods;
mod format_1;
mod health;
mod limits;
mod metrics;
mod quotas;
mod recovery;
mod restart;
mod security;
mod startup;
mod transactions;
