//! The APIs that only nodes send to each other. Most go to a controller, like those of Kafka's
//! `ControllerApis`.

pub mod allocate_producer_ids;
pub mod alter_partition;
pub mod broker_heartbeat;
pub mod broker_registration;
pub mod envelope;
pub mod fetch_metadata;
pub mod hello;
pub mod join_core;
pub mod measure_lag;
pub mod meet_controller;
pub mod offline_replicas;
pub mod raft;
pub mod report_log_ends;
