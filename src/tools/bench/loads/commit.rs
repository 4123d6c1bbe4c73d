//! Offset commits for many groups, each of which has no members.

use std::rc::Rc;

use super::run_clients;
use crate::client::{
    Cluster, ClusterError, ClusterMetadata, CommittedOffsets, CoordinatorType, OffsetAndMetadata,
    TopicMetadata,
};
use crate::config::Endpoint;
use crate::wire::Str;

/// The groups are dealt to this many clients, each of which has one request in flight.
const CLIENTS: u32 = 32;

#[derive(clap::Args, Clone, Copy)]
pub struct CommitLoad {
    /// They are called committer-0, committer-1 and so on
    #[arg(long, value_name = "N")]
    groups: u32,
    /// How often each group commits every partition, with one request for each topic
    #[arg(long, value_name = "N")]
    rounds: u32,
}

impl CommitLoad {
    pub async fn run(self, cluster: &Cluster, metadata: ClusterMetadata) -> Result<(), ClusterError> {
        let topics: Rc<[_]> = metadata.topics.into();
        let clients = (0..CLIENTS.min(self.groups))
            .map(|first| self.run_client(cluster.with_own_connections(), topics.clone(), first));
        run_clients(cluster, clients).await.map(drop)
    }

    async fn run_client(
        self,
        client: Cluster,
        topics: Rc<[TopicMetadata]>,
        first: u32,
    ) -> Result<(), ClusterError> {
        let offsets_of = |topic: &TopicMetadata| -> CommittedOffsets {
            topic.topic_partitions().map(|partition| (partition, OffsetAndMetadata::default())).collect()
        };
        let mut requests: Vec<_> = topics.iter().map(offsets_of).collect();
        for number in (first..self.groups).step_by(CLIENTS as usize) {
            let group = Str::from(format!("committer-{number}"));
            let coordinator = await_coordinator(&client, &group).await?;
            for round in 0..self.rounds {
                for offsets in &mut requests {
                    offsets.values_mut().for_each(|committed| committed.offset = round.into());
                    client.commit_to(&coordinator, &group, offsets).await?;
                }
            }
        }
        Ok(())
    }
}

/// Finds a group's coordinator, once that has loaded its groups and so can answer an OffsetFetch.
pub(super) async fn await_coordinator(cluster: &Cluster, group: &Str) -> Result<Endpoint, ClusterError> {
    let attempt = async || {
        cluster.commits(group).await?;
        cluster.find_coordinator(CoordinatorType::Group, group).await
    };
    cluster.retrying(attempt).await
}
