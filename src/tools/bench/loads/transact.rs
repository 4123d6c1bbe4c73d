//! Producers that commit one small transaction after another.
//!
//! They use version 2 of the transaction protocol (KIP-890): a produce adds its partition to the transaction, and
//! each end bumps the epoch, so every batch starts at sequence 0.

use std::num::NonZeroU32;
use std::rc::Rc;

use super::{LOAD_TIMEOUT, encode_batch, random_value, run_clients};
use crate::client::{Cluster, ClusterError, ClusterMetadata, CoordinatorType};
use crate::wire::Str;
use crate::wire::batch::{BatchBuilder, Compression};

const VALUE_SIZE: usize = 100;

#[derive(clap::Args, Clone, Copy)]
pub struct TransactLoad {
    /// Their transactional ids are producer-0, producer-1 and so on
    #[arg(long, value_name = "N")]
    producers: u32,
    /// Transactions for each producer
    #[arg(long, value_name = "N")]
    rounds: u32,
    /// Aborts every Nth of them
    #[arg(long, value_name = "N")]
    abort_every: Option<NonZeroU32>,
}

impl TransactLoad {
    pub async fn run(self, cluster: &Cluster, metadata: ClusterMetadata) -> Result<(), ClusterError> {
        let metadata = Rc::new(metadata);
        let producers = (0..self.producers)
            .map(|number| self.run_producer(cluster.with_own_connections(), metadata.clone(), number));
        run_clients(cluster, producers).await.map(drop)
    }

    async fn run_producer(
        self,
        client: Cluster,
        metadata: Rc<ClusterMetadata>,
        number: u32,
    ) -> Result<(), ClusterError> {
        let id = Str::from(format!("producer-{number}"));
        let init = async || {
            let coordinator = client.find_coordinator(CoordinatorType::Transaction, &id).await?;
            let producer = client.init_transactions(&coordinator, &id, LOAD_TIMEOUT).await?;
            Ok((coordinator, producer))
        };
        let (coordinator, mut producer) = client.retrying(init).await?;
        let value = random_value(VALUE_SIZE);
        for round in 1..=self.rounds {
            let builder = BatchBuilder::new(Compression::None).transactional(producer.id, producer.epoch);
            let batch = encode_batch(builder, client.runtime.unix_ms(), [0], &value);
            for topic in &metadata.topics {
                // A broker may refuse while the markers of the previous transaction are on their way.
                client
                    .retrying(async || client.produce_to_each(&metadata, topic, &batch, Some(&id)).await)
                    .await?;
            }
            let commits = self.abort_every.is_none_or(|every| round % every != 0);
            producer = client.end_transaction(&coordinator, &id, producer, commits).await?;
        }
        Ok(())
    }
}
