//! FindCoordinator: the broker that leads a key's partition of an internal topic.

use crate::api::RequestContext;
use crate::api::common::authorization::{Describe, Resource};
use crate::coordinator::StateMachine;
use crate::coordinator::{group, transaction};
use crate::metadata::Image;
use crate::shard::Stopped;
use crate::wire::messages::find_coordinator::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use crate::wire::{ErrorCode, Str};

const FIRST_BATCHED_VERSION: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(
    context: &RequestContext,
    request: FindCoordinatorRequest,
) -> Result<FindCoordinatorResponse, Stopped> {
    let keys =
        if context.version >= FIRST_BATCHED_VERSION { request.coordinator_keys } else { vec![request.key] };
    let verdicts: Vec<_> = keys.iter().map(|key| authorize(context, request.key_type, key)).collect();
    match request.key_type {
        _ if verdicts.iter().all(Result::is_err) => {}
        GROUP => context.shard.cluster.controller.ensure_topic(group::GroupCoordinator::TOPIC).await,
        TRANSACTION => {
            context.shard.cluster.controller.ensure_topic(transaction::TransactionCoordinator::TOPIC).await
        }
        _ => {}
    }
    let image = context.shard.core.image();
    let mut coordinators =
        keys.into_iter().zip(verdicts).map(|(key, verdict)| match (verdict, request.key_type) {
            (Err(error_code), _) => refuse(key, error_code, "the ACLs do not allow this"),
            (_, GROUP) => find::<group::GroupCoordinator>(&image, &context.listener, key),
            (_, TRANSACTION) => find::<transaction::TransactionCoordinator>(&image, &context.listener, key),
            (_, SHARE) => refuse(key, ErrorCode::InvalidRequest, "this broker does not support share groups"),
            _ => refuse(key, ErrorCode::InvalidRequest, "the key type is unknown"),
        });
    if context.version >= FIRST_BATCHED_VERSION {
        return Ok(FindCoordinatorResponse { coordinators: coordinators.collect(), ..Default::default() });
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } =
        coordinators.next().unwrap_or_default();
    Ok(FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() })
}

fn authorize(context: &RequestContext, key_type: i8, key: &str) -> Result<(), ErrorCode> {
    match key_type {
        GROUP => context.authorize(Describe, Resource::Group(key)),
        TRANSACTION => context.authorize(Describe, Resource::TransactionalId(key)),
        _ => Ok(()),
    }
}

fn find<M: StateMachine>(image: &Image, listener: &str, key: Str) -> Coordinator {
    let leader = M::partition_of(image, &key).and_then(|id| image.broker(image.partition(id)?.leader));
    match leader.and_then(|broker| Some((broker.id, broker.endpoint(listener)?))) {
        Some((node_id, endpoint)) => Coordinator {
            key,
            node_id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            ..Default::default()
        },
        None => refuse(key, ErrorCode::CoordinatorNotAvailable, "the partition of this key has no leader"),
    }
}

fn refuse(key: Str, error_code: ErrorCode, message: &'static str) -> Coordinator {
    let error_message = Some(Str::new_static(message));
    Coordinator { key, node_id: -1, host: Str::default(), port: -1, error_code, error_message }
}
