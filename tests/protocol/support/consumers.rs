//! Members of groups on the consumer protocol.

use consumer_group_describe_response::DescribedGroup;
use consumer_group_heartbeat_request::TopicPartitions;

use super::*;

/// A member with a connection of its own. It tracks its epoch and assignment as a real client would.
pub struct Consumer {
    pub client: Client,
    /// What it says when it joins.
    pub joining: ConsumerGroupHeartbeatRequest,
    pub epoch: i32,
    assigned: Vec<TopicPartitions>,
}

impl Consumer {
    pub fn with_instance(mut self, instance: &str) -> Self {
        self.joining.instance_id = Some(text(instance));
        self
    }

    pub fn id(&self) -> String {
        self.joining.member_id.to_string()
    }

    /// What it was last told to have.
    pub fn partitions(&self, topic: &Topic) -> Vec<i32> {
        let topics = self.assigned.iter().filter(|assigned| assigned.topic_id == topic.id);
        sorted(topics.flat_map(|assigned| assigned.partitions.clone()))
    }

    #[track_caller]
    pub fn join(&mut self) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        self.send(self.joining.clone())
    }

    /// A heartbeat that says nothing new.
    pub fn request(&self) -> ConsumerGroupHeartbeatRequest {
        new!(ConsumerGroupHeartbeatRequest {
            group_id: self.joining.group_id.clone(),
            member_id: self.joining.member_id.clone(),
            instance_id: self.joining.instance_id.clone(),
            member_epoch: self.epoch,
        })
    }

    #[track_caller]
    pub fn beat_at(&mut self, epoch: i32) -> Result<i32, ResponseError> {
        self.send(self.request().with_member_epoch(epoch)).map(|response| response.member_epoch)
    }

    /// A heartbeat that says that it owns what it was last told to.
    #[track_caller]
    pub fn confirm(&mut self) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        self.send(self.request().with_topic_partitions(Some(self.assigned.clone())))
    }

    /// Heartbeats until it has been told to have this many partitions. It does not confirm the last change.
    #[track_caller]
    pub fn await_share(&mut self, topic: &Topic, count: usize) {
        if self.partitions(topic).len() != count {
            eventually_eq(|| self.confirm().map(drop).map(|()| self.partitions(topic).len()), Ok(count));
        }
    }

    /// Joins an empty group, and waits for all of the topic.
    #[track_caller]
    pub fn settle(mut self, topic: &Topic, partitions: usize) -> Self {
        self.join().unwrap();
        self.await_share(topic, partitions);
        self
    }

    /// Brings a second member into this one's group, where each has half of the topic.
    #[track_caller]
    pub fn share_with(&mut self, mut newcomer: Consumer, topic: &Topic) -> Consumer {
        let half = self.partitions(topic).len() / 2;
        newcomer.join().unwrap();
        self.await_share(topic, half);
        self.confirm().unwrap();
        newcomer.await_share(topic, half);
        newcomer
    }

    #[track_caller]
    pub fn commit_at(&mut self, epoch: i32, topic: &Topic, partition: i32) -> Result<(), ResponseError> {
        let version = self.client.version::<OffsetCommitRequest>();
        let request = commit_request(version, &self.joining.group_id, topic, &[(partition, Commit::at(1))])
            .with_generation_id_or_member_epoch(epoch)
            .with_member_id(self.joining.member_id.clone());
        only(self.client.send_commit(&request))
    }

    #[track_caller]
    pub fn send(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let response = self.client.call(&request);
        outcome(response.error_code)?;
        self.epoch = response.member_epoch;
        self.joining.member_id = response.member_id.clone().expect("an answer should name the member");
        if let Some(assignment) = &response.assignment {
            let topics = assignment.topic_partitions.iter().cloned();
            self.assigned = topics
                .map(|t| new!(TopicPartitions { topic_id: t.topic_id, partitions: t.partitions }))
                .collect();
        }
        Ok(response)
    }
}

impl Client {
    /// A would-be member that reads this topic, on a new connection.
    pub fn consumer(&self, group: &str, topic: &Topic) -> Consumer {
        let joining = new!(ConsumerGroupHeartbeatRequest {
            group_id: text(group),
            member_id: text(&unique("member")),
            rebalance_timeout_ms: FOREVER_MS,
            subscribed_topic_names: Some(vec![text(&topic.name)]),
            topic_partitions: Some(Vec::new()),
        });
        Consumer { client: self.another(), joining, epoch: 0, assigned: Vec::new() }
    }

    #[track_caller]
    pub fn describe_consumers(&mut self, group: &str) -> Result<DescribedGroup, ResponseError> {
        let group =
            only(self.call(&new!(ConsumerGroupDescribeRequest { group_ids: vec![text(group)] })).groups);
        outcome(group.error_code).map(|()| group)
    }
}
