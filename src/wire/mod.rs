//! The wire layer.

pub mod batch;
