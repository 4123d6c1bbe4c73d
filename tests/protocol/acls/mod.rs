//! Access rules. Kafka vouches for all but `process`, which starts Millrace itself.

mod every_api;
mod fetching;
mod hiding;
mod managing;
mod process;
mod rows;
mod rows_of_nodes;
mod writing;
