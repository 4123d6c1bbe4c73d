//! The course of one run: start, work under faults, heal, read everything back.

use std::rc::Rc;
use std::time::Duration;

use super::checkers::{self, Verdict};
use super::faults::Fault;
use super::node::{Node, Settings};
use super::workload::{Clients, admin, committer, consumer, mover, producer, recreator};
use crate::runtime::Role;
use crate::runtime::sim::Sim;

const FIRST_CORES: usize = 3;
const PRODUCERS: u32 = 3;
const GROUPS: usize = 3;
const ROUNDS: usize = 8;
const LONGEST_ROUND: Duration = Duration::from_millis(60);
/// How long a healthy broker gets for anything. Virtual time is free, so this is generous.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Scenario {
    pub settings: Settings,
    /// Each round draws one of these.
    pub faults: &'static [Fault],
}

pub struct Outcome {
    pub verdict: Verdict,
    pub trace: u64,
}

impl Scenario {
    pub fn run(&self, seed: u64) -> Outcome {
        let sim = Sim::new(seed);
        let mut node = Node::start(&sim, FIRST_CORES, self.settings);
        let clients = Rc::new(Clients::new(sim.start("clients", 1, sim.disk()).core(0)));
        sim.block_on(async {
            clients.topic_id.set(in_time(&clients, "making the topic", admin::create_topic(&clients)).await);
            let writers = start_writers(&clients);
            [true, true, false].into_iter().for_each(|with_session| start_reader(&clients, with_session));
            for _ in 0..ROUNDS {
                self.round(&mut node, &clients).await;
            }
            clients.winding_down.set(true);
            for (name, ended) in writers {
                in_time(&clients, &format!("winding down {name}"), ended).await.unwrap();
            }
            read_back(&clients).await;
        });
        Outcome { verdict: checkers::check(&clients.history.borrow()), trace: sim.trace() }
    }

    /// Most faults wait for the broker to be at work. The rest may catch it while it recovers.
    async fn round(&self, node: &mut Node<'_>, clients: &Clients) {
        let acknowledged = || clients.history.borrow().acknowledged.len();
        let before = acknowledged();
        if clients.rng().u8(..4) > 0 {
            assert!(clients.wait_until(PATIENCE, || acknowledged() > before).await, "producers are stuck");
        }
        clients.pause_up_to(LONGEST_ROUND).await;
        if let Some(fault) = clients.rng().choice(self.faults) {
            in_time(clients, &format!("{fault:?}"), fault.inflict(node, clients)).await;
        }
    }
}

/// Returns the name of each, and a future for its end.
fn start_writers(clients: &Rc<Clients>) -> Vec<(String, oneshot::Receiver<()>)> {
    let producers = (0..PRODUCERS)
        .map(|n| (format!("producer {n}"), start(clients, async move |it| producer::run(it, n).await)));
    let groups = (0..GROUPS)
        .map(|n| (format!("group {n}"), start(clients, async move |it| committer::run(it, n).await)));
    let recreator = ("the recreator".into(), start(clients, recreator::run));
    // A move syncs what it copies, which could hide a missing sync, so some runs have none.
    let mover = clients.rng().bool().then(|| ("the mover".into(), start(clients, mover::run)));
    producers.chain(groups).chain([recreator]).chain(mover).collect()
}

fn start_reader(clients: &Rc<Clients>, with_session: bool) {
    let number = clients.history.borrow().reads.len();
    clients.history.borrow_mut().reads.insert(number, Vec::new());
    drop(start(clients, async move |clients| consumer::run(clients, number, with_session).await));
}

fn start(clients: &Rc<Clients>, client: impl AsyncFnOnce(&Clients) + 'static) -> oneshot::Receiver<()> {
    let (shared, (report, ended)) = (clients.clone(), oneshot::channel());
    clients.runtime.spawn(Role::Broker, async move {
        client(&shared).await;
        drop(report.send(()));
    });
    ended
}

/// A new reader sees what the disk holds now, where the others saw each record as it was written.
async fn read_back(clients: &Rc<Clients>) {
    start_reader(clients, true);
    for group in 0..GROUPS {
        in_time(clients, "fetching commits", committer::read_back(clients, group)).await;
    }
    let ends = in_time(clients, "listing offsets", admin::end_offsets(clients)).await;
    let total = ends.values().sum::<i64>() as usize;
    clients.history.borrow_mut().ends = ends;
    let has_read_all = || clients.history.borrow().reads.values().all(|reads| reads.len() >= total);
    clients.wait_until(PATIENCE, has_read_all).await;
}

pub async fn in_time<T>(clients: &Clients, what: &str, work: impl Future<Output = T>) -> T {
    let output = clients.runtime.before(clients.runtime.now() + PATIENCE, work).await;
    output.unwrap_or_else(|| panic!("{what} took more than {PATIENCE:?}"))
}
