//! ReportLogEnds, which is Millrace's own: a broker reports its log end offsets, for an election in which no
//! replica is in the ISR (KIP-966's unclean recovery).

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::report_log_ends::{ReportLogEndsRequest, ReportLogEndsResponse};

pub async fn handle(
    context: &RequestContext,
    request: ReportLogEndsRequest,
) -> Result<ReportLogEndsResponse, Stopped> {
    Ok(context.shard.cluster.controller.command(request, 0).await?.unwrap_or_else(Into::into))
}
