//! Where a partition's replicas are, which of them leads, and moving them.

use std::fs;

use create_topics_request::{CreatableReplicaAssignment, CreatableTopic};

use super::*;

pub const NO_LEADER: i32 = -1;

/// A partition as one broker describes it. Only `replicas` keeps its order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    pub leader: i32,
    pub epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub eligible: Vec<i32>,
}

/// A reassignment in progress. Each list is sorted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reassignment {
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
}

#[derive(Debug, Clone, Copy)]
pub enum Election {
    Preferred = 0,
    Unclean = 1,
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

/// A topic of one partition, on these brokers.
pub fn assigned(replicas: &[i32], configs: &[(&str, &str)]) -> CreatableTopic {
    let assignment = new!(CreatableReplicaAssignment { broker_ids: broker_ids(replicas) });
    creatable(&unique("topic"), -1, configs).with_replication_factor(-1).with_assignments(vec![assignment])
}

pub fn election_request(topic: &Topic, election: Election) -> ElectLeadersRequest {
    let wanted =
        new!(elect_leaders_request::TopicPartitions { topic: text(&topic.name), partitions: vec![0] });
    new!(ElectLeadersRequest { election_type: election as i8, topic_partitions: Some(vec![wanted]) })
}

/// Moves partition 0 to these brokers, or cancels its move.
pub fn reassignment_request(topic: &Topic, replicas: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    use alter_partition_reassignments_request::*;
    let partitions = vec![new!(ReassignablePartition { replicas: replicas.map(broker_ids) })];
    let topics = vec![new!(ReassignableTopic { name: text(&topic.name), partitions })];
    new!(AlterPartitionReassignmentsRequest { topics })
}

/// Those that take no index are about partition 0.
impl Client {
    pub fn broker_ids(&mut self) -> Vec<i32> {
        sorted(self.call(&metadata_request(&[], false)).brokers.iter().map(|broker| broker.node_id.0))
    }

    /// Empty if the broker does not know the topic.
    pub fn partitions(&mut self, name: &str) -> Vec<Partition> {
        let topics = vec![new!(describe_topic_partitions_request::TopicRequest { name: text(name) })];
        let described = only(self.call(&new!(DescribeTopicPartitionsRequest { topics })).topics);
        let partitions = described.partitions.into_iter().map(|partition| Partition {
            leader: partition.leader_id.0,
            epoch: partition.leader_epoch,
            replicas: ids(&partition.replica_nodes),
            isr: sorted(ids(&partition.isr_nodes)),
            eligible: sorted(ids(&partition.eligible_leader_replicas.unwrap_or_default())),
        });
        partitions.collect()
    }

    #[track_caller]
    pub fn partition(&mut self, topic: &Topic) -> Partition {
        only(self.partitions(&topic.name))
    }

    /// What one fetch from the start brings. Unlike [`Self::values`], it also works on a follower.
    pub fn readable(&mut self, topic: &Topic) -> Result<Vec<String>, ResponseError> {
        let fetched = self.fetch(Fetch::of(topic, 0, 0)).only();
        fetched.outcome.map(|()| fetched.values())
    }

    pub fn high_watermark(&mut self, topic: &Topic) -> Result<i64, ResponseError> {
        self.list_offset(topic, 0, LATEST).map(|found| found.offset)
    }

    /// The size of this broker's replica, if it has one.
    pub fn replica_size(&mut self, topic: &Topic) -> Option<i64> {
        let topics = self.log_dirs(topic, &[0]).into_iter().flat_map(|directory| directory.topics);
        topics.flat_map(|topic| topic.partitions).map(|partition| partition.partition_size).next()
    }

    #[track_caller]
    pub fn elect(&mut self, topic: &Topic, election: Election) -> Result<(), ResponseError> {
        let request = election_request(topic, election);
        let response = self.call(&request);
        outcome(response.error_code)?;
        outcome(only(only(response.replica_election_results).partition_result).error_code)
    }

    #[track_caller]
    pub fn reassign(&mut self, topic: &Topic, replicas: &[i32]) -> Result<(), ResponseError> {
        self.send_reassignment(&reassignment_request(topic, Some(replicas)))
    }

    #[track_caller]
    pub fn send_reassignment(
        &mut self,
        request: &AlterPartitionReassignmentsRequest,
    ) -> Result<(), ResponseError> {
        let response = self.call(request);
        outcome(response.error_code)?;
        outcome(only(only(response.responses).partitions).error_code)
    }

    /// Finds the topic in the list of all reassignments.
    #[track_caller]
    pub fn reassignment(&mut self, topic: &Topic) -> Option<Reassignment> {
        let response = self.call(&new!(ListPartitionReassignmentsRequest { topics: None }));
        assert_eq!(outcome(response.error_code), Ok(()));
        let listed = response.topics.into_iter().find(|listed| listed.name.as_str() == topic.name)?;
        let partition = only(listed.partitions);
        Some(Reassignment {
            replicas: sorted(ids(&partition.replicas)),
            adding: sorted(ids(&partition.adding_replicas)),
            removing: sorted(ids(&partition.removing_replicas)),
        })
    }
}

impl Cluster {
    /// A new topic of one partition, which the first of these brokers leads.
    #[track_caller]
    pub fn topic_on(&self, replicas: &[i32], configs: &[(&str, &str)]) -> Topic {
        let topic = self.create(assigned(replicas, configs));
        self.await_leader(&topic, replicas[0], &sorted(replicas.to_vec()));
        topic
    }

    /// A new topic that the controller places.
    #[track_caller]
    pub fn topic(&self, partitions: i32, factor: i16) -> Topic {
        self.create(creatable(&unique("topic"), partitions, &[]).with_replication_factor(factor))
    }

    #[track_caller]
    fn create(&self, topic: CreatableTopic) -> Topic {
        let name = topic.name.to_string();
        assert_eq!(self.any().create_topic(topic), Ok(()));
        self.await_all(|client| client.partitions(&name).is_empty(), false);
        Topic { id: self.any().topic_metadata(&name).unwrap().topic_id, name }
    }

    /// Waits until every running broker names this leader and these in-sync replicas, and the leader serves.
    #[track_caller]
    pub fn await_leader(&self, topic: &Topic, leader: i32, isr: &[i32]) {
        let describe = |client: &mut Client| {
            client.partitions(&topic.name).pop().map(|partition| (partition.leader, partition.isr))
        };
        self.await_all(describe, Some((leader, isr.to_vec())));
        if leader != NO_LEADER {
            let mut client = self.client(leader);
            eventually_eq(|| client.list_offset(topic, 0, EARLIEST).err(), None);
        }
    }

    /// Waits for these to be the in-sync replicas, and returns the one that leads.
    #[track_caller]
    pub fn await_isr(&self, topic: &Topic, isr: &[i32]) -> i32 {
        self.await_all(|client| client.partition(topic).isr, isr);
        let leader = self.any().partition(topic).leader;
        assert!(isr.contains(&leader), "{leader} leads, but is not among {isr:?}");
        self.await_leader(topic, leader, isr);
        leader
    }

    /// Waits for a reassignment to these replicas to end, and returns the one that leads.
    #[track_caller]
    pub fn await_replicas(&self, topic: &Topic, replicas: &[i32]) -> i32 {
        self.await_all(|client| client.partition(topic).replicas, replicas);
        self.await_isr(topic, &sorted(replicas.to_vec()))
    }

    /// Makes the first of the partition's replicas its leader, by reordering them and holding an election.
    #[track_caller]
    pub fn lead_with(&self, topic: &Topic, replicas: &[i32]) {
        assert_eq!(self.any().reassign(topic, replicas), Ok(()));
        assert_eq!(self.any().elect(topic, Election::Preferred), Ok(()));
        self.await_leader(topic, replicas[0], &sorted(replicas.to_vec()));
    }

    /// Waits until the running brokers hold the same bytes for partition 0, and returns their values.
    #[track_caller]
    pub fn await_identical_logs(&self, topic: &Topic) -> Vec<String> {
        let log = |id: i32| -> Vec<u8> {
            let files = self.node(id).partition_files(topic, 0, "log");
            files.iter().flat_map(|file| fs::read(file).unwrap_or_default()).collect()
        };
        let brokers = self.brokers();
        eventually("the logs are the same", || brokers.windows(2).all(|pair| log(pair[0]) == log(pair[1])));
        let batches = StoredBatch::parse_all(log(brokers[0]).into());
        batches.iter().flat_map(|batch| &batch.records).map(Record::value_text).collect()
    }
}
