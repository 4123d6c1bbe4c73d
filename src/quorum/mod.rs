//! The quorum layer.
