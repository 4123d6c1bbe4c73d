//! Tests of several nodes. Those outside `healthy` own the processes, so they always start Millrace.

mod elections;
mod failover;
mod forming;
mod handovers;
mod healthy;
mod idle_ratios;
mod ids;
mod in_sync;
mod internal_topics;
mod leading;
mod lifecycle;
mod older_metadata;
mod quorum;
mod replication_costs;
mod secured;
mod transactions;
mod voters;
