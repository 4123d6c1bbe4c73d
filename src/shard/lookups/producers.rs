//! Lists a partition's active producers, for DescribeProducers (KIP-664).

use std::rc::Rc;

use super::LogLookups;
use crate::metadata::PartitionId;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
use crate::shard::replicas::PartitionRef;
use crate::wire::ErrorCode;
use crate::wire::messages::describe_producers::ProducerState;

type Producers = Result<Vec<ProducerState>, ErrorCode>;

/// One request's partitions on one core.
pub struct DescribeProducers(Vec<(PartitionId, ())>);

impl Ask for DescribeProducers {
    type Reply = Vec<Producers>;
}

impl Handler<DescribeProducers> for LogLookups {
    fn handle(
        self: &Rc<Self>,
        DescribeProducers(partitions): DescribeProducers,
        reply: ReplyTo<DescribeProducers>,
    ) {
        let describe =
            async |partition: PartitionRef| partition.with_replica(|replica| replica.producers.describe());
        let partitions: Vec<_> =
            partitions.into_iter().map(|(id, ())| self.replicas.with_opened(id, describe)).collect();
        self.core.spawn(async move {
            let mut answers = Vec::with_capacity(partitions.len());
            for described in partitions {
                answers.push(described.await);
            }
            reply.send(answers);
        });
    }
}

impl LogLookups {
    /// Answers for each partition, in order. One that is already an error keeps that error.
    pub async fn describe_producers(
        &self,
        partitions: impl Iterator<Item = Result<PartitionId, ErrorCode>>,
    ) -> Result<Vec<Producers>, Stopped> {
        let partitions = partitions.map(|id| id.map(|id| (id, ()))).collect();
        self.core.ask_owners(&*self.sender, partitions, DescribeProducers).await
    }
}
