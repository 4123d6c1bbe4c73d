//! Validation of a ConsumerGroupHeartbeat that needs no group state, and the error that a heartbeat fails
//! with.

use super::member::{JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH};
use crate::config::ConsumerConfig;
use crate::coordinator::TooLarge;
use crate::wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::wire::{ErrorCode, Str};

/// From this version a member generates its own id (KIP-1082).
const GENERATES_MEMBER_ID: i16 = 1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeartbeatError {
    pub code: ErrorCode,
    message: Option<Str>,
}

impl HeartbeatError {
    pub fn new(code: ErrorCode, message: impl Into<Str>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ErrorCode> for HeartbeatError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

impl From<TooLarge> for HeartbeatError {
    fn from(error: TooLarge) -> Self {
        Self::new(error.into(), format!("The member cannot be stored: {error}."))
    }
}

impl From<HeartbeatError> for ConsumerGroupHeartbeatResponse {
    fn from(HeartbeatError { code, message }: HeartbeatError) -> Self {
        Self { error_code: code, error_message: message, ..Self::default() }
    }
}

pub fn check_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
    config: &ConsumerConfig,
) -> Result<(), HeartbeatError> {
    if let Some(problem) = problem_with(request, version) {
        return Err(HeartbeatError::new(ErrorCode::InvalidRequest, problem));
    }
    if request.server_assignor.as_ref().is_some_and(|name| config.assignor(name).is_none()) {
        let names: Vec<_> = config.assignors.iter().map(|assignor| assignor.name()).collect();
        let message = format!("There is no such assignor; use one of {}.", names.join(", "));
        return Err(HeartbeatError::new(ErrorCode::UnsupportedAssignor, message));
    }
    Ok(())
}

fn problem_with(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_blank = |text: &Str| text.trim().is_empty();
    let needs_id =
        version >= GENERATES_MEMBER_ID || request.member_epoch > 0 || request.member_epoch == LEAVE_EPOCH;
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    Some(match request.member_epoch {
        _ if needs_id && is_blank(&request.member_id) => "The member id is empty.",
        _ if is_blank(&request.group_id) => "The group id is empty.",
        _ if request.instance_id.as_ref().is_some_and(is_blank) => "The instance id is empty.",
        _ if request.rack_id.as_ref().is_some_and(is_blank) => "The rack is empty.",
        JOIN_EPOCH if request.rebalance_timeout_ms == -1 => {
            "A joining member must give its rebalance timeout."
        }
        JOIN_EPOCH if !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            "A joining member must say that it owns no partitions."
        }
        JOIN_EPOCH if !subscribes => "A joining member must give its topics, or a regular expression.",
        STATIC_LEAVE_EPOCH if request.instance_id.is_none() => "Only a static member can leave for a while.",
        ..STATIC_LEAVE_EPOCH => "The member epoch is out of range.",
        _ => return None,
    })
}
