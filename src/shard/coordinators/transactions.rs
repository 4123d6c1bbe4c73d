//! Routes requests to this broker's transaction coordinators. Kafka's `TransactionCoordinator` (KIP-98).

use std::rc::Rc;

use super::runtime::CoordinatorRequest;
use super::{Coordinated, Coordinators};
use crate::coordinator::transaction::{NO_PRODUCER_ID_YET, TransactionCoordinator};
use crate::coordinator::{Operation, ProducerIdAndEpoch, StateMachine};
use crate::shard::core::{Handler, ReplyTo, Stopped};
use crate::shard::replicas::VerifyTransaction;
use crate::wire::ErrorCode;

pub type TransactionRequest = CoordinatorRequest<TransactionCoordinator>;

impl Handler<VerifyTransaction> for Coordinators {
    fn handle(
        self: &Rc<Self>,
        VerifyTransaction(request): VerifyTransaction,
        reply: ReplyTo<VerifyTransaction>,
    ) {
        let asked = self.ask_transaction(&request.transactional_id.clone(), *request);
        self.core.spawn(async move {
            if let Ok(answer) = asked.await {
                reply.send(answer);
            }
        });
    }
}

impl Coordinators {
    /// Asks the coordinator of a transactional id, if it is on this broker. The request is sent at the call.
    pub fn ask_transaction<O: Operation<StateMachine = TransactionCoordinator>>(
        &self,
        id: &str,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        let partition = TransactionCoordinator::partition_of(&self.core.borrow_image(), id);
        let asked = (!id.is_empty()).then(|| self.transactions.ask(partition, operation));
        async move {
            match asked {
                Some(asked) => asked.await,
                None => Ok(Err(ErrorCode::InvalidRequest)),
            }
        }
    }

    /// For an operation that now and then needs a new producer id. `operation` is given one only then.
    pub async fn ask_for_producer<O>(
        &self,
        id: &str,
        operation: impl Fn(Option<i64>) -> O,
    ) -> Result<Result<ProducerIdAndEpoch, ErrorCode>, Stopped>
    where
        O: Operation<StateMachine = TransactionCoordinator, Output = Result<ProducerIdAndEpoch, ErrorCode>>,
    {
        let answer = match self.ask_transaction(id, operation(None)).await? {
            Ok(Err(NO_PRODUCER_ID_YET)) => {
                let producer_id = self.cluster.controller.new_producer_id().await;
                self.ask_transaction(id, operation(producer_id)).await?
            }
            answer => answer,
        };
        Ok(answer.flatten())
    }
}
