//! What the handlers share: the request's context, authorization, forwarding, quotas, and helpers for
//! each subject. No API is handled here.

pub mod access;
pub mod affinity;
pub mod call;
pub mod configs;
pub mod forwarding;
pub mod leaders;
pub mod quotas;
pub mod topics;
pub mod transactions;
pub mod voters;
