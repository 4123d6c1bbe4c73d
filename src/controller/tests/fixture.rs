//! Shorthand for what brokers and operators do. Most tests follow partition 0 of the topic `t`.

use super::*;
use crate::metadata::{Broker, BrokerId, Partition};
use crate::wire::messages::alter_partition::{AlterPartitionRequest, BrokerState, PartitionData, TopicData};
use crate::wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use crate::wire::messages::broker_heartbeat::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use crate::wire::messages::broker_registration::BrokerRegistrationRequest;
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, OfflineTopic, ReplicaAtEpoch};
use crate::wire::messages::report_log_ends::{LogEnd, ReportLogEndsRequest, ReportedLog};

pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

/// How a broker comes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Clean,
    Crashed,
    Wiped,
}

pub fn uuid(number: u64) -> Uuid {
    Uuid::from_random(1, number)
}

pub fn end(last_epoch: i32, offset: i64) -> LogEnd {
    LogEnd { last_epoch, offset, is_damaged: false }
}

/// Brokers 1 to 6, and `t` on `replicas`.
pub fn cluster_with_topic(replicas: &[BrokerId], min_isr: usize) -> Controller {
    let mut controller = cluster(6, &[]);
    controller.create(assigned("t", &[(0, replicas)]));
    controller.configure(MIN_ISR, &min_isr.to_string());
    controller
}

impl Controller {
    pub(super) fn broker(&self, id: BrokerId) -> &Broker {
        self.image().broker(id).unwrap()
    }

    pub(super) fn t(&self) -> Partition {
        self.image().topic("t").unwrap().partitions[0].clone()
    }

    /// Who leads `t`, who is in sync, and who is eligible.
    pub(super) fn leader_isr_elr(&self) -> String {
        let Partition { leader, isr, eligible, .. } = self.t();
        format!("{leader} {isr:?} {eligible:?}")
    }

    pub(super) fn configure(&mut self, key: &str, value: &str) {
        assert_eq!(self.codes(alter(&ConfigResource::Topic("t".into()), true, [(key, set(value))])), [OK]);
    }

    pub(super) fn registration(&self, id: BrokerId, restart: Restart) -> BrokerRegistrationRequest {
        let fresh = uuid(self.commit_index());
        let previous = self.image().broker(id).filter(|_| restart != Restart::Wiped);
        BrokerRegistrationRequest {
            broker_id: id,
            incarnation_id: fresh,
            log_dirs: previous.map_or(vec![fresh], |broker| broker.disks.clone()),
            previous_broker_epoch: previous
                .filter(|_| restart == Restart::Clean)
                .map_or(-1, |broker| broker.epoch),
            ..registration(&self.config, self.image().cluster_id().clone())
        }
    }

    /// Registers, and is unfenced.
    pub(super) fn join(&mut self, request: BrokerRegistrationRequest) {
        let response = self.run(request).unwrap();
        assert_eq!(response.error_code, OK);
        assert!(!self.beat(response.broker_id).is_fenced);
    }

    pub(super) fn start(&mut self, id: BrokerId, restart: Restart) {
        self.join(self.registration(id, restart));
    }

    pub(super) fn heartbeat(&self, id: BrokerId) -> BrokerHeartbeatRequest {
        BrokerHeartbeatRequest {
            broker_id: id,
            broker_epoch: self.broker(id).epoch,
            current_metadata_offset: self.commit_index() as i64,
            reports_log_ends: true,
            ..Default::default()
        }
    }

    pub(super) fn beat(&mut self, id: BrokerId) -> BrokerHeartbeatResponse {
        self.run(self.heartbeat(id)).unwrap()
    }

    /// Says whether the broker may exit.
    pub(super) fn ask_to_stop(&mut self, id: BrokerId) -> bool {
        self.run(BrokerHeartbeatRequest { want_shut_down: true, ..self.heartbeat(id) })
            .unwrap()
            .should_shut_down
    }

    pub(super) fn fence(&mut self, id: BrokerId) {
        self.run(FenceBroker { id, epoch: self.broker(id).epoch }).unwrap();
    }

    pub(super) fn lose_replica(&mut self, id: BrokerId, is_rebuilding: bool) {
        let topics =
            vec![OfflineTopic { topic_id: self.image().topic("t").unwrap().id, partitions: vec![0, 99] }];
        let request = OfflineReplicasRequest {
            broker_id: id,
            broker_epoch: self.broker(id).epoch,
            topics,
            is_rebuilding,
            ..Default::default()
        };
        let response = self.run(request).unwrap();
        assert_eq!((response.error_code, response.metadata_index), (OK, self.commit_index() as i64));
    }

    /// Whether the replica did so.
    pub(super) fn step(&mut self, id: BrokerId, is_aside: bool, partition_epoch: i32) -> bool {
        let topic_id = self.image().topic("t").unwrap().id;
        let mut request = OfflineReplicasRequest {
            broker_id: id,
            broker_epoch: self.broker(id).epoch,
            ..Default::default()
        };
        let list = if is_aside { &mut request.stepping_aside } else { &mut request.coming_back };
        list.extend([0, 99].map(|index| ReplicaAtEpoch { topic_id, index, partition_epoch }));
        let response = self.run(request).unwrap();
        response.stepped_aside + response.came_back == 1
    }

    pub(super) fn log_end_report(&self, id: BrokerId, end: LogEnd) -> ReportLogEndsRequest {
        let Partition { leader_epoch, partition_epoch, .. } = self.t();
        let topic_id = self.image().topic("t").unwrap().id;
        let logs = vec![ReportedLog { topic_id, partition_index: 0, leader_epoch, partition_epoch, end }];
        ReportLogEndsRequest { broker_id: id, broker_epoch: self.broker(id).epoch, logs }
    }

    pub(super) fn report(&mut self, id: BrokerId, end: LogEnd) {
        assert_eq!(self.run(self.log_end_report(id, end)).unwrap().error_code, OK);
    }

    /// As a leader with the newest image would make it.
    pub(super) fn proposal(&self, isr: &[BrokerId]) -> AlterPartitionRequest {
        let Partition { leader, leader_epoch, partition_epoch, .. } = self.t();
        let epoch = |id| self.image().broker(id).map_or(-1, |broker| broker.epoch);
        let members = isr.iter().map(|&broker_id| BrokerState { broker_id, broker_epoch: epoch(broker_id) });
        let partition = PartitionData {
            leader_epoch,
            partition_epoch,
            new_isr_with_epochs: members.collect(),
            ..Default::default()
        };
        let topics =
            vec![TopicData { topic_id: self.image().topic("t").unwrap().id, partitions: vec![partition] }];
        AlterPartitionRequest { broker_id: leader, broker_epoch: epoch(leader), topics }
    }

    pub(super) fn submit(&mut self, proposal: AlterPartitionRequest) -> ErrorCode {
        let response = self.run(proposal).unwrap();
        response.topics.first().map_or(response.error_code, |topic| topic.partitions[0].error_code)
    }

    pub(super) fn propose(&mut self, isr: &[BrokerId]) -> ErrorCode {
        self.submit(self.proposal(isr))
    }

    pub(super) fn elect(&mut self, election_type: i8) -> ErrorCode {
        let topic_partitions = Some(vec![TopicPartitions { topic: "t".into(), partitions: vec![0] }]);
        let request = ElectLeadersRequest { election_type, topic_partitions, ..Default::default() };
        self.run(request).unwrap()[0].partition_result[0].error_code
    }

    pub(super) fn reassign(&mut self, target: &[BrokerId]) -> ErrorCode {
        self.run(reassignment("t", 0, Some(target))).unwrap()[0].partitions[0].error_code
    }

    pub(super) fn cancel(&mut self) -> ErrorCode {
        self.run(reassignment("t", 0, None)).unwrap()[0].partitions[0].error_code
    }
}

pub fn reassignment(
    name: &str,
    partition_index: i32,
    target: Option<&[BrokerId]>,
) -> AlterPartitionReassignmentsRequest {
    let partitions = vec![ReassignablePartition { partition_index, replicas: target.map(<[_]>::to_vec) }];
    let topics = vec![ReassignableTopic { name: name.into(), partitions }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}
