//! `millrace cluster status`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cli::Outcome;
use crate::cli::connect::Connect;
use crate::cli::output::{Output, Table, unless_closed};
use crate::text::counted;
use crate::tools::admin::{ClusterState, NodeState};

/// The exit code for no. Codes 1 and 2 mean that there is no answer.
const NO: u8 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    /// Asks whether this node may stop now, and not whether all is well
    node: Option<i32>,
    /// Waits up to this long for the answer to be yes
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connect: Connect,
}

pub fn run(arguments: Arguments) -> Outcome {
    let timeout = Duration::from_secs(arguments.wait.into());
    let deadline = Instant::now() + timeout;
    arguments.connect.load()?.waiting(timeout).run(async move |cluster| {
        loop {
            let state = cluster
                .timeouts
                .retry(&*cluster.runtime, Some(deadline), async || ClusterState::fetch(cluster).await)
                .await?;
            arguments.node.map(|id| super::find(&state, id)).transpose()?;
            let reasons =
                arguments.node.map_or_else(|| state.problems(), |id| state.objections_to_stopping(id));
            if reasons.is_empty() || cluster.runtime.now() >= deadline {
                unless_closed(arguments.print(&state, &reasons))?;
                return Ok(if reasons.is_empty() { ExitCode::SUCCESS } else { NO.into() });
            }
            cluster.runtime.sleep(POLL_INTERVAL).await;
        }
    })
}

impl Arguments {
    fn print(&self, state: &ClusterState, reasons: &[String]) -> std::io::Result<()> {
        let columns =
            &["node", "address", "rack", "state", "quorum", "replicas", "leaders", "bytes", "safe_to_stop"];
        let nodes = Table::new("nodes", columns, state.nodes.iter().map(|(&id, node)| row(state, id, node)));
        let is_throttled =
            !state.throttled_topics.is_empty() || state.nodes.values().any(|node| node.is_throttled);
        let partitions = state.partitions.len();
        let moving = state.moving.len();
        let throttles = if is_throttled { ", and throttles are set" } else { "" };
        let verdict = match (self.node, reasons.is_empty()) {
            (None, true) => "All is well.".into(),
            (None, false) => "Not all is well:".into(),
            (Some(id), true) => format!("Node {id} is safe to stop."),
            (Some(id), false) => format!("Node {id} is not safe to stop:"),
        };
        let mut lines = vec![
            format!(
                "Cluster {} has {}; {moving} moving{throttles}.",
                state.cluster_id,
                counted(partitions, "partition")
            ),
            verdict,
        ];
        lines.extend(reasons.iter().map(|reason| format!("  {reason}")));
        let fields = json!({
            "cluster_id": *state.cluster_id,
            "partitions": partitions,
            "moving": moving,
            "throttled": is_throttled,
            "ok": reasons.is_empty(),
            "reasons": reasons,
        });
        self.output.report(&[nodes], &lines, fields)
    }
}

fn row(state: &ClusterState, id: i32, node: &NodeState) -> Value {
    let health = match (node.is_up, node.is_cordoned) {
        (false, _) => "down",
        (true, _) if !node.faults.is_empty() => "impaired",
        (true, true) => "cordoned",
        (true, false) => "up",
    };
    let vote = node.is_voter.then_some(if state.controller == Some(id) { "leader" } else { "voter" });
    let replicas = state.partitions.iter().filter(|partition| partition.replicas.contains(&id)).count();
    let leaders = state.partitions.iter().filter(|partition| partition.leader == id).count();
    let address = node.address.as_ref().map(ToString::to_string);
    let bytes = node.is_up.then(|| node.bytes());
    json!([
        id,
        address,
        node.rack.as_deref(),
        health,
        vote,
        replicas,
        leaders,
        bytes,
        state.objections_to_stopping(id).is_empty()
    ])
}
