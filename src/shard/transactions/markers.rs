//! Writes markers to the partitions that this broker leads.

use std::rc::Rc;

use super::gates::Gate;
use crate::metadata::{OFFSETS_TOPIC, PartitionId};
use crate::partition::producers::{AppendOrigin, TransactionVersion};
use crate::runtime::LocalFuture;
use crate::shard::{Ask, ByCore, Responder, Shard, Stopped};
use crate::wire::ErrorCode;
use crate::wire::batch::Marker;

#[derive(Debug, Clone, Copy)]
pub struct MarkerFor {
    pub partition: PartitionId,
    pub marker: Marker,
    pub protocol: TransactionVersion,
}

/// One request's markers for one core, each with its place in the response.
pub struct WriteMarkers(Vec<(usize, MarkerFor)>);

impl Ask for WriteMarkers {
    type Reply = Vec<(usize, ErrorCode)>;

    fn handle(self, shard: &Rc<Shard>, reply: Responder<Self::Reply>) {
        let writes: Vec<_> = self.0.into_iter().map(|(place, it)| (place, shard.write_marker(it))).collect();
        shard.spawn(async move {
            let mut codes = Vec::with_capacity(writes.len());
            for (place, written) in writes {
                codes.push((place, written.await.err().unwrap_or(ErrorCode::None)));
            }
            reply.send(codes);
        });
    }
}

impl Shard {
    /// Sends each marker to its partition's owner at the call. Resolves to their codes in order, once they
    /// have committed. One that has already failed stays so.
    pub fn write_markers<I: Iterator<Item = Result<MarkerFor, ErrorCode>>>(
        self: &Rc<Self>,
        markers: I,
    ) -> LocalFuture<Result<Vec<ErrorCode>, Stopped>> {
        let (mut codes, mut by_owner) = (Vec::new(), ByCore::default());
        for (place, marker) in markers.enumerate() {
            let routed =
                marker.map(|it| by_owner.push(self.owner(it.partition).unwrap_or(self.core()), (place, it)));
            codes.push(routed.err().unwrap_or(ErrorCode::RequestTimedOut));
        }
        let by_owner = by_owner.ending_with(self.core()).into_iter();
        let asked: Vec<_> = by_owner.map(|(owner, markers)| self.ask(owner, WriteMarkers(markers))).collect();
        Box::pin(async move {
            for owned in asked {
                owned.await?.into_iter().for_each(|(place, code)| codes[place] = code);
            }
            Ok(codes)
        })
    }

    fn write_marker(self: &Rc<Self>, it: MarkerFor) -> LocalFuture<Result<(), ErrorCode>> {
        let MarkerFor { partition, marker, protocol } = it;
        let gate = self.transactions.gates.open(partition, marker.producer_id);
        gate.markers.update(|count| count + 1);
        if self.hosted(partition).is_ok_and(|hosted| hosted.borrow().name.topic == OFFSETS_TOPIC) {
            let (shard, turn, (reply, written)) = (self.clone(), gate.take_turn(), Responder::new());
            self.spawn(async move {
                let (_turn, _gate): (_, Rc<Gate>) = (turn.await, gate);
                reply.send(shard.mark_offsets(it).await);
            });
            return Box::pin(async { written.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower)) });
        }
        if self.ends_nothing_in_an_import(partition) {
            return Box::pin(async { Ok(()) });
        }
        let (batch, timeout) =
            (marker.to_batch(self.runtime.unix_ms()), self.config.transaction.log.write_timeout);
        let appended = self.append(partition, batch, AppendOrigin::Marker(protocol), timeout);
        Box::pin(async { appended.await.map(drop) })
    }

    /// The transaction's writes were refused, and its marker would take the offset of one of the source's records.
    fn ends_nothing_in_an_import(&self, partition: PartitionId) -> bool {
        self.hosted(partition).is_ok_and(|handle| {
            let mut hosted = handle.borrow_mut();
            hosted.config.is_importing
                && hosted.state.leader().is_ok_and(|it| it.producers.transactions.first_unstable().is_none())
        })
    }

    /// The group coordinator writes this log, and would reload if it refused a batch. So the check comes first.
    async fn mark_offsets(
        self: &Rc<Self>,
        MarkerFor { partition, marker, protocol }: MarkerFor,
    ) -> Result<(), ErrorCode> {
        let handle = self.opened(partition).await?;
        handle.borrow_mut().state.leader()?.producers.check_marker(marker, protocol)?;
        match self.ask_coordinator(Some(partition), marker).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(ErrorCode::NotLeaderOrFollower),
        }
    }
}
