//! Tests that need only three nodes in good health. With `MILLRACE_TEST_CLUSTER=host:port` they test that
//! cluster instead. Apache Kafka passes them when it runs with tests/cluster.properties.

mod coordinators;
mod leaders;
mod metadata;
mod reassignment;
mod replication;
