//! Lists a partition's active producers, for DescribeProducers (KIP-664).

use std::rc::Rc;

use super::LogLookups;
use crate::metadata::PartitionId;
use crate::shard::core::{Ask, Handler, ReplyTo, Stopped};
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
        let partitions: Vec<_> =
            partitions.into_iter().map(|(id, ())| self.replicas.get_opened(id)).collect();
        self.core.spawn(async move {
            let mut answers = Vec::with_capacity(partitions.len());
            for opened in partitions {
                let opened = opened.await;
                answers
                    .push(opened.and_then(|partition| {
                        partition.with_replica(|replica| replica.producers.describe())
                    }));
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
