//! Measures how far this broker's groups are behind. It runs on the first core, and only for a scrape.
//!
//! Kafka's broker has no counterpart: there, clients and exporters measure lag.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::client::{Connection, join_all};
use crate::metadata::{BrokerId, Image};
use crate::metrics::{Lag, LagReport, PartitionLag};
use crate::runtime::Work;
use crate::shard::cluster::ClusterServices;
use crate::shard::coordinators::ListCommits;
use crate::shard::core::{Core, Responder, Stopped, sends};
use crate::shard::lookups::LogLookups;
use crate::wire::messages::measure_lag::{LagPosition, MeasureLagRequest, PartitionBacklog};

/// Each committed offset adds two series to the metrics page.
const MAX_COMMITS: usize = 100_000;
const POSITIONS_PER_REQUEST: usize = 1000;
/// How long a scrape waits for new figures, before it takes those that the last scrape asked for.
const SCRAPE_WAIT: Duration = Duration::from_millis(30);
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPORT_AGE: Duration = Duration::from_mins(10);

sends!(LagSender: ListCommits);

pub struct LagMeter {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
    lookups: Rc<LogLookups>,
    sender: Rc<dyn LagSender>,
    last: RefCell<Option<(Instant, LagReport)>>,
    is_running: Cell<bool>,
    /// Kept from one scrape to the next, since each may cost an authentication.
    connections: RefCell<BTreeMap<BrokerId, Connection>>,
}

/// What to ask one leader.
#[derive(Default)]
struct LeaderQuery {
    positions: Vec<LagPosition>,
    /// For each position, the index of its committed offset in the report.
    indexes: Vec<usize>,
}

impl LagMeter {
    pub fn new(
        core: &Rc<Core>,
        cluster: &Rc<ClusterServices>,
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

    /// Starts a measurement unless one is under way, and returns the newest report that is ready in time.
    pub(super) async fn report(self: &Rc<Self>) -> Option<LagReport> {
        let Core { config, runtime, .. } = &*self.core;
        if config.process.measures_lag && config.roles.broker && !self.is_running.replace(true) {
            let (done, measured) = Responder::new();
            self.core.spawn_background(self.clone().refresh(done));
            runtime.before(runtime.now() + SCRAPE_WAIT, measured).await;
        }
        let (began, report) = self.last.borrow().clone()?;
        let age = runtime.now() - began;
        (age < MAX_REPORT_AGE).then_some(LagReport { age, ..report })
    }

    async fn refresh(self: Rc<Self>, done: Responder<()>) {
        let began = self.core.runtime.now();
        let report = self.measure().await;
        let replaced = self.last.replace(report.ok().map(|report| (began, report)));
        // Freeing a large report would hold up the core.
        drop(self.core.runtime.offload(Work::Report, move || drop(replaced)));
        self.is_running.set(false);
        done.send(());
    }

    async fn measure(&self) -> Result<LagReport, Stopped> {
        let mut listed = Vec::new();
        let mut limit = MAX_COMMITS;
        let mut omitted = 0;
        for core in self.core.cores() {
            let (commits, more) = self.sender.ask(core, ListCommits(limit)).await?;
            limit = limit.saturating_sub(commits.len());
            omitted += more;
            listed.push(commits);
        }
        let image = self.core.image();
        let group = move || {
            let commits: Vec<_> = listed.into_iter().flatten().collect();
            (queries_by_leader(&commits, &image), commits)
        };
        let (queries, mut commits) = self.core.runtime.offload(Work::Report, group).await;
        let ask = async |(leader, query): (_, LeaderQuery)| {
            (query.indexes, self.ask_leader(leader, &query.positions).await)
        };
        let answers = join_all(queries.into_iter().map(ask)).await;
        let now_ms = self.core.runtime.unix_ms();
        let build_report = move || {
            for (indexes, backlogs) in answers {
                for (index, backlog) in indexes.into_iter().zip(backlogs) {
                    commits[index].lag = lag(commits[index].offset, &backlog, now_ms);
                }
            }
            LagReport { commits: commits.into(), omitted, age: Duration::ZERO }
        };
        Ok(self.core.runtime.offload(Work::Report, build_report).await)
    }

    /// Answers for as many of the positions as it can, from the first on.
    async fn ask_leader(&self, leader: BrokerId, positions: &[LagPosition]) -> Vec<PartitionBacklog> {
        let mut backlogs = Vec::with_capacity(positions.len());
        for positions in positions.chunks(POSITIONS_PER_REQUEST) {
            let request = MeasureLagRequest { positions: positions.to_vec() };
            let deadline = self.core.runtime.now() + LEADER_TIMEOUT;
            let answer = self.core.runtime.before(deadline, self.ask_for_backlogs(leader, &request));
            match answer.await.flatten() {
                Some(answer) if answer.len() == positions.len() => backlogs.extend(answer),
                _ => break,
            }
        }
        backlogs
    }

    async fn ask_for_backlogs(
        &self,
        leader: BrokerId,
        request: &MeasureLagRequest,
    ) -> Option<Vec<PartitionBacklog>> {
        if leader == self.core.config.node_id {
            return self.lookups.find_backlogs(&request.positions).await.ok();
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
}

/// Leaves out the offsets of partitions that have been deleted or have no leader.
fn queries_by_leader(commits: &[PartitionLag], image: &Image) -> BTreeMap<BrokerId, LeaderQuery> {
    let mut queries = BTreeMap::<_, LeaderQuery>::new();
    for (index, &PartitionLag { ref topic, partition, offset, .. }) in commits.iter().enumerate() {
        let Some(topic) = image.topic(topic) else { continue };
        if let Some(state) = topic.partition(partition).filter(|state| state.has_leader() && offset >= 0) {
            let query = queries.entry(state.leader).or_default();
            query.indexes.push(index);
            query.positions.push(LagPosition { topic_id: topic.id, partition, offset });
        }
    }
    queries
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
