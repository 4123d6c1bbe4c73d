//! Hands out producer ids from blocks that the controller allocates. Kafka's `ProducerIdManager` (KIP-730).

use std::ops::Range;

use super::{ControllerChannel, IMPLICIT_REQUEST_TIMEOUT};
use crate::wire::ErrorCode;
use crate::wire::messages::allocate_producer_ids::AllocateProducerIdsRequest;

impl ControllerChannel {
    /// An id that no producer has had, or `None` if the controller cannot give this core any just now.
    pub async fn new_producer_id(&self) -> Option<i64> {
        let ids = &self.producer_ids;
        if ids.borrow().is_empty()
            && let Some(block) = self.allocate_producer_ids().await
        {
            // Another request may have got a block meanwhile. Ids are plentiful, so the rest of that one is dropped.
            ids.replace(block);
        }
        ids.borrow_mut().next()
    }

    async fn allocate_producer_ids(&self) -> Option<Range<i64>> {
        let request = AllocateProducerIdsRequest {
            broker_id: self.core.config.node_id,
            broker_epoch: self.core.broker_epoch()?,
        };
        let block = self.call(request, IMPLICIT_REQUEST_TIMEOUT).await.ok()?;
        let end = block.producer_id_start.checked_add(block.producer_id_len.into())?;
        (block.error_code == ErrorCode::None).then_some(block.producer_id_start..end)
    }
}
