//! Millrace: a thread-per-core broker that speaks the Kafka protocol.
//!
//! A module may use only those declared above it. docs/internals/architecture.md explains each.

// The fuzz targets leave `main` out, so that only the code that they reach is compiled.
#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

// Blank lines keep the formatter from sorting the layers.
mod text;

mod config;

mod metrics;

#[allow(unsafe_code)]
mod runtime;

mod wire;

mod security;

mod client;

mod log;

mod metadata;

mod acl;

mod quota;

mod partition;

mod quorum;

mod controller;

mod coordinator;

mod session;

mod shard;

mod api;

mod server;

mod tools;

mod cli;

#[cfg(not(fuzzing))]
pub use cli::main;

#[cfg(any(test, fuzzing))]
#[path = "../tests/fuzz/checks.rs"]
pub mod fuzz;

#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
