//! DescribeClientQuotas (KIP-546): the quotas of the entities that match a filter.

use crate::api::RequestContext;
use crate::controller::ApiError;
use crate::quota::entities::{self, ClientQuotaFilter};
use crate::shard::Stopped;
use crate::wire::messages::describe_client_quotas::{
    DescribeClientQuotasRequest, DescribeClientQuotasResponse, EntryData,
};

pub async fn handle(
    context: &RequestContext,
    request: DescribeClientQuotasRequest,
) -> Result<DescribeClientQuotasResponse, Stopped> {
    let outcome = describe(context, &request);
    let (error_code, error_message) = ApiError::status(&outcome);
    Ok(DescribeClientQuotasResponse {
        error_code,
        error_message,
        entries: outcome.ok(),
        ..Default::default()
    })
}

fn describe(
    context: &RequestContext,
    request: &DescribeClientQuotasRequest,
) -> Result<Vec<EntryData>, ApiError> {
    let filter = ClientQuotaFilter::new(&request.components, request.strict)?;
    let image = context.shard.core.image();
    let found = image.client_quotas().iter().filter(|(entity, _)| filter.matches(entity));
    Ok(found
        .map(|(entity, values)| EntryData { entity: entities::parts(entity), values: values.into() })
        .collect())
}
