//! Every setting that Millrace reads. docs/settings.md is written from these tables.

use super::security;
use super::setting::Setting;
use super::setting::ValueType::{self, Boolean, Double, Int, List, ListOf, Long, OneOf, Short, Text};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const FOREVER: &str = "9223372036854775807";

const CLEANUP_POLICY: ValueType = ListOf(&["compact", "delete"]);
const COMPRESSION: ValueType = OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]);
const TIMESTAMP_TYPE: ValueType = OneOf(&["CreateTime", "LogAppendTime"]);
const GZIP_LEVEL: ValueType = Int(-1, 9);
const LZ4_LEVEL: ValueType = Int(1, 17);
const ZSTD_LEVEL: ValueType = Int(-131_072, 22);
const SEGMENT_BYTES: ValueType = int(1 << 20);
const DECOMPRESSED_BYTES: ValueType = Int(1, i32::MAX - 8);
const RATIO: ValueType = Double(0.0, 1.0);

const fn int(min: i32) -> ValueType {
    Int(min, i32::MAX)
}

const fn long(min: i64) -> ValueType {
    Long(min, i64::MAX)
}

const fn key(name: &'static str, kind: ValueType, doc: &'static str) -> Setting {
    Setting::new(name, kind, doc)
}

pub fn broker_settings() -> impl Iterator<Item = &'static Setting> {
    BROKER.iter().flat_map(|(_, settings)| *settings)
}

pub fn broker_setting(name: &str) -> Option<&'static Setting> {
    broker_settings().find(|setting| setting.name == name)
}

pub fn topic_setting(name: &str) -> Option<&'static Setting> {
    TOPIC.iter().find(|setting| setting.name == name)
}

pub fn group_setting(name: &str) -> Option<&'static Setting> {
    GROUP.iter().find(|setting| setting.name == name)
}

/// What differs from Kafka's defaults when the broker is started with no file.
pub const WITHOUT_A_FILE: &[(&str, &str)] = &[
    ("listeners", "PLAINTEXT://127.0.0.1:9092"),
    ("log.dir", "./millrace-data"),
    ("group.initial.rebalance.delay.ms", "0"),
];

/// The broker's settings, under the manual's headings.
pub const BROKER: &[(&str, &[Setting])] = &[
    ("The node", NODE),
    ("The cluster", CLUSTER),
    ("Network", NETWORK),
    ("Limits and quotas", LIMITS),
    ("TLS and logins, for every listener or for one", security::table::PER_LISTENER),
    ("TLS and logins, for the node", security::table::PER_NODE),
    ("Topics", TOPICS),
    ("Replication", REPLICATION),
    ("Groups", GROUPS),
    ("Transactions", TRANSACTIONS),
    ("ACLs", ACLS),
    ("Storage", STORAGE),
    ("Defaults for topics", TOPIC_DEFAULTS),
    ("Millrace's own", MILLRACE),
];

#[rustfmt::skip]
const NODE: &[Setting] = &[
    key("node.id", int(0), "This node's id. A node that is only a broker has no default: it is given a free id, and keeps it.").or(&["broker.id"]).default("1"),
    key("broker.id", int(0), "An older name for node.id.").or(&["node.id"]),
    key("cluster.id", Text, "The id that empty data directories are formatted with, and that others must have. Unset, a node takes its cluster's, and a new cluster gets a random one.").internal(),
    key("broker.rack", Text, "The rack that clients are told this broker is in."),
    key("process.roles", ListOf(&["broker", "controller"]), "A broker holds partitions and serves clients. A controller keeps the metadata.").default("broker,controller"),
];

#[rustfmt::skip]
const CLUSTER: &[Setting] = &[
    key("controller.quorum.voters", List, "The controllers that a new cluster starts with, as id@host:port. Later, only where to look for them.").default(""),
    key("controller.quorum.bootstrap.servers", List, "The same without ids, as host:port, if controller.quorum.voters is empty. With neither, the node is a quorum by itself.").default(""),
    key("controller.quorum.auto.join.enable", Boolean, "Whether a new controller makes itself a voter, without add-controller.").default("false"),
    key("controller.quorum.election.timeout.ms", int(1), "How long an election may take before another is called.").default("1000"),
    key("controller.quorum.fetch.timeout.ms", int(1), "How long the active controller may be silent before the others give up on it.").default("2000"),
    key("controller.quorum.request.timeout.ms", int(1), "How long a node waits for another to take a connection, or to answer for the quorum.").default("2000"),
    key("broker.heartbeat.interval.ms", int(1), "How often a broker tells the active controller that it is alive.").default("2000"),
    key("broker.session.timeout.ms", int(1), "How long a broker may be silent before its partitions get other leaders. One whose process is seen to have ended gets no such time.").default("9000"),
    key("initial.broker.registration.timeout.ms", int(1), "How long a starting broker waits for another with its id to go. Unset, it is two sessions. For a quorum it waits without limit."),
    key("controlled.shutdown.enable", Boolean, "Whether a broker hands over its partitions before it stops.").default("true"),
    key("auto.leader.rebalance.enable", Boolean, "Whether leadership returns to each partition's first replica.").default("true"),
    key("leader.imbalance.check.interval.seconds", int(1), "How often it does.").default("300"),
];

#[rustfmt::skip]
const NETWORK: &[Setting] = &[
    key("listeners", List, "Where to listen, as NAME://host:port. An empty host is every IPv4 interface, and port 0 is any free port.").default("PLAINTEXT://:9092"),
    key("advertised.listeners", List, "The address that clients are given for each listener. Unset, it is the listener's own, with this machine's name for a wildcard host."),
    key("controller.listener.names", List, "The listeners that are kept for the controller. Other nodes prefer the first.").default("CONTROLLER"),
    key("inter.broker.listener.name", Text, "The listener that brokers reach each other on. Unset, it is PLAINTEXT or, if there is none of that name, the first for clients."),
    key("listener.security.protocol.map", Text, "Each listener's protocol, as NAME:PROTOCOL. The protocols are PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL.").default("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT"),
    key("socket.send.buffer.bytes", int(-1), "A socket's send buffer. -1 leaves it to the kernel, whose tuning beats Kafka's fixed 102400.").default("-1"),
    key("socket.receive.buffer.bytes", int(-1), "A socket's receive buffer. -1 leaves it to the kernel, whose tuning beats Kafka's fixed 102400.").default("-1"),
    key("socket.request.max.bytes", int(1), "A larger request closes its connection.").default("104857600"),
    key("queued.max.request.bytes", long(-1), "The memory for requests that are read but not yet answered. -1 lets the broker choose.").default("-1"),
    key("connections.max.idle.ms", long(-1), "A connection that is silent for this long is closed. -1 is never.").default("600000"),
    key("fetch.max.bytes", int(1024), "The most record bytes in one fetch reply, unless its first batch is larger.").default("57671680"),
    key("max.incremental.fetch.session.cache.slots", int(0), "How many fetch sessions the broker keeps.").default("1000"),
    key("max.request.partition.size.limit", int(1), "The most partitions in one DescribeTopicPartitions reply.").default("2000"),
];

#[rustfmt::skip]
const LIMITS: &[Setting] = &[
    key("max.connections", int(0), "The most connections of clients. After listener.name.NAME., the most on that listener, which is fixed at start.").default("2147483647").dynamic(),
    key("max.connections.per.ip", int(0), "The most connections from one address.").default("2147483647").dynamic(),
    key("max.connections.per.ip.overrides", Text, "Addresses and host names with a limit of their own, as a list of host:count.").default("").dynamic(),
    key("max.connection.creation.rate", int(1), "How many connections of clients are accepted a second. After listener.name.NAME., how many on that listener, which is fixed at start.").default("2147483647").dynamic(),
    key("quota.window.num", Int(1, 100_000), "How many windows a quota looks back over. All but one of them may be used in a burst.").default("11"),
    key("quota.window.size.seconds", Int(1, 86_400), "The length of each.").default("1"),
    key("controller.quota.window.num", Int(1, 100_000), "How many windows of controller_mutation_rate may be used in a burst.").default("11"),
    key("controller.quota.window.size.seconds", Int(1, 86_400), "The length of each.").default("1"),
    key("millrace.max.metadata.bytes", Int(1024, 256 << 20), "The size of the cluster's metadata past which topics, settings, ACLs, quotas and users are refused. The active controller's value holds.").default("100663296"),
    key("millrace.max.partitions", int(1), "The most partitions in the cluster. The active controller's value holds.").default("500000"),
    key("millrace.max.partitions.per.request", int(1), "The most partitions, topics and other entries in all the lists of a client's request. More close its connection.").default("200000"),
    key("millrace.max.fetch.sessions.per.client", int(0), "The most fetch sessions of one user at one address.").default("250"),
    key("millrace.stalled.max.bytes", long(-1), "The memory for requests that are partly sent and replies that are not being read. -1 lets the broker choose.").default("-1"),
];

#[rustfmt::skip]
const TOPICS: &[Setting] = &[
    key("auto.create.topics.enable", Boolean, "Whether asking for a missing topic creates it.").default("true"),
    key("delete.topic.enable", Boolean, "Whether topics may be deleted.").default("true"),
    key("num.partitions", int(1), "The partitions of a topic that is created without a count.").default("1"),
    key("default.replication.factor", Int(1, i16::MAX as i32), "The replicas of a topic that is created without a count.").default("1"),
    key("producer.id.expiration.ms", int(1), "A partition forgets an idempotent producer that is silent for this long.").default("86400000"),
    key("producer.id.expiration.check.interval.ms", int(1), "How often silent producers are looked for.").default("600000").internal(),
];

#[rustfmt::skip]
const REPLICATION: &[Setting] = &[
    key("replica.lag.time.max.ms", long(1), "A follower that stays behind its leader for this long leaves the in-sync replicas.").default("30000"),
    key("replica.selector.class", OneOf(&["org.apache.kafka.common.replica.RackAwareReplicaSelector"]), "If set, a consumer with client.rack is sent to an in-sync replica in its rack."),
    key("replica.fetch.wait.max.ms", int(0), "How long a follower's fetch waits for records.").default("500"),
    key("replica.fetch.min.bytes", int(0), "How many bytes end that wait.").default("1"),
    key("replica.fetch.max.bytes", int(0), "The most that a follower fetches of one partition at a time, unless one batch is larger.").default("1048576"),
    key("replica.fetch.response.max.bytes", int(0), "The same for all the partitions of one fetch.").default("10485760"),
    key("replica.fetch.backoff.ms", int(0), "The longest pause after a failed fetch. The first is 2 ms, and each doubles.").default("1000"),
    key("replica.socket.timeout.ms", int(1), "How long past its wait a fetch may go unanswered before the follower connects again.").default("30000"),
    key("replica.high.watermark.checkpoint.interval.ms", long(0), "How often the high watermarks that have moved are saved.").default("5000"),
    key("replica.alter.log.dirs.io.max.bytes.per.second", long(0), "The bytes a second that this broker copies to move partitions between its directories.").default(FOREVER).dynamic(),
    key("leader.replication.throttled.rate", long(0), "The bytes a second that this broker sends from throttled replicas to followers that are out of sync.").default(FOREVER).dynamic(),
    key("follower.replication.throttled.rate", long(0), "The bytes a second that this broker fetches for throttled replicas that are out of sync.").default(FOREVER).dynamic(),
];

#[rustfmt::skip]
const GROUPS: &[Setting] = &[
    key("group.initial.rebalance.delay.ms", int(0), "How long an empty group waits for more members before its first rebalance.").default("3000"),
    key("group.min.session.timeout.ms", int(0), "The shortest session that a member may ask for.").default("6000"),
    key("group.max.session.timeout.ms", int(0), "The longest session that a member may ask for.").default("1800000"),
    key("group.max.size", int(1), "The most members in one classic group.").default("2147483647"),
    key("group.consumer.session.timeout.ms", int(1), "On the consumer protocol, a member that is silent for this long is removed.").default("45000"),
    key("group.consumer.min.session.timeout.ms", int(1), "The shortest session that a group may be given.").default("45000"),
    key("group.consumer.max.session.timeout.ms", int(1), "The longest session that a group may be given.").default("60000"),
    key("group.consumer.heartbeat.interval.ms", int(1), "How often members are told to heartbeat. While their group changes, it is ten times as often.").default("5000"),
    key("group.consumer.min.heartbeat.interval.ms", int(1), "The shortest heartbeat interval that a group may be given.").default("5000"),
    key("group.consumer.max.heartbeat.interval.ms", int(1), "The longest heartbeat interval that a group may be given.").default("15000"),
    key("group.consumer.assignment.interval.ms", int(0), "The least time between two assignments of one group.").default("1000"),
    key("group.consumer.min.assignment.interval.ms", int(0), "The shortest assignment interval that a group may be given.").default("0"),
    key("group.consumer.max.assignment.interval.ms", int(0), "The longest assignment interval that a group may be given.").default("15000"),
    key("group.consumer.assignor.offload.enable", Boolean, "Whether a large group is assigned on a helper thread.").default("true"),
    key("group.consumer.assignors", ListOf(&["uniform", "range"]), "The assignors that members may ask for. The first is the default.").default("uniform,range"),
    key("group.consumer.max.size", int(1), "The most members in one group on the consumer protocol.").default("2147483647"),
    key("group.consumer.migration.policy", OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]), "Which ways a group that has members may move between the protocols. An upgrade is to the consumer protocol.").default("bidirectional"),
    key("offset.metadata.max.bytes", int(0), "The longest note that a committed offset may carry.").default("4096"),
    key("offsets.commit.timeout.ms", int(1), "How long a coordinator, of groups or of transactions, waits for a write.").default("5000"),
    key("offsets.load.buffer.size", int(1), "How many bytes of __consumer_offsets are read at a time when groups are loaded, up to 64 KiB.").default("5242880"),
    key("offsets.retention.minutes", int(1), "How long offsets outlive their group's last member, or their commit if no member uses them.").default("10080"),
    key("offsets.retention.check.interval.ms", long(1), "How often expired offsets are looked for.").default("600000"),
    key("offsets.topic.num.partitions", int(1), "The partitions that __consumer_offsets is created with.").default("50"),
    key("offsets.topic.replication.factor", Short(1, i16::MAX), "The replicas of __consumer_offsets. Groups wait for that many brokers, unless it is unset on a lone node.").default("3"),
    key("offsets.topic.segment.bytes", SEGMENT_BYTES, "The segment.bytes that __consumer_offsets is created with.").default("104857600"),
];

#[rustfmt::skip]
const TRANSACTIONS: &[Setting] = &[
    key("transaction.max.timeout.ms", int(1), "The longest transaction.timeout.ms that a producer may ask for.").default("900000"),
    key("transactional.id.expiration.ms", int(1), "How long a transactional id is kept after its last transaction.").default("604800000"),
    key("transaction.state.log.num.partitions", int(1), "The partitions that __transaction_state is created with.").default("50"),
    key("transaction.state.log.replication.factor", Short(1, i16::MAX), "The replicas of __transaction_state. Transactions wait for that many brokers, unless it is unset on a lone node.").default("3"),
    key("transaction.state.log.min.isr", int(1), "The min.insync.replicas of __transaction_state, once that has its replicas.").default("2"),
    key("transaction.state.log.segment.bytes", SEGMENT_BYTES, "The segment.bytes that __transaction_state is created with.").default("104857600"),
    key("transaction.state.log.load.buffer.size", int(1), "How many bytes of __transaction_state are read at a time when it is loaded, up to 64 KiB.").default("5242880"),
];

#[rustfmt::skip]
const ACLS: &[Setting] = &[
    key("authorizer.class.name", Text, "org.apache.kafka.metadata.authorizer.StandardAuthorizer switches ACLs on. Set it on every node.").default(""),
    key("super.users", Text, "Principals that may do anything, with semicolons between them, as in User:admin;User:node.").internal().sensitive(),
    key("allow.everyone.if.no.acl.found", Boolean, "Whether a resource that no ACL is about is open to everybody.").default("false").internal().sensitive(),
];

#[rustfmt::skip]
const STORAGE: &[Setting] = &[
    key("log.dirs", List, "The data directories, one for each disk.").or(&["log.dir"]),
    key("log.dir", List, "The data directories, if log.dirs is unset.").default("/tmp/kafka-logs"),
    key("cordoned.log.dirs", List, "The data directories that get new partitions only if no other can. With * set at run time, the same goes for the whole broker.").default("").dynamic(),
    key("metadata.log.dir", Text, "The directory of the metadata log. Unset, it is the first data directory."),
    key("metadata.log.max.record.bytes.between.snapshots", long(1), "How much the metadata log grows before a snapshot replaces it.").default("20971520"),
    key("log.retention.check.interval.ms", long(1), "How often segments are checked against retention.").default("300000"),
    key("log.initial.task.delay.ms", long(0), "How long after the start the first retention check runs.").default("30000").internal(),
    key("log.flush.offset.checkpoint.interval.ms", int(0), "How often recovery points are saved.").default("60000"),
    key("log.cleaner.enable", Boolean, "Whether compaction runs.").default("true"),
    key("log.cleaner.backoff.ms", long(0), "How long the cleaner rests when there is nothing to compact.").default("15000"),
    key("log.cleaner.dedupe.buffer.size", long(1), "The cleaner's memory for keys. With more keys than fit, it works in passes.").default("134217728"),
    key("log.cleaner.io.max.bytes.per.second", Double(1.0, f64::MAX), "A limit on the cleaner's reads and writes.").default("1.7976931348623157E308"),
];

#[rustfmt::skip]
const TOPIC_DEFAULTS: &[Setting] = &[
    key("log.cleanup.policy", CLEANUP_POLICY, "The default cleanup.policy.").default("delete").dynamic(),
    key("log.retention.ms", long(i64::MIN), "The default retention.ms.").or(&["log.retention.minutes", "log.retention.hours"]).dynamic(),
    key("log.retention.minutes", int(-1), "log.retention.ms in minutes, if that is unset.").unit_ms(MINUTE),
    key("log.retention.hours", int(-1), "log.retention.ms in hours, if neither that nor the minutes are set.").default("168").unit_ms(HOUR),
    key("log.retention.bytes", long(i64::MIN), "The default retention.bytes.").default("-1").dynamic(),
    key("log.segment.bytes", SEGMENT_BYTES, "The default segment.bytes.").default("1073741824").dynamic(),
    key("log.roll.ms", long(1), "The default segment.ms.").or(&["log.roll.hours"]).dynamic(),
    key("log.roll.hours", int(1), "log.roll.ms in hours, if that is unset.").default("168").unit_ms(HOUR),
    key("log.roll.jitter.ms", long(0), "The default segment.jitter.ms.").or(&["log.roll.jitter.hours"]).dynamic(),
    key("log.roll.jitter.hours", int(0), "log.roll.jitter.ms in hours, if that is unset.").default("0").unit_ms(HOUR),
    key("log.index.size.max.bytes", int(4), "The default segment.index.bytes.").default("10485760").dynamic(),
    key("log.index.interval.bytes", int(0), "The default index.interval.bytes.").default("4096").dynamic(),
    key("log.segment.delete.delay.ms", long(0), "The default file.delete.delay.ms, which has no effect.").default("60000").dynamic(),
    key("log.flush.interval.messages", long(1), "The default flush.messages.").default(FOREVER).dynamic(),
    key("log.flush.interval.ms", long(0), "The default flush.ms.").or(&["log.flush.scheduler.interval.ms"]).dynamic(),
    key("log.flush.scheduler.interval.ms", long(0), "The default flush.ms, if log.flush.interval.ms is unset.").default(FOREVER),
    key("min.insync.replicas", int(1), "The default min.insync.replicas.").default("1").dynamic(),
    key("unclean.leader.election.enable", Boolean, "The default unclean.leader.election.enable. It is the active controller that reads it.").default("false").dynamic(),
    key("message.max.bytes", int(0), "The default max.message.bytes.").default("1048588").dynamic(),
    key("max.decompressed.message.bytes", DECOMPRESSED_BYTES, "The default max.decompressed.message.bytes.").default("2147483639").dynamic(),
    key("log.message.timestamp.type", TIMESTAMP_TYPE, "The default message.timestamp.type.").default("CreateTime").dynamic(),
    key("log.message.timestamp.before.max.ms", long(0), "The default message.timestamp.before.max.ms.").default(FOREVER).dynamic(),
    key("log.message.timestamp.after.max.ms", long(0), "The default message.timestamp.after.max.ms.").default("3600000").dynamic(),
    key("compression.type", COMPRESSION, "The default compression.type.").default("producer").dynamic(),
    key("compression.gzip.level", GZIP_LEVEL, "The default compression.gzip.level.").default("-1").dynamic(),
    key("compression.zstd.level", ZSTD_LEVEL, "The default compression.zstd.level.").default("3").dynamic(),
    key("log.cleaner.delete.retention.ms", long(0), "The default delete.retention.ms.").default("86400000").dynamic(),
    key("log.cleaner.min.compaction.lag.ms", long(0), "The default min.compaction.lag.ms.").default("0").dynamic(),
    key("log.cleaner.max.compaction.lag.ms", long(1), "The default max.compaction.lag.ms.").default(FOREVER).dynamic(),
    key("log.cleaner.min.cleanable.ratio", RATIO, "The default min.cleanable.dirty.ratio.").default("0.5").dynamic(),
];

#[rustfmt::skip]
const MILLRACE: &[Setting] = &[
    key("millrace.cores", Int(1, 1024), "How many cores to run on. Unset, it is every CPU that affinity and the cgroup allow."),
    key("millrace.io.backend", OneOf(&["auto", "io_uring", "epoll"]), "How the cores wait for I/O. With auto it is epoll only where io_uring is blocked. Tools are shown the one in use.").default("auto"),
    key("millrace.metrics.lag.enable", Boolean, "Whether a scrape of /metrics measures the lag of the groups that this broker coordinates.").default("true"),
    key("millrace.http.listener", Text, "Where /metrics, /healthz, /livez and /readyz are served, as host:port; empty is nowhere. If it is unset and the port is taken, the broker starts without it.").default("127.0.0.1:9404"),
    key("millrace.log.level", OneOf(&["error", "warn", "info", "debug", "trace"]), "How much the broker logs.").default("info"),
    key("millrace.disk.reserve.bytes", long(0), "Held in a file in each log directory, and freed when the disk fills, so that deletes and restarts still work.").default("67108864"),
    key("millrace.sync.lone.replica", Boolean, "Whether a leader with no follower in sync waits for its disk before it acknowledges acks=all, an offset commit or a transaction. If false it does not, as in Kafka, and a loss of power can take them.").default("true"),
    key("millrace.idle.poll.us", Int(0, i32::MAX), "How long a core with nothing to do polls for work before it parks. It spends CPU to save the time of waking, and counts as idle.").default("0"),
    key("millrace.lane.capacity", Int(1, 1 << 16), "The messages that fit in the ring from one core to another. More wait at the sender.").default("1024"),
];

#[rustfmt::skip]
pub const GROUP: &[Setting] = &[
    key("consumer.session.timeout.ms", int(1), "A member that is silent for this long is removed.").or(&["group.consumer.session.timeout.ms"]),
    key("consumer.heartbeat.interval.ms", int(1), "How often members are told to heartbeat.").or(&["group.consumer.heartbeat.interval.ms"]),
    key("consumer.assignment.interval.ms", int(0), "The least time between two assignments.").or(&["group.consumer.assignment.interval.ms"]),
    key("consumer.assignor.offload.enable", Boolean, "Whether the group, if it is large, is assigned on a helper thread.").or(&["group.consumer.assignor.offload.enable"]),
];

#[rustfmt::skip]
pub const TOPIC: &[Setting] = &[
    key("cleanup.policy", CLEANUP_POLICY, "Whether old segments are deleted, compacted, both or, if empty, neither.").or(&["log.cleanup.policy"]),
    key("retention.ms", long(-1), "A segment is deleted when its newest record is this old. -1 is never.").or(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"]),
    key("retention.bytes", long(i64::MIN), "Old segments are deleted while a partition would still hold this much. -1 is no limit.").or(&["log.retention.bytes"]),
    key("segment.bytes", SEGMENT_BYTES, "The size at which a new segment starts.").or(&["log.segment.bytes"]),
    key("internal.segment.bytes", int(1), "Replaces segment.bytes and has no minimum, for tests.").internal(),
    key("segment.ms", long(1), "The age at which a new segment starts.").or(&["log.roll.ms", "log.roll.hours"]),
    key("segment.jitter.ms", long(0), "Up to this much is taken off segment.ms at random, so that partitions do not roll together.").or(&["log.roll.jitter.ms", "log.roll.jitter.hours"]),
    key("segment.index.bytes", int(4), "The size of an index at which a new segment starts.").or(&["log.index.size.max.bytes"]),
    key("index.interval.bytes", int(0), "The bytes of log between two index entries.").or(&["log.index.interval.bytes"]),
    key("file.delete.delay.ms", long(0), "No effect: a deleted segment's files go at once, and reads in flight still finish.").or(&["log.segment.delete.delay.ms"]),
    key("flush.messages", long(1), "The log is synced after this many records. With 1, each acknowledgement waits for a sync.").or(&["log.flush.interval.messages"]),
    key("flush.ms", long(0), "The log is synced when a record has waited this long.").or(&["log.flush.interval.ms", "log.flush.scheduler.interval.ms"]),
    key("min.insync.replicas", int(1), "The in-sync replicas that a write with acks=all needs.").or(&["min.insync.replicas"]),
    key("leader.replication.throttled.replicas", List, "The replicas, as partition:broker or *, that keep to leader.replication.throttled.rate when they lead.").default(""),
    key("follower.replication.throttled.replicas", List, "The replicas, as partition:broker or *, that keep to follower.replication.throttled.rate while they are out of sync.").default(""),
    key("unclean.leader.election.enable", Boolean, "Whether a replica that may lack committed records leads when no better one is running.").or(&["unclean.leader.election.enable"]),
    key("max.message.bytes", int(0), "The largest batch, as it is stored.").or(&["message.max.bytes"]),
    key("max.decompressed.message.bytes", DECOMPRESSED_BYTES, "The most that one record of a compressed batch may expand to.").or(&["max.decompressed.message.bytes"]),
    key("message.timestamp.type", TIMESTAMP_TYPE, "Whether records keep the producer's time or get the broker's.").or(&["log.message.timestamp.type"]),
    key("message.timestamp.before.max.ms", long(0), "How far a producer's timestamp may be behind the broker's clock.").or(&["log.message.timestamp.before.max.ms"]),
    key("message.timestamp.after.max.ms", long(0), "How far a producer's timestamp may be ahead of the broker's clock.").or(&["log.message.timestamp.after.max.ms"]),
    key("compression.type", COMPRESSION, "The codec that batches are stored in. With producer, they are stored as sent.").or(&["compression.type"]),
    key("compression.gzip.level", GZIP_LEVEL, "The level at which the broker writes gzip, from 1 to 9. -1 is the codec's default.").or(&["compression.gzip.level"]),
    key("compression.zstd.level", ZSTD_LEVEL, "The level at which the broker writes zstd.").or(&["compression.zstd.level"]),
    key("delete.retention.ms", long(0), "How long a tombstone is kept after compaction first passes it.").or(&["log.cleaner.delete.retention.ms"]),
    key("min.compaction.lag.ms", long(0), "Records younger than this are not compacted.").or(&["log.cleaner.min.compaction.lag.ms"]),
    key("max.compaction.lag.ms", long(1), "A record this old makes its partition due for compaction, whatever the dirty ratio.").or(&["log.cleaner.max.compaction.lag.ms"]),
    key("min.cleanable.dirty.ratio", RATIO, "The share of a partition that must be uncompacted for the cleaner to take it.").or(&["log.cleaner.min.cleanable.ratio"]),
    key("millrace.import.source", Text, "Set by millrace import until the cut-over. Meanwhile the topic takes no other writes, and is not compacted.").internal(),
    // Clients and mirroring tools send these with the rest, so a topic takes them.
    key("compression.lz4.level", LZ4_LEVEL, "No effect: the broker writes lz4 at one level.").default("9"),
    key("preallocate", Boolean, "No effect: segments grow as they are written.").default("false"),
    key("errors.deadletterqueue.group.enable", Boolean, "No effect: there are no share groups.").default("false"),
    key("remote.storage.enable", Boolean, "Must be false: there is no remote storage.").default("false"),
    key("remote.log.copy.disable", Boolean, "No effect: there is no remote storage.").default("false"),
    key("remote.log.delete.on.disable", Boolean, "No effect: there is no remote storage.").default("false"),
    key("remote.copy.lag.bytes", long(-1), "No effect: there is no remote storage.").default("-1"),
    key("remote.copy.lag.ms", long(-1), "No effect: there is no remote storage.").default("0"),
    key("local.retention.bytes", long(-2), "No effect: there is no remote storage.").default("-2"),
    key("local.retention.ms", long(-2), "No effect: there is no remote storage.").default("-2"),
];
