//! Whole clusters in the simulator.

mod addresses;
mod admin;
mod blackout;
mod coordinators;
mod corruption;
mod directed;
mod firewalls;
mod followers;
mod health;
mod layout;
mod moment;
mod network;
mod quorum;
mod sabotage;
mod scale;
mod stage;
mod storm;
mod voters;

use std::cell::Cell;
use std::rc::Rc;

use self::layout::Layout;
use super::checkers::Verdict;
use super::node::Node;
use super::seeds::{for_each_seed, for_seeds};
use super::workload::{Clients, audit};
use crate::runtime::sim::Sim;

const CLIENTS_HOST: &str = "clients";
/// Makes a fault last up to twice the time that it takes to be noticed.
const SLOWNESS: u32 = 15;

pub struct Cluster<'a> {
    sim: &'a Sim,
    layout: Layout,
    clients: Rc<Clients>,
    /// A node is taken out of its slot while a fault acts on it.
    nodes: Vec<(i32, Cell<Option<Node<'a>>>)>,
}

impl<'a> Cluster<'a> {
    fn start(sim: &'a Sim, layout: Layout) -> Self {
        let runtime = sim.start(CLIENTS_HOST, 1, sim.disk()).core(0);
        let clients = Rc::new(Clients::of(runtime, layout.shape.brokers.into(), SLOWNESS));
        let start = |id| {
            let settings = layout.settings_of(id);
            let settings: Vec<_> = settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
            (id, Cell::new(Some(Node::start_as(sim, id, clients.rng().usize(1..=3), &settings))))
        };
        let nodes = layout.shape.nodes().into_iter().map(start).collect();
        Self { sim, layout, clients, nodes }
    }

    /// Does something to a node, unless something else is being done to it.
    async fn with_node<T>(&self, id: i32, action: impl AsyncFnOnce(&mut Node<'a>) -> T) -> Option<T> {
        let (_, place) = self.nodes.iter().find(|(at, _)| *at == id).unwrap();
        let mut node = place.take()?;
        let output = action(&mut node).await;
        place.set(Some(node));
        Some(output)
    }

    fn has_transactions(&self) -> bool {
        !self.clients.history.borrow().ledger.attempts.is_empty()
    }

    /// Returns once the cluster can bear another loss.
    async fn await_healing(&self) -> Verdict {
        audit::await_healing(&self.clients).await?;
        self.clients.in_time("making the quorum whole", self.await_voters()).await
    }
}

#[test]
fn weathers_storms() {
    for_seeds(200, |seed| assert_eq!(storm::run(seed).verdict, Ok(())));
}

#[test]
fn a_seed_repeats_exactly() {
    for_each_seed(|seed| assert_eq!(storm::run(seed).trace, storm::run(seed).trace));
}
