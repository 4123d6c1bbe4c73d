//! The requests of one transactional producer, in either protocol.

use std::collections::BTreeMap;

use super::{Router, Subject, Topics, group_of};
use crate::coordinator::ProducerIdAndEpoch as Identity;
use crate::partition::producers::TransactionVersion;
use crate::simulation::ledger::Place;
use crate::simulation::workload::{Clients, Retry, producer};
use crate::wire::batch::{BatchBuilder, Compression};
use crate::wire::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::wire::messages::add_partitions_to_txn::{AddPartitionsToTxnRequest, AddPartitionsToTxnTopic};
use crate::wire::messages::end_txn::EndTxnRequest;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::produce::PartitionProduceData;
use crate::wire::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use crate::wire::{ApiKey, ErrorCode, Request, Str};

pub const TIMEOUT_MS: i32 = 900;
const OLD_VERSIONS: [(ApiKey, i16); 4] = [
    (ApiKey::Produce, 11),
    (ApiKey::AddPartitionsToTxn, 3),
    (ApiKey::TxnOffsetCommit, 4),
    (ApiKey::EndTxn, 4),
];
const REFUSALS: [ErrorCode; 5] = [
    ErrorCode::ProducerFenced,
    ErrorCode::InvalidProducerEpoch,
    ErrorCode::InvalidProducerIdMapping,
    ErrorCode::InvalidTxnState,
    ErrorCode::TransactionAbortable,
];

/// The request was refused, or the producer has given up on it. It may still take effect.
pub struct Failed;

pub struct Producer<'a> {
    router: Router<'a>,
    topics: Topics,
    id: Str,
    protocol: TransactionVersion,
    identity: Identity,
    sequences: BTreeMap<Place, i32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Retries {
    Endless,
    /// So that an abort can overtake a write.
    Few,
}

impl<'a> Producer<'a> {
    /// Fences whoever had the id.
    pub async fn start(clients: &'a Clients, topics: Topics, id: Str, protocol: TransactionVersion) -> Self {
        let (router, sequences) = (Router::new(clients), BTreeMap::new());
        let mut producer = Self { router, topics, id, protocol, identity: Identity::NONE, sequences };
        assert!(producer.bump().await.is_ok(), "a new producer is refused");
        producer
    }

    pub async fn bump(&mut self) -> Result<(), Failed> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: TIMEOUT_MS,
            producer_id: self.identity.id,
            producer_epoch: self.identity.epoch,
        };
        let response = self.ask(self.coordinator(), &request, Retries::Endless, |it| it.error_code).await?;
        self.take_identity(response.producer_id, response.producer_epoch);
        Ok(())
    }

    pub async fn write(&mut self, transaction: usize, place: Place, key: u8) -> Result<(), Failed> {
        if self.protocol == TransactionVersion::SameEpoch {
            self.add(transaction, place).await?;
        }
        match place {
            Place::Offsets => self.commit_offset(transaction).await,
            _ => self.produce(transaction, place, key).await,
        }
    }

    pub async fn end(&mut self, committed: bool) -> Result<(), Failed> {
        let Identity { id: producer_id, epoch: producer_epoch } = self.identity;
        let request =
            EndTxnRequest { transactional_id: self.id.clone(), producer_id, producer_epoch, committed };
        let response = self.ask(self.coordinator(), &request, Retries::Endless, |it| it.error_code).await?;
        if self.protocol == TransactionVersion::Bumping {
            self.take_identity(response.producer_id, response.producer_epoch);
        }
        Ok(())
    }

    async fn add(&mut self, transaction: usize, place: Place) -> Result<(), Failed> {
        let (Identity { id: producer_id, epoch: producer_epoch }, id) = (self.identity, self.id.clone());
        if place == Place::Offsets {
            let group_id = group_of(transaction);
            let request =
                AddOffsetsToTxnRequest { transactional_id: id, producer_id, producer_epoch, group_id };
            return self.ask(self.coordinator(), &request, Retries::Few, |it| it.error_code).await.map(drop);
        }
        let (name, _, index) = self.topics.locate(place);
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: id,
            v3_and_below_producer_id: producer_id,
            v3_and_below_producer_epoch: producer_epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic { name: name.into(), partitions: vec![index] }],
            ..Default::default()
        };
        let added = self.ask(self.coordinator(), &request, Retries::Few, |it| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
        added.await.map(drop)
    }

    async fn produce(&mut self, transaction: usize, place: Place, key: u8) -> Result<(), Failed> {
        let (clients, Identity { id, epoch }) = (self.router.connections.clients, self.identity);
        let (name, topic_id, index) = self.topics.locate(place);
        let sequence = *self.sequences.entry(place).and_modify(|last| *last += 1).or_default();
        let mut batch =
            BatchBuilder::new(Compression::None).transactional(id, epoch).producer(id, epoch, sequence);
        batch.push(clients.runtime.unix_ms(), Some(&[key]), Some(&transaction.to_be_bytes()));
        let data = PartitionProduceData { index, records: Some(batch.finish().to_bytes()) };
        let mut request = producer::request(clients, topic_id, vec![data]);
        request.transactional_id = Some(self.id.clone());
        request.topic_data[0].name = name.into();
        let written = self.ask(Subject::Partition(topic_id, index), &request, Retries::Few, |it| {
            it.responses[0].partition_responses[0].error_code
        });
        written.await.map(drop)
    }

    async fn commit_offset(&mut self, transaction: usize) -> Result<(), Failed> {
        let (name, topic_id, partition_index) = self.topics.locate(Place::Offsets);
        let committed_offset = transaction as i64;
        let partitions =
            vec![TxnOffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }];
        let request = TxnOffsetCommitRequest {
            transactional_id: self.id.clone(),
            group_id: group_of(transaction),
            producer_id: self.identity.id,
            producer_epoch: self.identity.epoch,
            topics: vec![TxnOffsetCommitRequestTopic { name: name.into(), topic_id, partitions }],
            ..Default::default()
        };
        let group = Subject::Group(group_of(transaction));
        self.ask(group, &request, Retries::Few, |it| it.topics[0].partitions[0].error_code).await.map(drop)
    }

    async fn ask<R: Request>(
        &mut self,
        subject: Subject,
        request: &R,
        retries: Retries,
        code_of: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, Failed> {
        let (clients, id, identity) = (self.router.connections.clients, &self.id, self.identity);
        let limits = if self.protocol == TransactionVersion::SameEpoch { &OLD_VERSIONS[..] } else { &[] };
        loop {
            let asked = self.router.visit(&subject, async |connection| {
                limits.iter().for_each(|&(api, version)| connection.speak_only(api, version));
                let response = connection.call(request).await?;
                let code = code_of(&response);
                tracing::debug!("{id} as {identity:?}: {} gets {code}", R::KEY);
                match code {
                    _ if REFUSALS.contains(&code) => Ok(Err(Failed)),
                    // The second comes from a deposed leader.
                    ErrorCode::ConcurrentTransactions | ErrorCode::OutOfOrderSequenceNumber => Err(Retry),
                    _ => clients.succeeded(code).map(|()| Ok(response)),
                }
            });
            match asked.await {
                Ok(outcome) => return outcome,
                Err(Retry) if retries == Retries::Few && clients.rng().u8(..4) == 0 => return Err(Failed),
                Err(Retry) => {}
            }
        }
    }

    fn coordinator(&self) -> Subject {
        Subject::Transaction(self.id.clone())
    }

    fn take_identity(&mut self, id: i64, epoch: i16) {
        self.identity = Identity { id, epoch };
        self.sequences.clear();
    }
}
