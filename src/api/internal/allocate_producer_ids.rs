//! AllocateProducerIds (KIP-730): a broker takes a block of ids for its producers.

use crate::api::RequestContext;
use crate::shard::Stopped;
use crate::wire::messages::allocate_producer_ids::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};

pub async fn handle(
    context: &RequestContext,
    request: AllocateProducerIdsRequest,
) -> Result<AllocateProducerIdsResponse, Stopped> {
    Ok(context.shard.cluster.controller.command(request, 0).await?.unwrap_or_else(Into::into))
}
