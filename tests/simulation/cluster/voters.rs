//! The metadata quorum, as an operator sees and changes it.

use super::Cluster;
use super::layout::CONTROLLER_PORT;
use crate::simulation::node::host;
use crate::simulation::workload::routing::TIMEOUT_MS;
use crate::wire::messages::add_raft_voter::AddRaftVoterRequest;
use crate::wire::messages::describe_quorum::{
    DescribeQuorumPartition, DescribeQuorumRequest, DescribeQuorumTopic, Listener, PartitionData,
};
use crate::wire::messages::remove_raft_voter::RemoveRaftVoterRequest;
use crate::wire::{ErrorCode, Uuid};

impl Cluster<'_> {
    /// Takes a controller out of the quorum, and asks for it to be put back.
    pub(super) async fn change_voters(&self) {
        let Some(quorum) = self.describe_quorum().await else { return };
        let voter = self.clients.rng().choice(&quorum.current_voters).unwrap();
        let (voter_id, voter_directory_id) = (voter.replica_id, voter.replica_directory_id);
        tracing::warn!("the operator removes voter {voter_id}");
        self.ask(&RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id }).await;
        self.clients.dawdle(40).await;
        self.add_voter(voter_id, voter_directory_id).await;
    }

    /// Returns once each controller votes with the disk that it has now, and holds the whole log.
    /// Only one that the operator took out is helped back in.
    pub(super) async fn await_voters(&self) {
        for &id in self.layout.shape.controllers {
            loop {
                let (directory_id, quorum) = (self.directory_id(id).await, self.describe_quorum().await);
                if let Some((directory_id, quorum)) = directory_id.zip(quorum) {
                    match quorum.current_voters.iter().find(|it| it.replica_directory_id == directory_id) {
                        Some(voter) if voter.log_end_offset >= quorum.high_watermark => break,
                        None if self.layout.changes_voters => self.add_voter(id, directory_id).await,
                        _ => {}
                    }
                }
                self.clients.dawdle(10).await;
            }
        }
    }

    async fn add_voter(&self, voter_id: i32, voter_directory_id: Uuid) {
        tracing::warn!("the operator adds voter {voter_id}");
        let listener =
            Listener { name: "CONTROLLER".into(), host: host(voter_id).into(), port: CONTROLLER_PORT };
        let request = AddRaftVoterRequest {
            cluster_id: None,
            timeout_ms: TIMEOUT_MS,
            voter_id,
            voter_directory_id,
            listeners: vec![listener],
            ack_when_committed: true,
        };
        self.ask(&request).await;
    }

    pub(super) async fn describe_quorum(&self) -> Option<PartitionData> {
        let partitions = vec![DescribeQuorumPartition { partition_index: 0 }];
        let topics = vec![DescribeQuorumTopic { topic_name: "__cluster_metadata".into(), partitions }];
        let quorum = self.ask(&DescribeQuorumRequest { topics }).await?.topics.pop()?.partitions.pop()?;
        (quorum.error_code == ErrorCode::None).then_some(quorum)
    }

    /// From `meta.properties`, where Kafka's tool looks too.
    async fn directory_id(&self, id: i32) -> Option<Uuid> {
        let properties = self.with_node(id, async |node| node.meta_properties()).await??;
        properties.lines().find_map(|line| line.strip_prefix("directory.id="))?.parse().ok()
    }
}
