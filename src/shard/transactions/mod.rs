//! Transactions across cores and brokers: the way to their coordinators, the markers that end them, and
//! the check that keeps a write from coming after its marker.

mod courier;
mod endings;
mod enrolment;
mod gates;
mod markers;
mod offsets;
mod producers;

use std::rc::Rc;

pub use self::enrolment::Enrolment;
pub use self::markers::{MarkerFor, WriteMarkers};
pub use self::offsets::CommitInTransaction;
pub use self::producers::ListProducers;

use self::courier::Couriers;
use self::gates::Gates;
use super::coordinators::{Coordinate, Coordinated, Seat, Seated, Seats};
use super::{Shard, Stopped};
use crate::coordinator::transaction::{NO_PRODUCER_ID_YET, TransactionCoordinator};
use crate::coordinator::{Operation, ProducerIdAndEpoch, StateMachine};
use crate::wire::ErrorCode;
use crate::wire::messages::add_partitions_to_txn::AddPartitionsToTxnTransaction;
use crate::wire::messages::write_txn_markers::WritableTxnMarker;

pub type CoordinateTransaction = Coordinate<TransactionCoordinator>;

#[derive(Default)]
pub(super) struct Transactions {
    seats: Seats<TransactionCoordinator>,
    gates: Gates,
    marker_couriers: Couriers<WritableTxnMarker>,
    enrolment_couriers: Couriers<AddPartitionsToTxnTransaction>,
}

impl Seated for TransactionCoordinator {
    type Message = CoordinateTransaction;

    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.transactions.seats
    }

    async fn run_errands(shard: &Rc<Shard>, seat: &Rc<Seat<Self>>) {
        endings::run(shard, seat).await
    }
}

impl Shard {
    /// Asks the coordinator of a transactional id, if it is on this broker.
    pub fn ask_transaction<O: Operation<StateMachine = TransactionCoordinator>>(
        self: &Rc<Self>,
        id: &str,
        operation: O,
    ) -> impl Future<Output = Result<Coordinated<O::Output>, Stopped>> + use<O> {
        let partition = TransactionCoordinator::partition_of(&self.image(), id);
        let asked = (!id.is_empty()).then(|| self.ask_coordinator(partition, operation));
        async move {
            match asked {
                Some(asked) => asked.await,
                None => Ok(Err(ErrorCode::InvalidRequest)),
            }
        }
    }

    /// For an operation that now and then needs a new producer id. `operation` is given one only then.
    pub async fn ask_for_producer<O>(
        self: &Rc<Self>,
        id: &str,
        operation: impl Fn(Option<i64>) -> O,
    ) -> Result<Result<ProducerIdAndEpoch, ErrorCode>, Stopped>
    where
        O: Operation<StateMachine = TransactionCoordinator, Output = Result<ProducerIdAndEpoch, ErrorCode>>,
    {
        let answer = match self.ask_transaction(id, operation(None)).await? {
            Ok(Err(NO_PRODUCER_ID_YET)) => {
                self.ask_transaction(id, operation(self.new_producer_id().await?)).await?
            }
            answer => answer,
        };
        Ok(answer.flatten())
    }
}
