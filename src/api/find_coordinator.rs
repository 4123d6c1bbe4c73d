//! FindCoordinator: the broker that leads a key's partition of an internal topic.

use super::Call;
use crate::coordinator::Machine;
use crate::metadata::Image;
use crate::shard::Stopped;
use crate::wire::messages::find_coordinator::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use crate::wire::{ErrorCode, Str};
use crate::{group, transaction};

const BATCHED: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(
    call: &Call,
    request: FindCoordinatorRequest,
) -> Result<FindCoordinatorResponse, Stopped> {
    match request.key_type {
        GROUP => call.shard.ensure_topic(group::Coordinator::TOPIC).await?,
        TRANSACTION => call.shard.ensure_topic(transaction::Coordinator::TOPIC).await?,
        _ => {}
    }
    let image = call.shard.image();
    let find = |key| match request.key_type {
        GROUP => find::<group::Coordinator>(&image, &call.listener, key),
        TRANSACTION => find::<transaction::Coordinator>(&image, &call.listener, key),
        SHARE => refuse(key, ErrorCode::InvalidRequest, "this broker does not support share groups"),
        _ => refuse(key, ErrorCode::InvalidRequest, "the key type is unknown"),
    };
    if call.version >= BATCHED {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return Ok(FindCoordinatorResponse { coordinators, ..Default::default() });
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    Ok(FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() })
}

fn find<M: Machine>(image: &Image, listener: &str, key: Str) -> Coordinator {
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
