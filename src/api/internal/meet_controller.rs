//! MeetController: tells a controller with an empty log whether this one has a log.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::meet_controller::{MeetControllerRequest, MeetControllerResponse};

pub async fn handle(call: &Call, request: MeetControllerRequest) -> Result<MeetControllerResponse, Stopped> {
    Ok(call.shard.meet_controller(request).await)
}
