//! What consumers of either protocol send to the fixture. A client's generation is also its member epoch.

use std::collections::BTreeSet;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::fixture::*;
use crate::coordinator::group::{ConsumerHeartbeat, DescribeConsumerGroup};
use crate::metadata::PartitionId;
use crate::wire::messages::consumer_group_heartbeat::{ConsumerGroupHeartbeatRequest, TopicPartitions};
use crate::wire::messages::sync_group::SyncGroupRequestAssignment;

pub type Partitions = BTreeSet<PartitionId>;

pub const CONSUMER_SESSION: std::time::Duration = std::time::Duration::from_secs(45);
/// So that each change gets its target at once.
pub const NO_INTERVAL: (&str, &str) = ("group.consumer.assignment.interval.ms", "0");

impl GroupFixture {
    /// A stable group whose members read "t". Their names are their ids.
    pub fn consuming(names: &[&'static str]) -> Self {
        let mut fixture = Self::new(&[NO_INTERVAL]);
        names.iter().for_each(|name| fixture.enter(name, &["t"]));
        fixture.converge(names);
        fixture
    }

    pub fn converge(&mut self, names: &[&'static str]) {
        (0..3).for_each(|_| names.iter().for_each(|name| self.confirm(name)));
        self.skip_answers();
    }

    pub fn enter(&mut self, name: &'static str, topics: &[&str]) {
        self.enter_with(name, |request| request.subscribed_topic_names = names(topics));
    }

    pub fn enter_with(
        &mut self,
        name: &'static str,
        change: impl FnOnce(&mut ConsumerGroupHeartbeatRequest),
    ) {
        let client = self.client(name);
        (client.member_id, client.generation, client.assigned) = (name.into(), 0, Partitions::new());
        self.beat_with(name, |request| {
            request.rebalance_timeout_ms = REBALANCE.as_millis() as i32;
            request.topic_partitions = Some(Vec::new());
            change(request);
        });
    }

    /// A heartbeat that says nothing new.
    pub fn beat(&mut self, name: &'static str) {
        self.beat_with(name, |_| {});
    }

    /// A heartbeat that says that the client owns what it was last told to.
    pub fn confirm(&mut self, name: &'static str) {
        let owned = listed(&self.client(name).assigned);
        self.beat_with(name, |request| request.topic_partitions = Some(owned));
    }

    pub fn beat_at(&mut self, name: &'static str, epoch: i32) {
        self.beat_with(name, |request| request.member_epoch = epoch);
    }

    pub fn beat_with(&mut self, name: &'static str, change: impl FnOnce(&mut ConsumerGroupHeartbeatRequest)) {
        let Client { member_id, instance_id, generation: member_epoch, .. } = self.client(name).clone();
        let group_id = "g".into();
        let mut request = ConsumerGroupHeartbeatRequest {
            group_id,
            member_id,
            member_epoch,
            instance_id,
            ..Default::default()
        };
        change(&mut request);
        self.send(
            name,
            ConsumerHeartbeat {
                request,
                client_id: name.into(),
                client_host: "/10.0.0.1".into(),
                requester: None,
            },
        );
    }

    pub fn describe_consumers(&mut self) {
        self.send("describe", DescribeConsumerGroup { group_id: "g".into() });
    }

    /// A classic consumer of "t" joins, and says what it still owns.
    pub fn join_owning(&mut self, name: &'static str, owned: &[i32]) {
        let owned = consumer_protocol_subscription::TopicPartition::default()
            .with_topic(StrBytes::from("t").into())
            .with_partitions(owned.to_vec());
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(vec!["t".into()])
            .with_owned_partitions(vec![owned]);
        self.join_with(name, |join| join.request.protocols[0].metadata = versioned(&subscription));
    }

    /// A classic leader hands out partitions of "t".
    pub fn sync_assignments(&mut self, name: &'static str, assignments: &[(&'static str, Vec<i32>)]) {
        let assignments = assignments.iter().map(|(name, partitions)| SyncGroupRequestAssignment {
            member_id: self.client(name).member_id.clone(),
            assignment: versioned(&assignment(partitions)),
        });
        let assignments = assignments.collect();
        self.sync_with(name, |sync| sync.assignments = assignments);
    }
}

pub fn names(topics: &[&str]) -> Option<Vec<crate::wire::Str>> {
    Some(topics.iter().map(|&name| name.into()).collect())
}

pub fn listed(partitions: &Partitions) -> Vec<TopicPartitions> {
    partitions.iter().map(|id| TopicPartitions { topic_id: id.topic, partitions: vec![id.index] }).collect()
}

pub fn assignment(partitions: &[i32]) -> ConsumerProtocolAssignment {
    let topic =
        consumer_protocol_assignment::TopicPartition::default().with_topic(StrBytes::from("t").into());
    ConsumerProtocolAssignment::default()
        .with_assigned_partitions(vec![topic.with_partitions(partitions.to_vec())])
}

pub fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(3);
    message.encode(&mut bytes, 3).unwrap();
    bytes.into()
}

/// `None` for an assignment that is not a consumer's.
pub fn read_share(bytes: &Bytes) -> Option<Vec<(String, Vec<i32>)>> {
    let assignment = ConsumerProtocolAssignment::decode(&mut bytes.strip_prefix(&[0, 3])?, 3).unwrap();
    Some(
        assignment
            .assigned_partitions
            .into_iter()
            .map(|topic| (topic.topic.to_string(), topic.partitions))
            .collect(),
    )
}
