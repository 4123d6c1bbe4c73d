//! MeasureLag.

use crate::api::Call;
use crate::shard::Stopped;
use crate::wire::messages::measure_lag::{MeasureLagRequest, MeasureLagResponse};

pub async fn handle(call: &Call, request: MeasureLagRequest) -> Result<MeasureLagResponse, Stopped> {
    Ok(MeasureLagResponse { backlogs: call.shard.find_backlogs(&request).await?, ..Default::default() })
}
