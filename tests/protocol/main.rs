//! Black-box tests of the Kafka protocol, over TCP, against a real process. See docs/internals/testing.md.
//!
//! With `MILLRACE_TEST_BOOTSTRAP=host:port` they test that broker instead. Apache Kafka passes them when
//! it runs with tests/broker.properties, which is what proves their expected values.

mod support;

mod acls;
mod api_versions;
mod bad_batches;
mod bad_requests;
mod cluster;
mod compaction;
mod configs;
mod consumer_groups;
mod differences;
mod fetch;
mod fetch_sessions;
mod group_configs;
mod group_deletion;
mod group_migration;
mod groups;
mod idempotence;
mod list_offsets;
mod metadata;
mod offsets;
mod ordering;
mod process;
mod produce;
mod quotas;
mod rebalances;
mod retention;
mod scram_credentials;
mod storage;
mod topics;
mod transactions;
