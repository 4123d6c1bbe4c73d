//! What brokers ask for themselves.

use std::ops::Range;

use super::decision::{Command, Decision, Refusal};
use crate::metadata::records::{PartitionState, PartitionsRecord, ProducerIdsRecord};
use crate::metadata::{Broker, BrokerId, Endpoint, Partition, Record, Topic};
use crate::wire::{ErrorCode, Str};

const PRODUCER_ID_BLOCK: i64 = 1000;

/// Starts a broker's next life.
#[derive(Debug, Clone)]
pub struct RegisterBroker {
    pub id: BrokerId,
    pub rack: Option<Str>,
    pub endpoints: Vec<Endpoint>,
}

impl Command for RegisterBroker {
    type Reply = ();

    fn decide(self, decision: &mut Decision<'_>) -> Result<(), Refusal> {
        let Self { id, rack, endpoints } = self;
        decision.record(Record::Broker(Broker {
            id,
            epoch: decision.index as i64,
            rack,
            endpoints,
            ..Broker::default()
        }));
        let before = decision.image().clone();
        for record in before.topics().filter_map(|topic| next_leader_epochs(topic, id)) {
            decision.record(record);
        }
        Ok(())
    }
}

/// A leader that restarts may have lost records. A new epoch is how their readers find out.
fn next_leader_epochs(topic: &Topic, leader: BrokerId) -> Option<Record> {
    let partitions: Vec<_> = topic
        .iter()
        .filter(|(_, partition)| partition.leader == leader)
        .map(|(id, partition)| {
            let (leader_epoch, partition_epoch) = (partition.leader_epoch + 1, partition.partition_epoch + 1);
            PartitionState::new(id.index, &Partition { leader_epoch, partition_epoch, ..partition.clone() })
        })
        .collect();
    (!partitions.is_empty())
        .then_some(Record::Partitions(PartitionsRecord { topic_id: topic.id, partitions }))
}

/// Takes a block of producer ids that nobody else has had, or will.
#[derive(Debug)]
pub struct AllocateProducerIds;

impl Command for AllocateProducerIds {
    type Reply = Range<i64>;

    fn decide(self, decision: &mut Decision<'_>) -> Result<Range<i64>, Refusal> {
        let first = decision.image().next_producer_id();
        let next_producer_id = first
            .checked_add(PRODUCER_ID_BLOCK)
            .ok_or_else(|| Refusal::new(ErrorCode::UnknownServerError, "No producer ids are left."))?;
        decision.record(Record::ProducerIds(ProducerIdsRecord { next_producer_id }));
        Ok(first..next_producer_id)
    }
}
