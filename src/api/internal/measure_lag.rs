//! MeasureLag, which is Millrace's own: a group coordinator asks a leader how much lies beyond its groups'
//! committed offsets.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::measure_lag::{MeasureLagRequest, MeasureLagResponse};

pub async fn handle(
    context: &RequestContext,
    request: MeasureLagRequest,
) -> Result<MeasureLagResponse, Stopped> {
    Ok(MeasureLagResponse {
        backlogs: context.shard.lookups.find_backlogs(&request.positions).await?,
        ..Default::default()
    })
}
