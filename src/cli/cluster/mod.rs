//! `millrace cluster`: a cluster's health, and the planning that `kafka-reassign-partitions` leaves to its user.

mod status;

use std::process::ExitCode;

use serde_json::json;

use super::connect::Connect;
use super::output::{Output, Table, unless_closed};
use super::{Failure, Outcome};
use crate::client::Cluster;
use crate::runtime::{Flag, INTERRUPTED, StopSignals};
use crate::text::{counted, say, size};
use crate::tools::admin::{self, ClusterState, MoveOutcome, NodeState, Reassignment};

const DEFAULT_THROTTLE: u64 = 50_000_000;

/// Shows a cluster's health, and moves replicas between its nodes and disks.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Says whether all is well or, given a node, whether that is safe to stop. Exits with 0 for yes, and 3 for no
    Status(status::Arguments),
    /// Moves every replica off a node, and keeps new ones away from it
    Drain {
        node: i32,
        /// Drops a replica that no other broker can take, if min.insync.replicas are left
        #[arg(long)]
        allow_fewer_replicas: bool,
        #[command(flatten)]
        moving: MoveFlags,
    },
    /// Lets a drained node have replicas again
    Uncordon {
        node: i32,
        #[command(flatten)]
        connect: Connect,
    },
    /// Evens out the replicas and leaders of each topic among the brokers
    Rebalance {
        /// Evens out each broker's disks instead, and empties those in cordoned.log.dirs
        #[arg(long)]
        disks: bool,
        #[command(flatten)]
        moving: MoveFlags,
    },
}

#[derive(clap::Args)]
pub struct MoveFlags {
    /// Shows the moves, and makes none
    #[arg(long)]
    dry_run: bool,
    /// The most that each broker copies in a second. 0 is no limit [default: 50000000]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(..i64::MAX as u64))]
    throttle: Option<u64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connect: Connect,
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Status(arguments) => status::run(arguments),
        Command::Drain { node, allow_fewer_replicas, moving } => {
            moving.run(async move |moving, cluster, stop| {
                moving.drain(cluster, node, allow_fewer_replicas, stop).await
            })
        }
        Command::Rebalance { disks: false, moving } => moving.run(MoveFlags::rebalance),
        Command::Rebalance { disks: true, moving } => moving.run(MoveFlags::rebalance_disks),
        Command::Uncordon { node, connect } => connect.load()?.run(async move |cluster| {
            admin::cordon(cluster, node, false).await?;
            say(format_args!(
                "Node {node} takes new replicas again. `millrace cluster rebalance` gives it its share."
            ));
            Ok(ExitCode::SUCCESS)
        }),
    }
}

impl MoveFlags {
    fn run(
        self,
        work: impl AsyncFnOnce(&Self, &Cluster, &Flag) -> Result<MoveOutcome, Failure> + 'static,
    ) -> Outcome {
        let client = self.connect.load()?;
        let interrupted = StopSignals::block().into_flag()?;
        client.run(async move |cluster| {
            if work(&self, cluster, &interrupted).await? == MoveOutcome::Done {
                return Ok(ExitCode::SUCCESS);
            }
            say("Interrupted. The unfinished moves that this command began have been called off. Any others go on.");
            Ok(INTERRUPTED.into())
        })
    }

    /// Plans again at the end, for the topics that were created before the cordon took effect.
    async fn drain(
        &self,
        cluster: &Cluster,
        id: i32,
        allows_fewer: bool,
        stop: &Flag,
    ) -> Result<MoveOutcome, Failure> {
        for round in 0.. {
            let Some(state) = self.settled_state(cluster, stop).await? else {
                return Ok(MoveOutcome::Interrupted);
            };
            let is_registered = round == 0 && find(&state, id)?.address.is_some();
            let moves = admin::plan_drain(&state, id, allows_fewer)
                .map_err(|problem| format!("node {id} cannot be drained: {problem}"))?;
            if moves.is_empty() && round > 0 {
                break;
            }
            self.show(&moves)?;
            if self.dry_run {
                return Ok(MoveOutcome::Done);
            }
            if is_registered {
                admin::cordon(cluster, id, true).await?;
            }
            if admin::reassign_and_wait(cluster, &state, &moves, self.throttle(), stop).await?
                == MoveOutcome::Interrupted
            {
                return Ok(MoveOutcome::Interrupted);
            }
        }
        say(format_args!(
            "Node {id} holds no replicas, and gets no new ones until `millrace cluster uncordon {id}`."
        ));
        Ok(MoveOutcome::Done)
    }

    async fn rebalance(&self, cluster: &Cluster, stop: &Flag) -> Result<MoveOutcome, Failure> {
        let Some(state) = self.settled_state(cluster, stop).await? else {
            return Ok(MoveOutcome::Interrupted);
        };
        for (id, _) in state.nodes.iter().filter(|(_, node)| node.is_cordoned) {
            say(format_args!("Node {id} gets no replicas until `millrace cluster uncordon {id}`."));
        }
        let moves = admin::plan_rebalance(&state);
        self.show(&moves)?;
        Ok(if self.dry_run {
            MoveOutcome::Done
        } else {
            admin::reassign_and_wait(cluster, &state, &moves, self.throttle(), stop).await?
        })
    }

    async fn rebalance_disks(&self, cluster: &Cluster, stop: &Flag) -> Result<MoveOutcome, Failure> {
        let state = ClusterState::fetch(cluster).await?;
        if !state.moving.is_empty() {
            return Err(
                format!("{} between brokers must end first", counted(state.moving.len(), "move")).into()
            );
        }
        let moves = admin::plan_disks(&state)?;
        let rows = moves.iter().map(|disk_move| {
            json!([
                disk_move.node,
                *disk_move.topic_partition.topic,
                disk_move.topic_partition.index,
                *disk_move.from,
                *disk_move.to,
                disk_move.bytes
            ])
        });
        let table = Table::new("moves", &["node", "topic", "partition", "from", "to", "bytes"], rows);
        self.show_table(table, moves.len(), moves.iter().map(|disk_move| disk_move.bytes).sum())?;
        Ok(if self.dry_run {
            MoveOutcome::Done
        } else {
            admin::move_between_disks(cluster, &state, &moves, self.throttle(), stop).await?
        })
    }

    /// Waits for the reassignments under way, whose temporary replicas a plan would take for lasting ones.
    /// `None` if it is interrupted.
    async fn settled_state(&self, cluster: &Cluster, stop: &Flag) -> Result<Option<ClusterState>, Failure> {
        loop {
            let state = ClusterState::fetch(cluster).await?;
            let under_way = counted(state.moving.len(), "move");
            if stop.is_raised() {
                return Ok(None);
            } else if state.controller.is_none() {
                return Err("nothing can move while there is no active controller".into());
            } else if state.moving.is_empty() {
                return Ok(Some(state));
            } else if self.dry_run {
                return Err(format!("there can be no plan with {under_way} under way").into());
            }
            say(format_args!("Waiting for the {under_way} under way."));
            // Those moves keep their throttle, unless the flag gives another.
            let rate = self.throttle.map(|_| self.throttle().unwrap_or(i64::MAX as u64));
            admin::reassign_and_wait(cluster, &state, &[], rate, stop).await?;
        }
    }

    fn throttle(&self) -> Option<u64> {
        Some(self.throttle.unwrap_or(DEFAULT_THROTTLE)).filter(|&rate| rate > 0)
    }

    fn show(&self, moves: &[Reassignment]) -> std::io::Result<()> {
        let rows = moves.iter().map(|reassignment| {
            json!([
                *reassignment.topic_partition.topic,
                reassignment.topic_partition.index,
                reassignment.from,
                reassignment.to,
                reassignment.bytes_to_copy()
            ])
        });
        let table = Table::new("moves", &["topic", "partition", "from", "to", "bytes"], rows);
        self.show_table(table, moves.len(), moves.iter().map(Reassignment::bytes_to_copy).sum())
    }

    fn show_table(&self, table: Table, moves: usize, bytes: u64) -> std::io::Result<()> {
        let limit = self
            .throttle()
            .map(|rate| format!(", at up to {}/s for each broker", size(rate)))
            .unwrap_or_default();
        let mut lines = vec![match moves {
            0 => "There is nothing to move.".into(),
            _ => format!("{}, copying {}{limit}.", counted(moves, "move"), size(bytes)),
        }];
        lines.extend(self.dry_run.then(|| "Nothing was changed.".into()));
        unless_closed(self.output.report(
            &[table],
            &lines,
            json!({ "bytes": bytes, "dry_run": self.dry_run }),
        ))
    }
}

fn find(state: &ClusterState, id: i32) -> Result<&NodeState, String> {
    let known = || state.nodes.keys().map(i32::to_string).collect::<Vec<_>>().join(", ");
    state.nodes.get(&id).ok_or_else(|| format!("the cluster has no node {id}; it has {}", known()))
}
