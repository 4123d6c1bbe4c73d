//! Tells a client that has come to the wrong broker where to go, which spares it a Metadata request.

use super::Call;
use crate::wire::Uuid;
use crate::wire::messages::fetch::{LeaderIdAndEpoch, NodeEndpoint};

pub struct Leaders<'a> {
    call: &'a Call,
    /// Of the leaders named so far, on the client's listener.
    pub endpoints: Vec<NodeEndpoint>,
}

impl<'a> Leaders<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self { call, endpoints: Vec::new() }
    }

    /// A request names its topics either way, and leaves the other empty.
    pub fn of(&mut self, name: &str, topic_id: Uuid, index: i32) -> LeaderIdAndEpoch {
        let image = self.call.shard.image();
        let topic = image.topic(name).or_else(|| image.topic_by_id(topic_id));
        let Some(partition) = topic.and_then(|topic| topic.partition(index)) else {
            return LeaderIdAndEpoch::default();
        };
        if let Some(broker) = image.broker(partition.leader)
            && let Some(endpoint) = broker.endpoint(&self.call.listener)
            && self.endpoints.iter().all(|named| named.node_id != broker.id)
        {
            let (host, port, rack) = (endpoint.host.clone(), endpoint.port.into(), broker.rack.clone());
            self.endpoints.push(NodeEndpoint { node_id: broker.id, host, port, rack });
        }
        LeaderIdAndEpoch { leader_id: partition.leader, leader_epoch: partition.leader_epoch }
    }
}
