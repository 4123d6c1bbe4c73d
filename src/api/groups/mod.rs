//! Group membership, in the classic and the consumer protocol, and committed offsets. The handlers check
//! rights and pass each request to the group coordinator, as Kafka's `KafkaApis` does.

pub mod consumer_group_describe;
pub mod consumer_group_heartbeat;
pub mod delete_groups;
pub mod describe_groups;
pub mod find_coordinator;
pub mod heartbeat;
pub mod join_group;
pub mod leave_group;
pub mod list_groups;
pub mod offset_commit;
pub mod offset_delete;
pub mod offset_fetch;
pub mod sync_group;
