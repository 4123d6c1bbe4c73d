//! Writing, reading and deleting the records of partitions: the data path.

pub mod delete_records;
pub mod fetch;
pub mod import_records;
pub mod list_offsets;
pub mod offset_for_leader_epoch;
pub mod produce;
