//! Finds the transactions that have not ended.

use super::{ClientError, Cluster, ClusterError};
use crate::wire::Str;
use crate::wire::messages::describe_transactions::{DescribeTransactionsRequest, TransactionState};
use crate::wire::messages::list_transactions::ListTransactionsRequest;

const OPEN: [&str; 4] = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"];

impl Cluster {
    /// Those that this login may describe. Kafka lists none before 3.0.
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
