//! Leader hints in Produce and Fetch responses (KIP-951). A client that has come to the wrong broker is told
//! the leader and its address, which spares it a Metadata request.

use crate::api::RequestContext;
use crate::metadata::{BrokerId, NO_LEADER};
use crate::wire::{Str, Uuid};

pub struct LeaderHints<'a> {
    context: &'a RequestContext,
    named: Vec<BrokerId>,
}

impl<'a> LeaderHints<'a> {
    pub fn new(context: &'a RequestContext) -> Self {
        Self { context, named: Vec::new() }
    }

    /// A partition's leader and leader epoch. A request gives the topic's name or its id, and leaves the
    /// other empty.
    pub fn of(&mut self, name: &str, topic_id: Uuid, index: i32) -> (BrokerId, i32) {
        let image = self.context.shard.core.image();
        let topic = image.topic(name).or_else(|| image.topic_by_id(topic_id));
        let Some(partition) = topic.and_then(|topic| topic.partition(index)) else { return (NO_LEADER, -1) };
        if !self.named.contains(&partition.leader) {
            self.named.push(partition.leader);
        }
        (partition.leader, partition.leader_epoch)
    }

    /// The id, host, port and rack of each leader that `of` has returned, on the client's listener.
    pub fn endpoints<T>(self, describe: impl Fn(BrokerId, Str, i32, Option<Str>) -> T) -> Vec<T> {
        let endpoint = |id| {
            let image = self.context.shard.core.image();
            let broker = image.broker(id)?;
            let endpoint = broker.endpoint(&self.context.listener)?;
            Some(describe(id, endpoint.host.clone(), endpoint.port.into(), broker.rack.clone()))
        };
        self.named.iter().copied().filter_map(endpoint).collect()
    }
}
