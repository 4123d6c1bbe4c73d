//! The course of a run on one node: start, work under faults, heal, read everything back.

use std::rc::Rc;

use super::checkers::{self, Verdict};
use super::faults::Fault;
use super::node::{Node, Settings};
use super::workload::client_set::ClientSet;
use super::workload::client_set::Worker::{self, *};
use super::workload::consumer::ConsumerOptions;
use super::workload::{Clients, admin};
use crate::runtime::sim::Sim;

const FIRST_CORES: usize = 3;
const WORKERS: &[Worker] = &[Producer, Producer, Librdkafka, Group, Group, Group, Recreator, Table, Watcher];
const ROUNDS: usize = 8;
const LONGEST_ROUND_MS: u64 = 60;

pub struct Scenario {
    pub settings: Settings,
    /// Each round draws one of these.
    pub faults: &'static [Fault],
}

pub struct Outcome {
    pub verdict: Verdict,
    pub trace: u64,
}

impl Outcome {
    /// Runs `course`, and judges what the clients saw.
    pub fn of(sim: &Sim, clients: &Clients, course: impl Future<Output = Verdict>) -> Self {
        let course = sim.block_on(course);
        Self { verdict: checkers::judge(&clients.history.borrow(), course), trace: sim.trace() }
    }
}

impl Scenario {
    pub fn run(&self, seed: u64) -> Outcome {
        let sim = Sim::new(seed);
        let mut node = Node::start(&sim, FIRST_CORES, self.settings);
        let clients = Rc::new(Clients::new(sim.start("clients", 1, sim.disk()).core(0)));
        Outcome::of(&sim, &clients, async {
            clients.topic_id.set(clients.in_time("making the topic", admin::create_topic(&clients)).await?);
            let client_set = start_clients(&clients).await?;
            for _ in 0..ROUNDS {
                self.round(&mut node, &clients).await?;
            }
            client_set.finish().await
        })
    }

    /// Most faults wait for the broker to be at work. The rest may catch it while it recovers.
    async fn round(&self, node: &mut Node<'_>, clients: &Clients) -> Verdict {
        let acknowledged = || clients.history.borrow().acknowledged.len();
        let before = acknowledged();
        if clients.rng().u8(..4) > 0
            && !clients.wait_until(clients.patience(), || acknowledged() > before).await
        {
            return Err("producers are stuck".into());
        }
        clients.dawdle(LONGEST_ROUND_MS).await;
        let Some(fault) = clients.rng().choice(self.faults) else { return Ok(()) };
        clients.in_time(&format!("{fault:?}"), fault.inflict(node, clients)).await
    }
}

async fn start_clients(clients: &Rc<Clients>) -> Result<ClientSet, String> {
    let mut client_set = ClientSet::new(clients);
    // A move syncs what it copies, which could hide a missing sync, so some runs have none.
    for worker in WORKERS.iter().copied().chain(clients.rng().bool().then_some(Mover)) {
        client_set.start_worker(worker).await?;
    }
    for uses_sessions in [true, true, false] {
        client_set.start_reader(ConsumerOptions { uses_sessions, ..ConsumerOptions::default() });
    }
    Ok(client_set)
}
