//! DescribeClientQuotas: lists the quotas that match a filter.

use super::alter_client_quotas::EntityData;
use crate::wire::declare::api;
use crate::wire::{ErrorCode, Float, Str};

api! {
    DescribeClientQuotas: DescribeClientQuotasRequest => DescribeClientQuotasResponse;
    versions 0..=1, flexible from 1;

    pub struct DescribeClientQuotasRequest {
        components: Vec<ComponentData>,
        strict: bool,
    }

    pub struct ComponentData {
        entity_type: Str,
        match_type: i8,
        /// Kafka's `match`.
        name: Option<Str>,
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        entries: Option<Vec<EntryData>>,
    }

    pub struct EntryData {
        entity: Vec<EntityData>,
        values: Vec<ValueData>,
    }

    pub struct ValueData {
        key: Str,
        value: Float,
    }
}
