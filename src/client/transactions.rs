//! Requests to transaction coordinators: starting a producer, committing, and listing open transactions.

use std::time::Duration;

use super::{ClientError, Cluster, ClusterError, ProducerIdAndEpoch};
use crate::config::Endpoint;
use crate::wire::Str;
use crate::wire::messages::describe_transactions::{DescribeTransactionsRequest, TransactionState};
use crate::wire::messages::end_txn::EndTxnRequest;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::list_transactions::ListTransactionsRequest;

const OPEN: [&str; 4] = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"];

impl Cluster {
    /// Fences any earlier producer that has this transactional id.
    pub async fn init_transactions(
        &self,
        coordinator: &Endpoint,
        transactional_id: &Str,
        timeout: Duration,
    ) -> Result<ProducerIdAndEpoch, ClusterError> {
        let request = InitProducerIdRequest {
            transactional_id: Some(transactional_id.clone()),
            transaction_timeout_ms: timeout.as_millis() as i32,
            ..Default::default()
        };
        ProducerIdAndEpoch::from_response(&self.ask(coordinator, &request).await?)
    }

    /// Returns the id and epoch for the next transaction, as version 2 of the protocol (KIP-890) gives them.
    pub async fn end_transaction(
        &self,
        coordinator: &Endpoint,
        transactional_id: &Str,
        producer: ProducerIdAndEpoch,
        committed: bool,
    ) -> Result<ProducerIdAndEpoch, ClusterError> {
        let request = EndTxnRequest {
            transactional_id: transactional_id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            committed,
        };
        let response = self.ask(coordinator, &request).await?;
        ClusterError::check(response.error_code, None, || {
            format!("end the transaction of {transactional_id:?}")
        })?;
        Ok(ProducerIdAndEpoch { id: response.producer_id, epoch: response.producer_epoch })
    }

    /// The open transactions that this principal may describe. Kafka lists none before 3.0.
    pub async fn open_transactions(&self) -> Result<Vec<TransactionState>, ClusterError> {
        let list =
            ListTransactionsRequest { state_filters: OPEN.map(Str::new_static).into(), ..Default::default() };
        let mut open = Vec::new();
        for broker in self.metadata(&[]).await?.brokers.values() {
            let listed = match self.ask(broker, &list).await {
                Err(ClusterError::Unreachable { error: ClientError::Unsupported(_), .. }) => continue,
                listed => listed?,
            };
            ClusterError::check(listed.error_code, None, || "list the transactions".into())?;
            let transactional_ids = listed
                .transaction_states
                .into_iter()
                .map(|transaction| transaction.transactional_id)
                .collect();
            for transaction in
                self.ask(broker, &DescribeTransactionsRequest { transactional_ids }).await?.transaction_states
            {
                ClusterError::check(transaction.error_code, None, || {
                    format!("describe the transaction of {:?}", transaction.transactional_id)
                })?;
                open.push(transaction);
            }
        }
        Ok(open)
    }
}
