//! Each test is a transcript: what clients send, what time does, and what the clients hear.

mod consumer_protocol;
mod consumers;
mod deletion;
mod expiry;
mod fixture;
mod layout;
mod log;
mod migration;
mod offsets;
mod random;
mod random_consumers;
mod rebalance;
mod static_members;
mod timers;
mod transactions;
mod transcript;
