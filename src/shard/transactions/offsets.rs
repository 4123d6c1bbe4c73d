//! Offsets that are committed inside a transaction, on the core of their group.

use std::rc::Rc;

use super::Enrolment;
use crate::coordinator::group::{self, CommitOffsets};
use crate::coordinator::{ProducerIdAndEpoch, StateMachine};
use crate::metadata::PartitionId;
use crate::shard::coordinators::Coordinated;
use crate::shard::{Ask, Responder, Shard, Stopped};
use crate::wire::ErrorCode;

pub struct CommitInTransaction {
    partition: PartitionId,
    enrolment: Enrolment,
    producer: ProducerIdAndEpoch,
    commit: Box<CommitOffsets>,
}

impl Ask for CommitInTransaction {
    type Reply = Coordinated<Vec<ErrorCode>>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let owner = shard.clone();
        shard.spawn(async move { reply.send(self.run(&owner).await.map_err(for_members)) });
    }
}

impl CommitInTransaction {
    /// A producer's commits and markers take turns, so that each is judged by a log that has all before it.
    async fn run(self, shard: &Rc<Shard>) -> Coordinated<Vec<ErrorCode>> {
        let Self { partition, enrolment, producer, commit } = self;
        let handle = shard.opened(partition).await?;
        let gate = shard.gate(&handle, producer.id);
        let _turn = loop {
            handle.borrow_mut().state.leader()?.producers.check_epoch(producer.id, producer.epoch)?;
            let voucher = shard.enrol(&handle, &gate, producer, &enrolment).await?;
            let turn = gate.take_turn().await;
            if voucher.stands(&handle, &gate, producer)? {
                break turn;
            }
        };
        shard.ask_coordinator(Some(partition), *commit).await.unwrap_or(Err(ErrorCode::NotCoordinator))
    }
}

fn for_members(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        ErrorCode::UnknownTopicOrPartition => ErrorCode::CoordinatorNotAvailable,
        code => code,
    }
}

impl Shard {
    /// One code for each partition of the commit, in order.
    pub async fn commit_in_transaction(
        self: &Rc<Self>,
        enrolment: Enrolment,
        producer: ProducerIdAndEpoch,
        commit: CommitOffsets,
    ) -> Result<Coordinated<Vec<ErrorCode>>, Stopped> {
        let partition = group::GroupCoordinator::partition_of(&self.image(), &commit.request.group_id);
        let Some((partition, owner)) = partition.and_then(|id| Some((id, self.owner(id)?))) else {
            return Ok(Err(ErrorCode::NotCoordinator));
        };
        self.ask(owner, CommitInTransaction { partition, enrolment, producer, commit: Box::new(commit) })
            .await
    }
}
