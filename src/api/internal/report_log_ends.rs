//! ReportLogEnds: a broker says where its logs end, for elections that have no replica in sync to go by.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::report_log_ends::{ReportLogEndsRequest, ReportLogEndsResponse};

pub async fn handle(
    context: &RequestContext,
    request: ReportLogEndsRequest,
) -> Result<ReportLogEndsResponse, Stopped> {
    Ok(context.shard.command(request, 0).await?.unwrap_or_else(Into::into))
}
