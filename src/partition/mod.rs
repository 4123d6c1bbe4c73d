//! The partition layer.

pub mod producers;
