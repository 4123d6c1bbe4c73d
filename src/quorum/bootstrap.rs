//! Decides whether a controller with an empty log bootstraps a new quorum. In Kafka, `kafka-storage.sh
//! format` settles this beforehand.
//!
//! A quorum is bootstrapped only when every listed controller has reported an empty log, because one that
//! does not answer may hold a cluster. The controller with the lowest id then writes the first snapshot, in
//! one write, and the others get it as they would any snapshot. So no crash can leave two first snapshots, or
//! part of one.

use super::Member;
use crate::config::Endpoint;
use crate::wire::Str;
use crate::wire::messages::meet_controller::Introduction;

/// One controller from the configured list, and its answer to MeetController.
pub struct ListedController {
    /// `None` for an entry of `controller.quorum.bootstrap.servers`.
    pub node_id: Option<i32>,
    pub address: Endpoint,
    pub answer: Option<Introduction>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BootstrapDecision {
    /// A controller has not answered, or another one is to bootstrap the quorum.
    Wait,
    /// There is a quorum already.
    Follow,
    Bootstrap {
        voters: Vec<Member>,
        cluster_id: Option<Str>,
    },
    /// No controller has a log, yet this node has partitions, which a new cluster would not know.
    LogLost,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BootstrapError {
    #[error(
        "node {} lists the controllers [{}], but node {} lists [{}]; a new cluster needs the same list on each",
        ours.0, ours.1.join(","), theirs.0, theirs.1.join(",")
    )]
    Lists { ours: (i32, Vec<Str>), theirs: (i32, Vec<Str>) },
    #[error("node {} belongs to cluster {:?}, but node {} to cluster {:?}", ours.0, ours.1, theirs.0, theirs.1)]
    Clusters { ours: (i32, Str), theirs: (i32, Str) },
    #[error("controller.quorum.voters has node {expected} at {address}, but node {found} is there")]
    Misplaced { address: Endpoint, expected: i32, found: i32 },
    #[error("the controllers at {} and {} both have the id {node_id}", addresses.0, addresses.1)]
    SameId { node_id: i32, addresses: (Endpoint, Endpoint) },
}

pub fn decide(me: &Introduction, listed: &[ListedController]) -> Result<BootstrapDecision, BootstrapError> {
    let answers = || listed.iter().filter_map(|controller| controller.answer.as_ref());
    if answers().any(|peer| peer.has_log && check_clusters(me, peer).is_ok()) {
        return Ok(BootstrapDecision::Follow);
    }
    answers().try_for_each(|peer| check_agreement(me, peer))?;
    listed.iter().try_for_each(check_node_id)?;
    let voters = distinct(answers().map(|peer| peer.member.clone()).collect())?;
    let named = answers().find(|peer| peer.cluster_id.is_some());
    named.into_iter().try_for_each(|named| answers().try_for_each(|peer| check_clusters(named, peer)))?;

    let is_listed = voters.iter().any(|voter| voter.raft_id == me.member.raft_id);
    Ok(if !is_listed || answers().count() < listed.len() {
        BootstrapDecision::Wait
    } else if me.has_partitions {
        BootstrapDecision::LogLost
    } else if voters[0].raft_id != me.member.raft_id || answers().any(|peer| peer.has_partitions) {
        BootstrapDecision::Wait
    } else {
        BootstrapDecision::Bootstrap { voters, cluster_id: named.and_then(|peer| peer.cluster_id.clone()) }
    })
}

/// Checks that two controllers could bootstrap a quorum together.
pub fn check_agreement(me: &Introduction, peer: &Introduction) -> Result<(), BootstrapError> {
    check_clusters(me, peer)?;
    if me.listed == peer.listed {
        return Ok(());
    }
    let side = |node: &Introduction| (node.member.node_id, node.listed.clone());
    Err(BootstrapError::Lists { ours: side(me), theirs: side(peer) })
}

fn check_clusters(me: &Introduction, peer: &Introduction) -> Result<(), BootstrapError> {
    let side = |node: &Introduction| Some((node.member.node_id, node.cluster_id.clone()?));
    match (side(me), side(peer)) {
        (Some(ours), Some(theirs)) if ours.1 != theirs.1 => Err(BootstrapError::Clusters { ours, theirs }),
        _ => Ok(()),
    }
}

fn check_node_id(controller: &ListedController) -> Result<(), BootstrapError> {
    match (controller.node_id, controller.answer.as_ref().map(|peer| peer.member.node_id)) {
        (Some(expected), Some(found)) if expected != found => {
            Err(BootstrapError::Misplaced { address: controller.address.clone(), expected, found })
        }
        _ => Ok(()),
    }
}

/// In order of node id. One controller may have answered at several addresses.
fn distinct(mut members: Vec<Member>) -> Result<Vec<Member>, BootstrapError> {
    members.sort_by_key(|member| (member.node_id, member.raft_id));
    members.dedup_by_key(|member| member.raft_id);
    match members.array_windows().find(|[one, other]| one.node_id == other.node_id) {
        Some([one, other]) => Err(BootstrapError::SameId {
            node_id: one.node_id,
            addresses: (one.endpoint(), other.endpoint()),
        }),
        None => Ok(members),
    }
}
