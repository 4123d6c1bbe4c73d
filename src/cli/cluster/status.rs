//! `millrace cluster status`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cli::Outcome;
use crate::cli::connect::Connect;
use crate::cli::output::{Output, Table, unless_closed};
use crate::client::retry_until;
use crate::text::counted;
use crate::tools::admin::{Node, Survey};

/// Apart from 1 and 2, which mean that there is no answer.
const NO: u8 = 3;
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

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
    let patience = Duration::from_secs(arguments.wait.into());
    let deadline = Instant::now() + patience;
    arguments.connect.load()?.waiting(patience).run(async move |cluster| {
        loop {
            let survey =
                retry_until(&*cluster.runtime, Some(deadline), async || Survey::take(cluster).await).await?;
            arguments.node.map(|id| super::find(&survey, id)).transpose()?;
            let reasons =
                arguments.node.map_or_else(|| survey.troubles(), |id| survey.objections_to_stopping(id));
            if reasons.is_empty() || cluster.runtime.now() >= deadline {
                unless_closed(arguments.print(&survey, &reasons))?;
                return Ok(if reasons.is_empty() { ExitCode::SUCCESS } else { NO.into() });
            }
            cluster.runtime.sleep(LOOK_AGAIN_AFTER).await;
        }
    })
}

impl Arguments {
    fn print(&self, survey: &Survey, reasons: &[String]) -> std::io::Result<()> {
        let columns =
            &["node", "address", "rack", "state", "quorum", "replicas", "leaders", "bytes", "safe_to_stop"];
        let nodes =
            Table::new("nodes", columns, survey.nodes.iter().map(|(&id, node)| row(survey, id, node)));
        let is_throttled =
            !survey.throttled_topics.is_empty() || survey.nodes.values().any(|node| node.is_throttled);
        let (partitions, moving) = (survey.partitions.len(), survey.moving.len());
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
                survey.cluster_id,
                counted(partitions, "partition")
            ),
            verdict,
        ];
        lines.extend(reasons.iter().map(|reason| format!("  {reason}")));
        let fields = json!({
            "cluster_id": *survey.cluster_id,
            "partitions": partitions,
            "moving": moving,
            "throttled": is_throttled,
            "ok": reasons.is_empty(),
            "reasons": reasons,
        });
        self.output.report(&[nodes], &lines, fields)
    }
}

fn row(survey: &Survey, id: i32, node: &Node) -> Value {
    let state = match (node.is_up, node.is_cordoned) {
        (false, _) => "down",
        (true, _) if !node.faults.is_empty() => "impaired",
        (true, true) => "cordoned",
        (true, false) => "up",
    };
    let vote = node.is_voter.then_some(if survey.controller == Some(id) { "leader" } else { "voter" });
    let replicas = survey.partitions.iter().filter(|it| it.replicas.contains(&id)).count();
    let leaders = survey.partitions.iter().filter(|it| it.leader == id).count();
    let (address, bytes) = (node.address.as_ref().map(ToString::to_string), node.is_up.then(|| node.bytes()));
    json!([
        id,
        address,
        node.rack.as_deref(),
        state,
        vote,
        replicas,
        leaders,
        bytes,
        survey.objections_to_stopping(id).is_empty()
    ])
}
