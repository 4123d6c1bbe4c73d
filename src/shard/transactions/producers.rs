//! What this core's partitions can tell of their producers and open transactions.

use std::rc::Rc;

use crate::metadata::PartitionId;
use crate::shard::{Ask, ByCore, Responder, Shard, Stopped};
use crate::wire::ErrorCode;
use crate::wire::messages::describe_producers::ProducerState;

type Listed = Result<Vec<ProducerState>, ErrorCode>;

/// One request's partitions on one core, each with its place in the response.
pub struct ListProducers(Vec<(usize, PartitionId)>);

impl Ask for ListProducers {
    type Reply = Vec<(usize, Listed)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let list =
            |partition| Ok(shard.hosted(partition)?.borrow_mut().state.replica()?.producers.describe());
        reply.send(self.0.into_iter().map(|(place, partition)| (place, list(partition))).collect());
    }
}

impl Shard {
    /// Answers for each partition, in order. One that has already failed stays so.
    pub async fn list_producers(
        self: &Rc<Self>,
        partitions: impl Iterator<Item = Result<PartitionId, ErrorCode>>,
    ) -> Result<Vec<Listed>, Stopped> {
        let (mut answers, mut by_owner) = (Vec::new(), ByCore::default());
        for (place, partition) in partitions.enumerate() {
            let routed =
                partition.map(|id| by_owner.push(self.owner(id).unwrap_or(self.core()), (place, id)));
            answers.push(routed.map(|()| Vec::new()));
        }
        for (owner, partitions) in by_owner {
            let listed = self.ask(owner, ListProducers(partitions)).await?;
            listed.into_iter().for_each(|(place, answer)| answers[place] = answer);
        }
        Ok(answers)
    }

    /// Taken from the partitions and not the coordinators, so that it also shows one that hangs.
    pub(in crate::shard) fn oldest_transaction_ms(&self) -> usize {
        let partitions = self.partitions.borrow();
        let open = partitions.values().filter_map(|handle| {
            handle.borrow_mut().state.leader().ok()?.producers.transactions.oldest_open_ms()
        });
        let age_ms = open.min().map_or(0, |since_ms| self.runtime.unix_ms().saturating_sub(since_ms));
        age_ms.try_into().unwrap_or(0)
    }
}
