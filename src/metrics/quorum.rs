//! The series for the metadata quorum, named after those of `KafkaRaftMetrics`. Only the first core has any.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use super::SAMPLE_INTERVAL;
use super::page::PageWriter;

/// The samples that rates and means look back over, as in Kafka.
const WINDOW: usize = 30;

/// A node's state in the quorum. An id of -1 is no node.
#[derive(Debug, Clone, Copy)]
pub struct QuorumGauges {
    /// As Kafka names them.
    pub state: &'static str,
    pub leader: i32,
    pub vote: i32,
    pub term: u64,
    pub committed: u64,
    pub end: u64,
    pub unclean_elections: u64,
}

impl Default for QuorumGauges {
    fn default() -> Self {
        Self {
            state: "unattached",
            leader: -1,
            vote: -1,
            term: 0,
            committed: 0,
            end: 0,
            unclean_elections: 0,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct QuorumMetrics {
    pub gauges: QuorumGauges,
    /// The requests that this node has made of controllers for the metadata log.
    requests: u64,
    responses: u64,
    bytes_sent: u64,
    bytes_received: u64,
    totals: QuorumTotals,
    samples: VecDeque<QuorumTotals>,
}

#[derive(Debug, Clone, Copy, Default)]
struct QuorumTotals {
    appended: u64,
    fetched: u64,
    commits: u32,
    commit_time: Duration,
}

impl QuorumMetrics {
    pub fn set_gauges(&mut self, gauges: QuorumGauges) {
        // The entries that a node finds in its log at start do not count as appended or fetched.
        let grown = if self.gauges.end == 0 { 0 } else { gauges.end.saturating_sub(self.gauges.end) };
        *if gauges.state == "leader" { &mut self.totals.appended } else { &mut self.totals.fetched } += grown;
        self.gauges = gauges;
    }

    /// Takes the sizes of a request and of its response. The second is 0 if no response came.
    pub fn record_exchange(&mut self, (sent, received): (usize, usize)) {
        self.requests += 1;
        self.responses += u64::from(received > 0);
        self.bytes_sent += sent as u64;
        self.bytes_received += received as u64;
    }

    pub fn record_commit(&mut self, took: Duration) {
        self.totals.commits = self.totals.commits.wrapping_add(1);
        self.totals.commit_time += took;
    }

    pub(super) fn tick(&mut self) {
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(self.totals);
    }

    #[rustfmt::skip]
    pub(super) fn encode(&self, page: &mut PageWriter<'_>) -> fmt::Result {
        let Self { gauges, totals: now, .. } = self;
        let then = self.samples.front().copied().unwrap_or_default();
        let seconds = SAMPLE_INTERVAL.as_secs_f64() * self.samples.len().max(1) as f64;
        let commit = (now.commit_time - then.commit_time).checked_div(now.commits.wrapping_sub(then.commits));
        page.family("kafka_server_raftmetrics_current_state", "This node's part in the quorum.", [([("current_state", gauges.state)], 1)])?;
        page.single("kafka_server_raftmetrics_current_leader", "The active controller, or -1.", gauges.leader)?;
        page.single("kafka_server_raftmetrics_current_vote", "Whom this node has voted for, or -1.", gauges.vote)?;
        page.single("kafka_server_raftmetrics_current_epoch", "The quorum's term.", gauges.term)?;
        page.single("kafka_server_raftmetrics_high_watermark", "The last committed entry.", gauges.committed)?;
        page.single("kafka_server_raftmetrics_log_end_offset", "The last entry.", gauges.end)?;
        page.single("kafka_server_raftmetrics_commit_latency_avg", "In milliseconds.", commit.unwrap_or_default().as_secs_f64() * 1000.0)?;
        page.single("kafka_server_raftmetrics_append_records_rate", "Entries a second, as the leader.", (now.appended - then.appended) as f64 / seconds)?;
        page.single("kafka_server_raftmetrics_fetch_records_rate", "Entries a second, from the leader.", (now.fetched - then.fetched) as f64 / seconds)?;
        page.single("kafka_server_raftchannelmetrics_request_total", "Requests to controllers for the metadata log.", self.requests)?;
        page.single("kafka_server_raftchannelmetrics_response_total", "Their responses.", self.responses)?;
        page.single("kafka_server_raftchannelmetrics_outgoing_byte_total", "Bytes of those requests.", self.bytes_sent)?;
        page.single("kafka_server_raftchannelmetrics_incoming_byte_total", "Bytes of those responses.", self.bytes_received)
    }
}
