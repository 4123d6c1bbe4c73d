//! JoinCore, which is Millrace's own: a follower asks for its connection to be served by one core of the
//! leader. The connection moves once the response has been written, and only on the first such request.

use crate::api::{RequestContext, TargetCore};
use crate::runtime::CoreId;
use crate::shard::Stopped;
use crate::wire::messages::join_core::{JoinCoreRequest, JoinCoreResponse};

pub async fn handle(context: &RequestContext, request: JoinCoreRequest) -> Result<JoinCoreResponse, Stopped> {
    if !context.is_follower {
        let core = CoreId(request.core.unsigned_abs() as usize % context.shard.core.cores().len());
        context.target_core.set(Some(TargetCore::Joined(core)));
    }
    Ok(JoinCoreResponse::default())
}
