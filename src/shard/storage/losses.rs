//! Tells the controller of replicas that can no longer be counted on, until it has heard.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::metadata::PartitionId;
use crate::shard::hosted::{Handle, State};
use crate::shard::{Responder, Shard};
use crate::wire::ErrorCode;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineTopic};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_PER_REQUEST: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    /// The replica is out of service until a restart.
    Offline,
    /// Its log lacks records that it once had. It can catch up again.
    Records,
}

/// The reports that are owed, each with whoever waits for it. `None` while no task is sending them.
pub(super) type Losses = RefCell<Option<BTreeMap<(Loss, PartitionId), Responder<()>>>>;

impl Shard {
    /// Returns the state before. A sole replica is not reported, since no other could lead in its place.
    pub(super) fn take_offline(self: &Rc<Self>, handle: &Handle) -> State {
        let id = handle.borrow().id;
        if self.is_replicated(id) {
            drop(self.report_loss(Loss::Offline, id));
        }
        self.transition(handle, State::Offline)
    }

    pub(super) fn is_replicated(&self, id: PartitionId) -> bool {
        self.image.borrow().partition(id).is_some_and(|partition| partition.replicas.len() > 1)
    }

    /// Whether the image has this broker's replica as one that holds all committed records, or the most of them.
    pub(in crate::shard) fn could_be_elected(&self, id: PartitionId) -> bool {
        let (image, me) = (self.image.borrow(), self.config.node_id);
        let partition = image.partition(id);
        partition
            .is_some_and(|it| it.isr.contains(&me) || it.eligible.contains(&me) || it.last_leader == Some(me))
    }

    /// The future resolves when this broker's image shows what the controller has made of it.
    pub(super) fn report_loss(
        self: &Rc<Self>,
        loss: Loss,
        id: PartitionId,
    ) -> impl Future<Output = ()> + use<> {
        let (waiter, heard) = Responder::new();
        let mut losses = self.storage.losses.borrow_mut();
        if losses.is_none() {
            self.spawn(self.clone().send_losses());
        }
        losses.get_or_insert_default().insert((loss, id), waiter);
        async move { heard.await.unwrap_or(()) }
    }

    async fn send_losses(self: Rc<Self>) {
        while let Some((loss, partitions)) = self.next_losses() {
            let request = OfflineReplicasRequest {
                broker_id: self.config.node_id,
                broker_epoch: self.broker_epoch().unwrap_or(-1),
                topics: partitions.chunk_by(|a, b| a.topic == b.topic).map(topic).collect(),
                is_rebuilding: loss == Loss::Records,
                ..Default::default()
            };
            match self.ask_controller(request, TIMEOUT).await {
                Ok(response) if response.error_code == ErrorCode::None => {
                    self.await_index(response.metadata_index.try_into().unwrap_or(0)).await;
                    let mut losses = self.storage.losses.borrow_mut();
                    let waiters =
                        partitions.into_iter().filter_map(|id| losses.as_mut()?.remove(&(loss, id)));
                    waiters.for_each(|waiter| waiter.send(()));
                }
                _ => self.runtime.sleep(RETRY_DELAY).await,
            }
        }
        self.storage.losses.take();
    }

    fn next_losses(&self) -> Option<(Loss, Vec<PartitionId>)> {
        let losses = self.storage.losses.borrow();
        let owed = losses.as_ref().filter(|_| !self.is_stopping())?.keys();
        let &(loss, _) = owed.clone().next()?;
        Some((loss, owed.filter(|it| it.0 == loss).map(|it| it.1).take(MAX_PER_REQUEST).collect()))
    }
}

fn topic(partitions: &[PartitionId]) -> OfflineTopic {
    OfflineTopic { topic_id: partitions[0].topic, partitions: partitions.iter().map(|id| id.index).collect() }
}
