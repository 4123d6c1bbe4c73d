//! Offsets that are committed inside a transaction, on the core of their group (KIP-447).

use std::rc::Rc;

use super::{Coordinated, Coordinators};
use crate::coordinator::ProducerIdAndEpoch;
use crate::coordinator::StateMachine;
use crate::coordinator::group::{CommitOffsets, GroupCoordinator};
use crate::metadata::PartitionId;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::TransactionVerification;
use crate::wire::ErrorCode;

/// A TxnOffsetCommit, for the core that owns its group's partition of `__consumer_offsets`.
pub struct CommitInTransaction {
    partition: PartitionId,
    verification: TransactionVerification,
    producer: ProducerIdAndEpoch,
    commit: Box<CommitOffsets>,
}

impl Ask for CommitInTransaction {
    type Reply = Coordinated<Vec<ErrorCode>>;
}

impl Handler<CommitInTransaction> for Coordinators {
    fn handle(self: &Rc<Self>, message: CommitInTransaction, reply: ReplyTo<CommitInTransaction>) {
        let coordinators = self.clone();
        self.core.spawn(async move {
            let outcome = coordinators.verify_and_commit(message).await;
            reply.send(outcome.map_err(error_for_members));
        });
    }
}

impl Coordinators {
    /// One code for each partition of the commit, in order.
    pub async fn commit_in_transaction(
        &self,
        verification: TransactionVerification,
        producer: ProducerIdAndEpoch,
        commit: CommitOffsets,
    ) -> Result<Coordinated<Vec<ErrorCode>>, Stopped> {
        let partition = GroupCoordinator::partition_of(&self.core.image(), &commit.request.group_id);
        let Some((partition, owner)) = partition.and_then(|id| Some((id, self.core.owner(id)?))) else {
            return Ok(Err(ErrorCode::NotCoordinator));
        };
        let commit = Box::new(commit);
        self.sender.ask(owner, CommitInTransaction { partition, verification, producer, commit }).await
    }

    async fn verify_and_commit(&self, message: CommitInTransaction) -> Coordinated<Vec<ErrorCode>> {
        let CommitInTransaction { partition: id, verification, producer, commit } = message;
        let partition = self.replicas.get_opened(id).await?;
        let _turn = self.replicas.verify_offset_commit(&partition, producer, &verification).await?;
        self.groups.ask(Some(id), *commit).await.unwrap_or(Err(ErrorCode::NotCoordinator))
    }
}

/// A group's members do not expect a partition's errors.
fn error_for_members(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        ErrorCode::UnknownTopicOrPartition => ErrorCode::CoordinatorNotAvailable,
        code => code,
    }
}
