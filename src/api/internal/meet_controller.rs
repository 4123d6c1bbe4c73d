//! MeetController, which is Millrace's own: tells a controller with an empty metadata log whether this one
//! has a log, and so whether a quorum already exists.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::meet_controller::{MeetControllerRequest, MeetControllerResponse};

pub async fn handle(
    context: &RequestContext,
    request: MeetControllerRequest,
) -> Result<MeetControllerResponse, Stopped> {
    Ok(context.shard.cluster.raft.meet_controller(request).await)
}
