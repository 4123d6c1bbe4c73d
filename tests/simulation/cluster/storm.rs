//! A run of a cluster: storms of faults that overlap, each followed by a wait until the cluster has healed.

use std::cell::Cell;
use std::pin::Pin;
use std::time::Duration;

use futures_lite::future::{ready, zip};

use super::Cluster;
use super::corruption::Corruption;
use super::layout::{Layout, rack};
use super::moment::describe;
use crate::runtime::sim::{Caught, Sim};
use crate::simulation::faults::Fault::{self, *};
use crate::simulation::node::host;
use crate::simulation::scenario::Outcome;
use crate::simulation::workload::admin;
use crate::simulation::workload::client_set::{ClientSet, Worker};
use crate::simulation::workload::consumer::ConsumerOptions;

const STORMS: usize = 2;
const FETCH_TIMEOUT_AND_RETRY: Duration = Duration::from_millis(650);
/// The seeds that divide by this have transactions too.
const SEEDS_PER_TRANSACTIONAL: u64 = 4;
/// Every run has two producers and a reader, and each of these by the toss of a coin.
const EXTRAS: [Worker; 9] = {
    use Worker::*;
    [Producer, PlainProducer, Group, GroupMembers, Table, Trimmer, Recreator, Watcher, Mover]
};

#[derive(Debug, Clone, Copy)]
enum ClusterFault {
    Node(Fault),
    Partition,
    Mishaps,
    Names,
    RollingRestart,
    Reassignment,
    PreferredElection,
    VoterChange,
}

/// Each with its weight.
const TROUBLES: &[(ClusterFault, usize)] = &[
    (ClusterFault::Partition, 5),
    (ClusterFault::Mishaps, 5),
    (ClusterFault::Names, 3),
    (ClusterFault::Reassignment, 4),
    (ClusterFault::PreferredElection, 2),
    (ClusterFault::VoterChange, 8),
    (ClusterFault::RollingRestart, 1),
    (ClusterFault::Node(Kill), 5),
    (ClusterFault::Node(LosePower), 6),
    (ClusterFault::Node(Wipe), 5),
    (ClusterFault::Node(Pause), 4),
    (ClusterFault::Node(Stop), 3),
    (ClusterFault::Node(Interrupt), 1),
    (ClusterFault::Node(IoErrors), 2),
    (ClusterFault::Node(FillDisk), 2),
    (ClusterFault::Node(StallDisk), 2),
    (ClusterFault::Node(StickCore), 2),
    (ClusterFault::Node(SlowWrites), 1),
    (ClusterFault::Node(EvictPageCache), 1),
    (ClusterFault::Node(ResetConnections), 1),
];

struct Storm<'a, 'sim> {
    cluster: &'a Cluster<'sim>,
    /// Since the cluster last healed. It bears one loss at a random moment, beside any number of crashes.
    has_lost_data: Cell<bool>,
}

pub fn run(seed: u64) -> Outcome {
    let sim = Sim::new(seed);
    let cluster = Cluster::start(&sim, Layout::draw(&mut fastrand::Rng::with_seed(!seed)));
    tracing::warn!("{:?}", cluster.layout);
    let clients = &cluster.clients;
    Outcome::of(&sim, clients, async {
        clients.topic_id.set(clients.in_time("making the topic", admin::create_topic(clients)).await?);
        let mut client_set = start_clients(&cluster).await?;
        if seed.is_multiple_of(SEEDS_PER_TRANSACTIONAL) {
            client_set.start_worker(Worker::Transactions).await?;
        }
        cluster.await_healing().await?;
        for _ in 0..STORMS {
            let storm = Storm { cluster: &cluster, has_lost_data: Cell::new(false) };
            let corruption = clients.in_time("corrupting a batch", storm.maybe_corrupt()).await?;
            clients.in_time("a storm", storm.rage()).await?;
            tracing::warn!("the storm is over");
            cluster.await_healing().await?;
            if let Some(corruption) = corruption {
                cluster.undo(&corruption).await;
            }
        }
        if clients.rng().bool() {
            // A follower whose fetch the storm has swallowed still counts as in sync, but holds less.
            clients.runtime.sleep(FETCH_TIMEOUT_AND_RETRY).await;
            cluster.await_healing().await?;
            clients.in_time("a blackout", cluster.black_out()).await?;
            cluster.await_healing().await?;
        }
        client_set.finish().await
    })
}

async fn start_clients(cluster: &Cluster<'_>) -> Result<ClientSet, String> {
    let (mut client_set, mut rng) = (ClientSet::new(&cluster.clients), cluster.clients.rng());
    client_set.start_worker(Worker::Producer).await?;
    client_set.start_worker(Worker::Librdkafka).await?;
    // Its `acks=1` records can be read from a lone leader, and then lost with its power.
    let may_work =
        |worker: &Worker| !(matches!(worker, Worker::PlainProducer) && cluster.layout.commits_alone());
    for worker in EXTRAS.into_iter().filter(|_| rng.bool()).filter(may_work) {
        client_set.start_worker(worker).await?;
    }
    for _ in 0..rng.u8(1..=2) {
        let rack = if rng.bool() { rack(cluster.clients.any_broker()).into() } else { "".into() };
        client_set.start_reader(ConsumerOptions { uses_sessions: rng.bool(), rack });
    }
    Ok(client_set)
}

impl Storm<'_, '_> {
    /// In one storm of four, the one permitted loss is a corrupt batch. Every replica is still in sync, so
    /// the cluster can also bear a wipe of another node.
    async fn maybe_corrupt(&self) -> Option<Corruption> {
        let (cluster, mut rng) = (self.cluster, self.cluster.clients.rng());
        if rng.u8(..4) > 0 || cluster.layout.commits_alone() {
            return None;
        }
        cluster.clients.dawdle(20).await;
        let corruption = cluster.corrupt_somewhere().await?;
        let victim = cluster.clients.any_broker();
        if victim != corruption.broker && corruption.sound_replicas.iter().any(|&id| id != victim) {
            self.inflict_on(victim, Wipe).await;
            // Until then it counts as in sync, and a reassignment could drop the only intact replica.
            admin::await_start(&cluster.clients, victim).await;
        }
        self.has_lost_data.set(true);
        Some(corruption)
    }

    async fn rage(&self) {
        let clients = &self.cluster.clients;
        let strand = async || {
            for _ in 0..clients.rng().u8(1..=2) {
                clients.dawdle(20).await;
                self.strike().await;
            }
        };
        together(clients.rng().usize(2..=4), strand).await;
    }

    /// Half the strikes hit one end of a request. It goes on, or it or its reply waits for the fault's end.
    async fn strike(&self) {
        let (cluster, mut rng) = (self.cluster, self.cluster.clients.rng());
        let weighted = TROUBLES.iter().flat_map(|&(trouble, weight)| std::iter::repeat_n(trouble, weight));
        let (trouble, nodes) =
            (rng.choice(weighted.collect::<Vec<_>>()).unwrap(), cluster.layout.shape.nodes());
        let caught = if rng.bool() { cluster.catch_a_request().await } else { None };
        let Some(Caught { request, connection, held }) = caught else {
            return self.inflict(trouble, rng.choice(nodes).unwrap()).await;
        };
        tracing::warn!("the moment: {}", describe(&request));
        let ends = nodes.into_iter().filter(|id| request.from == host(*id) || request.to == host(*id));
        let victim = rng.choice(ends.collect::<Vec<_>>()).unwrap();
        let _held = [None, Some(held), Some(connection.hold_replies())].into_iter().nth(rng.usize(..3));
        cluster.clients.pause_up_to(Duration::from_millis(2)).await;
        self.inflict(trouble, victim).await;
    }

    async fn inflict(&self, trouble: ClusterFault, victim: i32) {
        let cluster = self.cluster;
        match trouble {
            ClusterFault::Node(fault) => self.inflict_on(victim, fault).await,
            ClusterFault::VoterChange if cluster.layout.changes_voters => cluster.change_voters().await,
            ClusterFault::VoterChange | ClusterFault::Partition => cluster.partition(victim).await,
            ClusterFault::Mishaps => together(6, async || cluster.meddle_with_a_request().await).await,
            ClusterFault::Names => cluster.spoil_names(victim).await,
            ClusterFault::Reassignment => cluster.reassign().await,
            ClusterFault::PreferredElection => cluster.elect_preferred_leaders().await,
            ClusterFault::RollingRestart => {
                for node in cluster.layout.shape.nodes() {
                    self.inflict_on(node, Stop).await;
                }
            }
        }
    }

    /// A fault that would be more than the cluster promises to bear gives way to a milder one.
    async fn inflict_on(&self, victim: i32, fault: Fault) {
        let inflicted = self.cluster.with_node(victim, async |node| {
            let fault = [fault, Kill].into_iter().find(|fault| self.afford(victim, *fault)).unwrap();
            fault.inflict(node, &self.cluster.clients).await;
        });
        inflicted.await;
    }

    fn afford(&self, victim: i32, fault: Fault) -> bool {
        let layout = &self.cluster.layout;
        let is_loss = match fault {
            Wipe if !layout.may_wipe(victim) => return false,
            Wipe => true,
            LosePower | IoErrors => layout.shape.brokers.contains(&victim) && !layout.syncs_every_write(),
            _ => false,
        };
        !(is_loss && self.has_lost_data.replace(true))
    }
}

/// Runs `count` of the same at once.
async fn together(count: usize, each: impl AsyncFn()) {
    let nothing: Pin<Box<dyn Future<Output = ()>>> = Box::pin(ready(()));
    (0..count).fold(nothing, |others, _| Box::pin(async { zip(others, each()).await.0 })).await;
}
