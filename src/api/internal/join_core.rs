//! JoinCore, which is Millrace's own: a follower says what its connection is for, and guesses which core of the
//! leader has its partitions. The connection moves there after the first such request, and follows them from then on.

use crate::api::RequestContext;
use crate::runtime::CoreId;
use crate::shard::Stopped;
use crate::wire::messages::join_core::{JoinCoreRequest, JoinCoreResponse};

pub async fn handle(context: &RequestContext, request: JoinCoreRequest) -> Result<JoinCoreResponse, Stopped> {
    if !context.is_follower {
        let core = CoreId(request.core.unsigned_abs() as usize % context.shard.core.cores().len());
        let core = if context.shard.health.is_stuck(core) { context.shard.core.id } else { core };
        context.joined_core.set(Some(core));
    }
    Ok(JoinCoreResponse::default())
}
