//! Producers that commit one small transaction after another.

use std::net::SocketAddr;
use std::thread::scope;

use bytes::Bytes;
use kafka_protocol::messages::*;

use crate::admin::Wait;
use crate::connection::{Connection, PATIENCE, PATIENCE_MS, check};
use crate::topics::{Topic, Topics};
use crate::{Result, batch, produce};

const VALUE_SIZE: usize = 100;
const TRANSACTION_COORDINATOR: i8 = 1;

#[derive(clap::Args)]
pub struct Transact {
    #[arg(long)]
    producers: u32,
    /// Transactions for each producer.
    #[arg(long)]
    rounds: u32,
}

struct Producer {
    connection: Connection,
    name: TransactionalId,
    id: ProducerId,
    epoch: i16,
}

impl Transact {
    pub fn run(&self, address: SocketAddr, topics: &Topics) -> Result<()> {
        scope(|scope| {
            let start = |number| scope.spawn(move || self.work(Producer::start(address, number)?, topics));
            let producers: Vec<_> = (0..self.producers).map(start).collect();
            producers.into_iter().try_for_each(|producer| producer.join().unwrap())
        })
    }

    fn work(&self, mut producer: Producer, topics: &Topics) -> Result<()> {
        let plain = batch::build([0].into_iter(), &batch::random_value(VALUE_SIZE));
        for _ in 0..self.rounds {
            let batch = batch::in_transaction(&plain, producer.id.0, producer.epoch);
            topics.iter().try_for_each(|topic| producer.write(topic, batch.clone()))?;
            producer.commit()?;
        }
        Ok(())
    }
}

impl Producer {
    fn start(address: SocketAddr, number: u32) -> Result<Self> {
        let mut connection = Connection::open(address)?;
        let name = TransactionalId(format!("producer-{number}").into());
        let find =
            FindCoordinatorRequest::default().with_key(name.0.clone()).with_key_type(TRANSACTION_COORDINATOR);
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(name.clone()))
            .with_transaction_timeout_ms(PATIENCE_MS);
        let granted = Wait::up_to(PATIENCE).retry(|| {
            connection.call(&find)?;
            let response = connection.call(&init)?;
            Ok(check(response.error_code, &name).map(|()| response))
        })?;
        Ok(Self { connection, name, id: granted.producer_id, epoch: granted.producer_epoch })
    }

    /// A broker may refuse while the markers of the transaction before are on their way.
    fn write(&mut self, topic: Topic, batch: Bytes) -> Result<()> {
        let indexes: Vec<_> = (0..topic.partitions).collect();
        let request = produce::request_to_each(&topic.name, &indexes, batch)
            .with_transactional_id(Some(self.name.clone()));
        Wait::up_to(PATIENCE).retry(|| {
            self.connection.send(&request)?;
            Ok(produce::acknowledgement(&mut self.connection))
        })
    }

    fn commit(&mut self) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(true);
        let response = self.connection.call(&request)?;
        (self.id, self.epoch) = (response.producer_id, response.producer_epoch);
        check(response.error_code, &self.name)
    }
}
