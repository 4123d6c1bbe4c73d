//! The controller layer.
