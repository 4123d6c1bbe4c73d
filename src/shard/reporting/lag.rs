//! Measures how far this broker's groups are behind. It runs on the first core, and only for a scrape.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::client::{Connection, join_all};
use crate::metadata::{BrokerId, Image, PartitionId};
use crate::metrics::{Lag, LagReport, PartitionLag};
use crate::runtime::Work;
use crate::shard::cluster::Cluster;
use crate::shard::coordinators::ListCommits;
use crate::shard::core::{Core, Responder, Stopped, sends};
use crate::shard::lookups::{LogLookups, OffsetCaller, OffsetQuery, OffsetSpec, TimestampAndOffset};
use crate::wire::messages::measure_lag::{LagPosition, MeasureLagRequest, PartitionBacklog};

/// Each is two series on the page.
const MAX_COMMITS: usize = 100_000;
const POSITIONS_PER_REQUEST: usize = 1000;
/// How long a scrape waits for new figures, before it takes those that the last scrape asked for.
const PATIENCE: Duration = Duration::from_millis(30);
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);
const TOO_OLD: Duration = Duration::from_mins(10);

sends!(LagSender: ListCommits);

pub struct LagMeter {
    core: Rc<Core>,
    cluster: Rc<Cluster>,
    lookups: Rc<LogLookups>,
    sender: Rc<dyn LagSender>,
    last: RefCell<Option<(Instant, LagReport)>>,
    is_running: Cell<bool>,
    /// Kept from one scrape to the next, since each may cost a login.
    connections: RefCell<BTreeMap<BrokerId, Connection>>,
}

/// What to ask each leader, with the place of each position's commit.
type Questions = BTreeMap<BrokerId, (Vec<usize>, Vec<LagPosition>)>;

impl LagMeter {
    pub fn new(
        core: &Rc<Core>,
        cluster: &Rc<Cluster>,
        lookups: &Rc<LogLookups>,
        sender: Rc<dyn LagSender>,
    ) -> Rc<Self> {
        Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            lookups: lookups.clone(),
            sender,
            last: RefCell::default(),
            is_running: Cell::default(),
            connections: RefCell::default(),
        })
    }

    pub(super) async fn report(self: &Rc<Self>) -> Option<LagReport> {
        if self.core.config.process.measures_lag
            && self.core.config.roles.broker
            && !self.is_running.replace(true)
        {
            let (this, (done, measured)) = (self.clone(), Responder::new());
            self.core.spawn_background(async move {
                let (began, report) = (this.core.runtime.now(), this.measure_lag().await);
                let replaced = this.last.replace(report.ok().map(|report| (began, report)));
                drop(this.core.runtime.offload(Work::Report, move || drop(replaced)));
                this.is_running.set(false);
                done.send(());
            });
            self.core.runtime.before(self.core.runtime.now() + PATIENCE, measured).await;
        }
        let (began, report) = self.last.borrow().clone()?;
        Some(LagReport { age: self.core.runtime.now() - began, ..report })
            .filter(|report| report.age < TOO_OLD)
    }

    async fn measure_lag(self: &Rc<Self>) -> Result<LagReport, Stopped> {
        let (mut listed, mut room, mut omitted) = (Vec::new(), MAX_COMMITS, 0);
        for core in self.core.cores() {
            let (commits, more) = self.sender.ask(core, ListCommits(room)).await?;
            (room, omitted) = (room.saturating_sub(commits.len()), omitted + more);
            listed.push(commits);
        }
        let image = self.core.image();
        let sort = move || {
            let commits: Vec<_> = listed.into_iter().flatten().collect();
            (questions(&commits, &image), commits)
        };
        let (questions, mut commits) = self.core.runtime.offload(Work::Report, sort).await;
        let asked = questions
            .into_iter()
            .map(async |(leader, (places, positions))| (places, self.ask_leader(leader, &positions).await));
        let answers = join_all(asked).await;
        let now_ms = self.core.runtime.unix_ms();
        let conclude = move || {
            for (place, backlog) in
                answers.into_iter().flat_map(|(places, backlogs)| places.into_iter().zip(backlogs))
            {
                commits[place].lag = lag(commits[place].offset, &backlog, now_ms);
            }
            LagReport { commits: commits.into(), omitted, age: Duration::ZERO }
        };
        Ok(self.core.runtime.offload(Work::Report, conclude).await)
    }

    /// Answers for as many of the positions as it can, from the first on.
    async fn ask_leader(
        self: &Rc<Self>,
        leader: BrokerId,
        positions: &[LagPosition],
    ) -> Vec<PartitionBacklog> {
        let mut backlogs = Vec::with_capacity(positions.len());
        for positions in positions.chunks(POSITIONS_PER_REQUEST) {
            let request = MeasureLagRequest { positions: positions.to_vec() };
            let answer = self
                .core
                .runtime
                .before(self.core.runtime.now() + LEADER_TIMEOUT, self.ask_for_backlogs(leader, &request));
            match answer.await.flatten() {
                Some(answer) if answer.len() == positions.len() => backlogs.extend(answer),
                _ => break,
            }
        }
        backlogs
    }

    async fn ask_for_backlogs(
        self: &Rc<Self>,
        leader: BrokerId,
        request: &MeasureLagRequest,
    ) -> Option<Vec<PartitionBacklog>> {
        if leader == self.core.config.node_id {
            return self.find_backlogs(request).await.ok();
        }
        let kept = self.connections.borrow_mut().remove(&leader).filter(Connection::is_open);
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.cluster.peers.dial_broker(leader).await.ok()?,
        };
        let response = connection.call(request).await.ok()?;
        self.connections.borrow_mut().insert(leader, connection);
        Some(response.backlogs)
    }

    pub async fn find_backlogs(
        self: &Rc<Self>,
        request: &MeasureLagRequest,
    ) -> Result<Vec<PartitionBacklog>, Stopped> {
        let queries = request.positions.iter().map(|position| {
            Ok(OffsetQuery {
                partition: PartitionId { topic: position.topic_id, index: position.partition },
                current_leader_epoch: -1,
                caller: OffsetCaller::Client { read_committed: false },
                spec: OffsetSpec::Backlog(position.offset),
            })
        });
        let found = self
            .lookups
            .find_offsets(queries)
            .await?
            .into_iter()
            .map(|found| found.unwrap_or(TimestampAndOffset::NOTHING));
        Ok(found
            .map(|found| PartitionBacklog { high_watermark: found.offset, timestamp: found.timestamp })
            .collect())
    }
}

fn questions(commits: &[PartitionLag], image: &Image) -> Questions {
    let mut questions = Questions::new();
    for (place, &PartitionLag { ref topic, partition, offset, .. }) in commits.iter().enumerate() {
        let Some(topic) = image.topic(topic) else { continue };
        if let Some(state) = topic.partition(partition).filter(|state| state.has_leader() && offset >= 0) {
            let (places, positions) = questions.entry(state.leader).or_default();
            places.push(place);
            positions.push(LagPosition { topic_id: topic.id, partition, offset });
        }
    }
    questions
}

fn lag(
    offset: i64,
    &PartitionBacklog { high_watermark, timestamp }: &PartitionBacklog,
    now_ms: i64,
) -> Option<Lag> {
    let age_ms = if timestamp < 0 { 0 } else { now_ms.saturating_sub(timestamp).max(0) };
    (high_watermark >= 0)
        .then(|| Lag { records: (high_watermark - offset).max(0), seconds: age_ms as f64 / 1000.0 })
}
