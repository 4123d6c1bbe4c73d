//! All the clients of one run: how they start, and how they finish and read everything back.

use std::rc::Rc;

use super::consumer::Habits;
use super::plain_producer::PlainProducer;
use super::{
    Clients, PARTITIONS, admin, audit, committer, consumer, mover, plain_producer, producer, recreator,
    table, watcher,
};
use crate::runtime::Role;
use crate::simulation::checkers::Verdict;
use crate::wire::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    Producer,
    PlainProducer,
    Group,
    Table,
    Recreator,
    Mover,
    Watcher,
}

pub struct Crew {
    clients: Rc<Clients>,
    /// Each worker, and a future for its end.
    workers: Vec<(Worker, oneshot::Receiver<()>)>,
    table_id: Option<Uuid>,
}

impl Crew {
    /// The topic that they work on must exist.
    pub fn new(clients: &Rc<Clients>) -> Self {
        Self { clients: clients.clone(), workers: Vec::new(), table_id: None }
    }

    pub async fn hire(&mut self, worker: Worker) -> Verdict {
        if worker == Worker::Table {
            self.table_id =
                Some(self.clients.in_time("making the table", table::create(&self.clients)).await?);
        }
        let (number, table_id) = (self.workers.len(), self.table_id);
        let ended = self.start(async move |clients| match worker {
            Worker::Producer => producer::run(clients, number as u32).await,
            Worker::PlainProducer => plain_producer::run(clients).await,
            Worker::Group => committer::run(clients, number).await,
            Worker::Table => table::run(clients, table_id.unwrap()).await,
            Worker::Recreator => recreator::run(clients).await,
            Worker::Mover => mover::run(clients).await,
            Worker::Watcher => watcher::run(clients).await,
        });
        self.workers.push((worker, ended));
        Ok(())
    }

    pub fn hire_reader(&self, habits: Habits) {
        let number = self.clients.history.borrow().reads.len();
        self.clients.history.borrow_mut().reads.insert(number, Vec::new());
        drop(self.start(async move |clients| consumer::run(clients, number, habits).await));
    }

    /// Once the faults have stopped, completes the history.
    pub async fn finish(mut self) -> Verdict {
        let clients = &*self.clients;
        clients.winding_down.set(true);
        for (worker, ended) in &mut self.workers {
            clients.in_time(&format!("winding down a {worker:?}"), ended).await?.unwrap();
        }
        audit::await_healing(clients).await?;
        clients.in_time("fetching commits", self.read_commits()).await?;
        clients.in_time("finding the ends", self.find_ends()).await?;
        // A new reader sees what the disks hold now, where the others saw each record as it was written.
        self.hire_reader(Habits { uses_sessions: true, ..Habits::default() });
        clients.in_time("reading the replicas", self.read_replicas()).await?;
        clients.in_time("reading the table", self.read_table()).await?;
        let total = clients.history.borrow().ends.values().sum::<i64>() as usize;
        let has_read_all = || clients.history.borrow().reads.values().all(|reads| reads.len() >= total);
        clients.wait_until(clients.patience(), has_read_all).await;
        Ok(())
    }

    async fn read_commits(&self) {
        for (group, _) in self.workers.iter().enumerate().filter(|(_, (worker, _))| *worker == Worker::Group)
        {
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
        for partition in 0..PARTITIONS {
            let end = clients.history.borrow().ends[&partition];
            let copies = audit::copies(clients, clients.topic_id.get(), partition, end).await;
            clients.history.borrow_mut().copies.insert(partition, copies);
        }
    }

    async fn read_table(&self) {
        let (clients, Some(id)) = (&*self.clients, self.table_id) else { return };
        let end = admin::offset(clients, (table::NAME, id), 0, admin::LATEST).await;
        let copies = audit::copies(clients, id, 0, end).await;
        clients.history.borrow_mut().tables =
            copies.iter().map(|(at, log)| (*at, table::replay(log))).collect();
    }

    fn start(&self, client: impl AsyncFnOnce(&Clients) + 'static) -> oneshot::Receiver<()> {
        let (shared, (report, ended)) = (self.clients.clone(), oneshot::channel());
        self.clients.runtime.spawn(Role::Broker, async move {
            client(&shared).await;
            drop(report.send(()));
        });
        ended
    }
}
