//! JoinCore. The connection moves once the reply has been written, and only the first time.

use crate::api::{Call, Destination};
use crate::runtime::CoreId;
use crate::shard::Stopped;
use crate::wire::messages::join_core::{JoinCoreRequest, JoinCoreResponse};

pub async fn handle(call: &Call, request: JoinCoreRequest) -> Result<JoinCoreResponse, Stopped> {
    if !call.is_follower {
        let core = CoreId(request.core.unsigned_abs() as usize % call.shard.cores().len());
        call.bound_for.set(Some(Destination::Joined(core)));
    }
    Ok(JoinCoreResponse::default())
}
