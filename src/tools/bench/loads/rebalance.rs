//! Members that join a group on the consumer protocol (KIP-848), and heartbeat until they share its partitions.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use serde_json::{Value, json};

use super::commit::await_coordinator;
use super::{LOAD_TIMEOUT, LoadResult, millis, run_clients};
use crate::client::{Cluster, ClusterError, ClusterMetadata};
use crate::config::Endpoint;
use crate::wire::Str;
use crate::wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::wire::messages::heartbeat::HeartbeatRequest;

const JOIN_INTERVAL: Duration = Duration::from_millis(1);
const PROBE_INTERVAL: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
pub struct RebalanceLoad {
    /// It should have no members yet
    #[arg(long, value_name = "NAME")]
    group: Str,
    #[arg(long, value_name = "N")]
    members: NonZeroU32,
}

/// What a member's last heartbeat response left it with.
#[derive(Debug, Clone, Copy, Default)]
struct MemberOwnership {
    epoch: i32,
    partitions: usize,
}

impl RebalanceLoad {
    pub async fn run(&self, cluster: &Cluster, metadata: &ClusterMetadata) -> LoadResult<Value> {
        let coordinator = await_coordinator(cluster, &self.group).await?;
        let mut ownership = Vec::new();
        let mut members = Vec::new();
        for rank in 0..self.members.get() {
            let client = cluster.with_own_connections();
            client.connect_ahead(&coordinator).await?;
            let own = Rc::new(Cell::default());
            ownership.push(own.clone());
            let join = self.join_request(rank, metadata);
            members.push(run_member(client, coordinator.clone(), JOIN_INTERVAL * rank, join, own));
        }

        let partitions = metadata.topic_partitions().count();
        let has_settled = || is_settled(ownership.iter().map(|member| member.get()), partitions);
        let began = cluster.runtime.now();
        let failure = async {
            run_clients(cluster, members).await?;
            future::pending().await
        };
        let probing = future::or(self.probe_until(cluster, &coordinator, has_settled), failure);
        let longest = cluster.runtime.before(began + LOAD_TIMEOUT, probing).await;
        let longest = longest.ok_or_else(|| format!("the group did not settle in {LOAD_TIMEOUT:?}"))??;
        Ok(json!({ "seconds": (cluster.runtime.now() - began).as_secs_f64(), "longest_ms": millis(longest) }))
    }

    fn join_request(&self, rank: u32, metadata: &ClusterMetadata) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: self.group.clone(),
            member_id: format!("member-{rank}").into(),
            rebalance_timeout_ms: LOAD_TIMEOUT.as_millis() as i32,
            subscribed_topic_names: Some(metadata.topics.iter().map(|topic| topic.name.clone()).collect()),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        }
    }

    /// The longest that the coordinator took to refuse an unknown member's heartbeat, which is no work in itself.
    async fn probe_until(
        &self,
        cluster: &Cluster,
        coordinator: &Endpoint,
        is_done: impl Fn() -> bool,
    ) -> Result<Duration, ClusterError> {
        let request = HeartbeatRequest {
            group_id: self.group.clone(),
            member_id: "probe".into(),
            ..Default::default()
        };
        let mut longest = Duration::ZERO;
        while !is_done() {
            let sent = cluster.runtime.now();
            cluster.ask(coordinator, &request).await?;
            longest = longest.max(cluster.runtime.now() - sent);
            cluster.runtime.sleep(PROBE_INTERVAL).await;
        }
        Ok(longest)
    }
}

/// Like a real client, a member acknowledges a new assignment at once, and otherwise waits as long as it is told to.
/// Returns only with an error.
async fn run_member(
    client: Cluster,
    coordinator: Endpoint,
    delay: Duration,
    mut request: ConsumerGroupHeartbeatRequest,
    ownership: Rc<Cell<MemberOwnership>>,
) -> Result<(), ClusterError> {
    client.runtime.sleep(delay).await;
    loop {
        let response = client.ask(&coordinator, &request).await?;
        ClusterError::check(response.error_code, response.error_message, || {
            format!("heartbeat as {} of the group {:?}", request.member_id, request.group_id)
        })?;
        let owned = response.assignment.map(|assignment| assignment.topic_partitions);
        let partitions = match &owned {
            Some(topics) => topics.iter().map(|topic| topic.partitions.len()).sum(),
            None => ownership.get().partitions,
        };
        ownership.set(MemberOwnership { epoch: response.member_epoch, partitions });
        if owned.is_none() {
            client.runtime.sleep(Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64)).await;
        }
        request = ConsumerGroupHeartbeatRequest {
            group_id: request.group_id,
            member_id: request.member_id,
            member_epoch: response.member_epoch,
            topic_partitions: owned,
            ..Default::default()
        };
    }
}

/// Whether all members are in one epoch, each with its even share, and every partition is owned.
fn is_settled(
    mut members: impl ExactSizeIterator<Item = MemberOwnership> + Clone,
    partitions: usize,
) -> bool {
    let least = partitions / members.len();
    let epoch = members.clone().next().map_or(0, |first| first.epoch);
    epoch > 0
        && members.clone().map(|member| member.partitions).sum::<usize>() == partitions
        && members.all(|member| member.epoch == epoch && member.partitions >= least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_has_settled_once_its_members_share_every_partition_in_one_epoch() {
        let settled = |members: [(i32, usize); 2]| {
            is_settled(
                members.into_iter().map(|(epoch, partitions)| MemberOwnership { epoch, partitions }),
                5,
            )
        };
        assert!(settled([(2, 3), (2, 2)]));
        assert!(!settled([(1, 3), (2, 2)]), "one member is an epoch behind");
        assert!(!settled([(2, 2), (2, 2)]), "one partition has no owner");
        assert!(!settled([(2, 4), (2, 1)]), "one member lacks its share");
    }
}
