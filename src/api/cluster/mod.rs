//! The cluster and its nodes: API versions, features, brokers, log directories and the metadata quorum.

pub mod add_raft_voter;
pub mod alter_replica_log_dirs;
pub mod api_versions;
pub mod describe_cluster;
pub mod describe_log_dirs;
pub mod describe_quorum;
pub mod remove_raft_voter;
pub mod unregister_broker;
pub mod update_features;
