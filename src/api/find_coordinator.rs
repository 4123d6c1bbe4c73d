//! FindCoordinator: the broker that leads a group's partition of `__consumer_offsets`.

use super::Call;
use crate::coordinator::Machine;
use crate::group;
use crate::metadata::Image;
use crate::shard::Stopped;
use crate::wire::messages::find_coordinator::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use crate::wire::{ErrorCode, Str};

const BATCHED: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

const NO_TRANSACTIONS: &str = "this broker does not support transactions";

pub async fn handle(
    call: &Call,
    request: FindCoordinatorRequest,
) -> Result<FindCoordinatorResponse, Stopped> {
    match request.key_type {
        GROUP => drop(call.shard.offsets_topic().await?),
        // Java's client replaces our message with one about authorization, so the log tells the truth.
        TRANSACTION => {
            tracing::warn!(client = ?call.client_id, "refusing a transactional client: {NO_TRANSACTIONS}")
        }
        _ => {}
    }
    let image = call.shard.image();
    let find = |key| match request.key_type {
        GROUP => find_group(&image, &call.listener, key),
        // The one code that every client takes as final. librdkafka retries the others for ever.
        TRANSACTION => refuse(key, ErrorCode::TransactionalIdAuthorizationFailed, NO_TRANSACTIONS),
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

fn find_group(image: &Image, listener: &str, key: Str) -> Coordinator {
    let leader = group::Coordinator::partition_of(image, &key)
        .and_then(|id| image.broker(image.partition(id)?.leader));
    match leader.and_then(|broker| Some((broker.id, broker.endpoint(listener)?))) {
        Some((node_id, endpoint)) => Coordinator {
            key,
            node_id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            ..Default::default()
        },
        None => {
            refuse(key, ErrorCode::CoordinatorNotAvailable, "__consumer_offsets has no leader for this group")
        }
    }
}

fn refuse(key: Str, error_code: ErrorCode, message: &'static str) -> Coordinator {
    let error_message = Some(Str::new_static(message));
    Coordinator { key, node_id: -1, host: Str::default(), port: -1, error_code, error_message }
}
