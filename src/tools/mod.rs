//! The logic of the commands that act on a running cluster. Each is an ordinary Kafka client.

pub mod admin;
pub mod bench;
pub mod import;
