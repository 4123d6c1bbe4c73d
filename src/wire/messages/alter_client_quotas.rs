//! AlterClientQuotas: sets and removes quotas.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Float, Str};

api! {
    AlterClientQuotas: AlterClientQuotasRequest => AlterClientQuotasResponse;
    versions 0..=1, flexible from 1;

    pub struct AlterClientQuotasRequest {
        entries: Vec<QuotaChange>,
        validate_only: bool,
    }

    pub struct QuotaChange {
        entity: Vec<EntityData>,
        ops: Vec<OpData>,
    }

    pub struct EntityData {
        entity_type: Str,
        entity_name: Option<Str>,
    }

    pub struct OpData {
        key: Str,
        value: Float,
        remove: bool,
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<QuotaChangeResult>,
    }

    pub struct QuotaChangeResult {
        error_code: ErrorCode,
        error_message: Option<Str>,
        entity: Vec<EntityData>,
    }
}
