//! All the clients of one run: how they start, and how they finish and read everything back.

use std::rc::Rc;

use super::consumer::ConsumerOptions;
use super::plain_producer::PlainProducer;
use super::{
    Clients, PARTITIONS, TOPIC, admin, audit, committer, consumer, group_members, librdkafka, mover,
    plain_producer, producer, recreator, table, transactions, trimmer, watcher,
};
use crate::runtime::TaskQueue;
use crate::simulation::checkers::Verdict;
use crate::wire::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    Producer,
    Librdkafka,
    PlainProducer,
    Group,
    GroupMembers,
    Table,
    Trimmer,
    Recreator,
    Mover,
    Watcher,
    Transactions,
}

pub struct ClientSet {
    clients: Rc<Clients>,
    running: Vec<RunningClients>,
}

struct RunningClients {
    worker: Worker,
    topic_id: Uuid,
    ended: oneshot::Receiver<()>,
}

impl ClientSet {
    /// The topic that most of them work on must exist.
    pub fn new(clients: &Rc<Clients>) -> Self {
        Self { clients: clients.clone(), running: Vec::new() }
    }

    pub async fn start_worker(&mut self, worker: Worker) -> Verdict {
        let (clients, number) = (&*self.clients, self.running.len());
        let topic_id = match worker {
            Worker::Table => clients.in_time("making a topic", table::create(clients)).await?,
            Worker::Trimmer => clients.in_time("making a topic", trimmer::create(clients)).await?,
            _ => clients.topic_id.get(),
        };
        let ended = self.start(async move |clients| match worker {
            Worker::Producer => producer::run(clients, number as u32).await,
            Worker::Librdkafka => librdkafka::run(clients, number as u32).await,
            Worker::PlainProducer => plain_producer::run(clients).await,
            Worker::Group => committer::run(clients, number).await,
            Worker::GroupMembers => group_members::run(clients, number).await,
            Worker::Table => table::run(clients, topic_id).await,
            Worker::Trimmer => trimmer::run(clients, topic_id).await,
            Worker::Recreator => recreator::run(clients).await,
            Worker::Mover => mover::run(clients).await,
            Worker::Watcher => watcher::run(clients).await,
            Worker::Transactions => transactions::run(clients).await,
        });
        self.running.push(RunningClients { worker, topic_id, ended });
        Ok(())
    }

    pub fn start_reader(&self, options: ConsumerOptions) {
        let number = self.clients.history.borrow().reads.len();
        self.clients.history.borrow_mut().reads.insert(number, Vec::new());
        drop(self.start(async move |clients| consumer::run(clients, number, options).await));
    }

    /// Once the faults have stopped, completes the history.
    pub async fn finish(mut self) -> Verdict {
        let clients = &*self.clients;
        clients.winding_down.set(true);
        for RunningClients { worker, ended, .. } in &mut self.running {
            clients.in_time(&format!("winding down a {worker:?}"), ended).await?.unwrap();
        }
        audit::await_healing(clients).await?;
        clients.in_time("fetching commits", self.read_commits()).await?;
        clients.in_time("finding the ends", self.find_ends()).await?;
        // A new reader sees what the disks hold now, where the others saw each record as it was written.
        self.start_reader(ConsumerOptions { uses_sessions: true, ..ConsumerOptions::default() });
        clients.in_time("reading the replicas", self.read_replicas()).await?;
        let total = clients.history.borrow().ends.values().sum::<i64>() as usize;
        let has_read_all = || clients.history.borrow().reads.values().all(|reads| reads.len() >= total);
        // A reader that asks for a batch at a time, and polls idle brokers in between, is slow but not stuck.
        let count = || clients.history.borrow().reads.values().map(Vec::len).sum::<usize>();
        let mut before = None;
        while before.replace(count()) < Some(count())
            && !clients.wait_until(clients.patience(), has_read_all).await
        {}
        Ok(())
    }

    async fn read_commits(&self) {
        for (group, _) in self.running.iter().enumerate().filter(|(_, it)| it.worker == Worker::Group) {
            committer::read_back(&self.clients, group).await;
        }
    }

    /// One more acknowledged write to each partition settles all those whose outcome was unknown.
    async fn find_ends(&self) {
        let mut producer = PlainProducer::new(&self.clients);
        for partition in 0..PARTITIONS {
            producer.get_one_through(partition).await;
        }
        let ends = admin::end_offsets(&self.clients).await;
        self.clients.history.borrow_mut().ends = ends;
    }

    async fn read_replicas(&self) {
        let clients = &*self.clients;
        let events = (0..PARTITIONS).map(|partition| ((TOPIC, clients.topic_id.get()), partition));
        let trimmed = self.topic_of(Worker::Trimmer).map(|id| ((trimmer::NAME, id), 0));
        for (topic @ (name, _), partition) in events.chain(trimmed) {
            let copies = audit::copies(clients, topic, partition).await;
            clients.history.borrow_mut().copies.insert(format!("{name}-{partition}"), copies);
        }
        if let Some(id) = self.topic_of(Worker::Table) {
            let copies = audit::copies(clients, (table::NAME, id), 0).await;
            clients.history.borrow_mut().tables =
                copies.iter().map(|(at, log)| (*at, table::replay(log))).collect();
        }
    }

    fn topic_of(&self, worker: Worker) -> Option<Uuid> {
        self.running.iter().find(|running| running.worker == worker).map(|running| running.topic_id)
    }

    fn start(&self, client: impl AsyncFnOnce(&Clients) + 'static) -> oneshot::Receiver<()> {
        let (shared, (report, ended)) = (self.clients.clone(), oneshot::channel());
        self.clients.runtime.spawn(TaskQueue::Requests, async move {
            client(&shared).await;
            drop(report.send(()));
        });
        ended
    }
}
