//! What the handlers share: the request's context, authorization, forwarding, quotas, and helpers for
//! each subject. No API is handled here.

pub mod authorization;
pub mod configs;
pub mod context;
pub mod forwarding;
pub mod leader_hints;
pub mod quotas;
pub mod response;
pub mod topics;
pub mod transactions;
pub mod voters;
