//! Which nodes a cluster has, and their settings.

use crate::simulation::node::{ONE_DISK, PORT, Settings, host};

pub const CONTROLLER_PORT: u16 = 9093;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub brokers: &'static [i32],
    pub controllers: &'static [i32],
}

pub const COMBINED: Shape = Shape { brokers: &[1, 2, 3], controllers: &[1, 2, 3] };
pub const ISOLATED: Shape = Shape { brokers: &[1, 2, 3], controllers: &[7, 8, 9] };
pub const ONE_CONTROLLER: Shape = Shape { brokers: &[1, 2, 3], controllers: &[9] };
pub const FIVE_NODES: Shape = Shape { brokers: &[1, 2, 3, 4, 5], controllers: &[1, 2, 3] };

/// Timeouts are a few hundred milliseconds, so that a run of a few seconds meets them all.
const COMMON: Settings = &[
    ("default.replication.factor", "3"),
    ("min.insync.replicas", "2"),
    ("offsets.topic.replication.factor", "3"),
    ("offsets.topic.num.partitions", "2"),
    ("offsets.commit.timeout.ms", "300"),
    ("transaction.state.log.replication.factor", "3"),
    ("transaction.state.log.min.isr", "2"),
    ("transaction.state.log.num.partitions", "2"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"),
    ("controller.quorum.election.timeout.ms", "150"),
    ("controller.quorum.fetch.timeout.ms", "250"),
    ("controller.quorum.request.timeout.ms", "250"),
    ("broker.heartbeat.interval.ms", "100"),
    ("broker.session.timeout.ms", "350"),
    ("replica.lag.time.max.ms", "300"),
    ("replica.fetch.wait.max.ms", "150"),
    ("replica.fetch.backoff.ms", "50"),
    ("replica.socket.timeout.ms", "400"),
    ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
    ("leader.imbalance.check.interval.seconds", "1"),
    ("log.roll.ms", "1000"),
    ("log.flush.offset.checkpoint.interval.ms", "1000"),
    ("log.cleaner.backoff.ms", "200"),
];

const SYNC_EVERY_WRITE: (&str, &str) = ("log.flush.interval.messages", "1");
const COMMIT_ALONE: (&str, &str) = ("min.insync.replicas", "1");

/// Each of these is in one run of four.
const VARIATIONS: Settings = &[
    SYNC_EVERY_WRITE,
    ONE_DISK,
    COMMIT_ALONE,
    ("controlled.shutdown.enable", "false"),
    ("auto.leader.rebalance.enable", "false"),
    ("broker.session.timeout.ms", "900"),
    ("replica.lag.time.max.ms", "2000"),
    ("replica.fetch.max.bytes", "100"),
    ("replica.high.watermark.checkpoint.interval.ms", "200"),
    ("metadata.log.max.record.bytes.between.snapshots", "500"),
    ("log.roll.ms", "200"),
    ("log.flush.offset.checkpoint.interval.ms", "60000"),
    ("millrace.lane.capacity", "64"),
    ("millrace.journal.bytes", "4096"),
];

#[derive(Debug)]
pub struct Layout {
    pub shape: Shape,
    pub variations: Vec<(&'static str, &'static str)>,
    /// If so, no controller is wiped: a late request to remove a voter could leave it one of two.
    pub changes_voters: bool,
}

impl Shape {
    pub fn nodes(&self) -> Vec<i32> {
        let only_controllers = self.controllers.iter().filter(|id| !self.brokers.contains(id));
        self.brokers.iter().chain(only_controllers).copied().collect()
    }
}

impl Layout {
    pub fn draw(rng: &mut fastrand::Rng) -> Self {
        let shape = rng.choice([COMBINED, COMBINED, COMBINED, ISOLATED, ONE_CONTROLLER, FIVE_NODES]).unwrap();
        let variations = VARIATIONS.iter().copied().filter(|_| rng.u8(..4) == 0).collect();
        Self { shape, variations, changes_voters: shape.controllers.len() > 1 && rng.u8(..4) == 0 }
    }

    /// Whether the quorum and the records would outlive the loss of this node's disks.
    pub fn may_wipe(&self, id: i32) -> bool {
        let voters = self.shape.controllers;
        (!voters.contains(&id) || voters.len() > 2 && !self.changes_voters) && !self.commits_alone()
    }

    pub fn commits_alone(&self) -> bool {
        self.variations.contains(&COMMIT_ALONE)
    }

    pub fn syncs_every_write(&self) -> bool {
        self.variations.contains(&SYNC_EVERY_WRITE)
    }

    /// A later setting overrides an earlier one.
    pub fn settings_of(&self, id: i32) -> Vec<(&'static str, String)> {
        let Shape { brokers, controllers } = self.shape;
        let by_role = |broker: String, controller: String| {
            let parts =
                [brokers.contains(&id).then_some(broker), controllers.contains(&id).then_some(controller)];
            parts.into_iter().flatten().collect::<Vec<_>>().join(",")
        };
        let listeners = |host| {
            by_role(format!("PLAINTEXT://{host}:{PORT}"), format!("CONTROLLER://{host}:{CONTROLLER_PORT}"))
        };
        let voters: Vec<_> =
            controllers.iter().map(|&id| format!("{id}@{}:{CONTROLLER_PORT}", host(id))).collect();
        let own = [
            ("node.id", id.to_string()),
            ("broker.rack", rack(id)),
            ("process.roles", by_role("broker".into(), "controller".into())),
            ("listeners", listeners("0.0.0.0".into())),
            ("advertised.listeners", listeners(host(id))),
            ("controller.quorum.voters", voters.join(",")),
        ];
        COMMON.iter().chain(&self.variations).map(|&(key, value)| (key, value.into())).chain(own).collect()
    }
}

pub fn rack(broker: i32) -> String {
    format!("rack{}", broker % 3)
}
