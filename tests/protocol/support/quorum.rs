//! The metadata quorum and its members.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use describe_quorum_response::PartitionData;

use super::*;

pub fn describe_quorum_request() -> DescribeQuorumRequest {
    use describe_quorum_request::*;
    let topic =
        new!(TopicData { topic_name: text("__cluster_metadata"), partitions: vec![Default::default()] });
    new!(DescribeQuorumRequest { topics: vec![topic] })
}

/// What `kafka-metadata-quorum.sh add-controller` asks.
pub fn add_voter_request(id: i32, node: &Stopped) -> AddRaftVoterRequest {
    let address = node.controller_address();
    let listener = new!(add_raft_voter_request::Listener {
        name: text("CONTROLLER"),
        host: text(&address.ip().to_string()),
        port: address.port(),
    });
    new!(AddRaftVoterRequest {
        cluster_id: None,
        timeout_ms: 30_000,
        voter_id: id,
        voter_directory_id: node.directory_id(),
        listeners: vec![listener],
    })
}

impl Client {
    pub fn describe_quorum(&mut self) -> Result<PartitionData, ResponseError> {
        let response = self.call(&describe_quorum_request());
        outcome(response.error_code)?;
        let quorum = only(only(response.topics).partitions);
        outcome(quorum.error_code).map(|()| quorum)
    }

    pub fn are_voters_caught_up(&mut self) -> bool {
        self.describe_quorum().is_ok_and(|quorum| {
            quorum.current_voters.iter().all(|voter| voter.log_end_offset >= quorum.high_watermark)
        })
    }

    /// Each voter's node and directory, by node. Empty while there is no active controller.
    pub fn voters(&mut self) -> Vec<(i32, Uuid)> {
        let voters = self.describe_quorum().map(|quorum| quorum.current_voters).unwrap_or_default();
        sorted(voters.iter().map(|voter| (voter.replica_id.0, voter.replica_directory_id)))
    }

    pub fn add_voter(&mut self, id: i32, node: &Stopped) -> Result<(), ResponseError> {
        outcome(self.call(&add_voter_request(id, node)).error_code)
    }

    pub fn remove_voter(&mut self, voter_id: i32, voter_directory_id: Uuid) -> Result<(), ResponseError> {
        let request = new!(RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id });
        outcome(self.call(&request).error_code)
    }

    pub fn cluster_id(&mut self) -> String {
        self.call(&DescribeClusterRequest::default()).cluster_id.to_string()
    }
}

impl Stopped {
    /// What Kafka's tools read from `meta.properties`, once the node has written it.
    #[track_caller]
    pub fn directory_id(&self) -> Uuid {
        let file = self.data().join("meta.properties");
        eventually("the node has formatted its directory", || file.exists());
        let properties = fs::read_to_string(file).unwrap();
        let id = properties.lines().find_map(|line| line.strip_prefix("directory.id=")).unwrap();
        Uuid::from_slice(&URL_SAFE_NO_PAD.decode(id).unwrap()).unwrap()
    }
}

impl Cluster {
    #[track_caller]
    pub fn active_controller(&self) -> i32 {
        let (mut client, mut active) = (self.any(), None);
        eventually("a controller is active", || {
            active = client.describe_quorum().ok().map(|quorum| quorum.leader_id.0);
            active.is_some()
        });
        active.unwrap()
    }

    /// Waits until the voters are these nodes, with the disks that they have now.
    #[track_caller]
    pub fn await_voters(&self, ids: &[i32]) {
        let expected: Vec<_> = ids.iter().map(|&id| (id, self.node(id).directory_id())).collect();
        self.await_all(Client::voters, expected);
    }
}
