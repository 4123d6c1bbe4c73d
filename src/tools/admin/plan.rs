//! Decides which replicas go where. It does no I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::ClusterState;
use crate::client::TopicPartition;
use crate::text::counted;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reassignment {
    pub topic_partition: TopicPartition,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
    /// The size of one replica.
    pub bytes: u64,
}

impl Reassignment {
    pub fn added(&self) -> impl Iterator<Item = i32> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }

    pub fn bytes_to_copy(&self) -> u64 {
        self.bytes * self.added().count() as u64
    }
}

/// Takes every replica off a node, or says why that cannot be done safely.
pub fn plan_drain(
    state: &ClusterState,
    drained: i32,
    allows_fewer: bool,
) -> Result<Vec<Reassignment>, String> {
    let mut draft = AssignmentDraft::new(state, Some(drained));
    let mut totals = draft.count(0..state.partitions.len(), Balanced::Replicas);
    for topic in draft.topics() {
        let mut counts = draft.count(topic.clone(), Balanced::Replicas);
        for at in topic.filter(|&at| state.partitions[at].replicas.contains(&drained)) {
            let free = draft.destinations.iter().copied().filter(|id| !draft.replicas[at].contains(id));
            match free.min_by_key(|id| (Reverse(draft.racks_after(at, drained, *id)), counts[id], totals[id]))
            {
                Some(replacement) => {
                    draft.replicas[at]
                        .iter_mut()
                        .filter(|id| **id == drained)
                        .for_each(|id| *id = replacement);
                    [&mut counts, &mut totals]
                        .into_iter()
                        .for_each(|counts| *counts.entry(replacement).or_default() += 1);
                }
                None => draft.replicas[at].retain(|&id| id != drained),
            }
        }
    }
    let moves = draft.moves();
    check_drain(state, &moves, allows_fewer).map(|()| moves)
}

fn check_drain(state: &ClusterState, moves: &[Reassignment], allows_fewer: bool) -> Result<(), String> {
    let targets: BTreeMap<_, _> =
        moves.iter().map(|reassignment| (&reassignment.topic_partition, &reassignment.to)).collect();
    let running = |replicas: &[i32]| replicas.iter().filter(|&&id| state.is_up(id)).count();
    let problem = state
        .describe_partitions("would be left under min.insync.replicas", |partition| {
            targets.get(&partition.topic_partition).is_some_and(|to| running(to) < partition.min_isr)
        })
        .map(|problem| problem + "; add a broker first")
        .or_else(|| {
            state.describe_partitions("could drop a replica only once its others are all up", |partition| {
                targets
                    .get(&partition.topic_partition)
                    .is_some_and(|to| to.len() < partition.replicas.len() && running(to) < to.len())
            })
        })
        .or_else(|| {
            state.describe_partitions("would have no leader to copy from", |partition| {
                targets.contains_key(&partition.topic_partition) && !state.is_up(partition.leader)
            })
        });
    let shrunk: Vec<_> =
        moves.iter().filter(|reassignment| reassignment.to.len() < reassignment.from.len()).collect();
    match (problem, shrunk.first()) {
        (Some(problem), _) => Err(problem),
        (None, Some(first)) if !allows_fewer => Err(format!(
            "no other broker can take a replica of {}, such as {}; add one, or pass --allow-fewer-replicas",
            counted(shrunk.len(), "partition"),
            first.topic_partition
        )),
        _ => Ok(()),
    }
}

/// Evens out replicas and then preferred leaders: within each topic, since load comes by topic, and then in all.
pub fn plan_rebalance(state: &ClusterState) -> Vec<Reassignment> {
    let mut draft = AssignmentDraft::new(state, None);
    for balanced in [Balanced::Replicas, Balanced::Leaders] {
        let mut totals = draft.count(0..state.partitions.len(), balanced);
        for topic in draft.topics() {
            draft.even_out(topic, balanced, &mut totals, false);
        }
        while draft
            .topics()
            .into_iter()
            .filter(|topic| draft.even_out(topic.clone(), balanced, &mut totals, true))
            .count()
            > 0
        {}
    }
    draft.moves()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Balanced {
    Replicas,
    Leaders,
}

/// Replicas or preferred leaders, by broker id.
type BrokerCounts = BTreeMap<i32, usize>;

struct AssignmentDraft<'a> {
    state: &'a ClusterState,
    /// Each partition's replicas, in the order of the state's partitions.
    replicas: Vec<Vec<i32>>,
    /// The brokers that may be given more replicas.
    destinations: Vec<i32>,
}

impl<'a> AssignmentDraft<'a> {
    fn new(state: &'a ClusterState, drained: Option<i32>) -> Self {
        let destinations = (state.nodes.iter()).filter(|&(&id, node)| {
            node.is_up && node.address.is_some() && !node.is_cordoned && Some(id) != drained
        });
        let replicas = state.partitions.iter().map(|partition| partition.replicas.clone()).collect();
        Self { state, replicas, destinations: destinations.map(|(&id, _)| id).collect() }
    }

    fn topics(&self) -> Vec<Range<usize>> {
        let topics =
            self.state.partitions.chunk_by(|a, b| a.topic_partition.topic == b.topic_partition.topic);
        let mut end = 0;
        let range = |partitions: &[_]| {
            end += partitions.len();
            end - partitions.len()..end
        };
        topics.map(range).collect()
    }

    fn count(&self, partitions: Range<usize>, balanced: Balanced) -> BrokerCounts {
        let mut counts: BrokerCounts = self.destinations.iter().map(|&id| (id, 0)).collect();
        let counted = if balanced == Balanced::Leaders { 1 } else { usize::MAX };
        for &id in self.replicas[partitions].iter().flat_map(|replicas| replicas.iter().take(counted)) {
            counts.entry(id).and_modify(|count| *count += 1);
        }
        counts
    }

    /// Makes steps that leave the topic more even or, with `for_totals`, no less even and the totals more so.
    /// Returns whether it made any.
    fn even_out(
        &mut self,
        topic: Range<usize>,
        balanced: Balanced,
        totals: &mut BrokerCounts,
        for_totals: bool,
    ) -> bool {
        let mut counts = self.count(topic.clone(), balanced);
        let mut has_changed = false;
        let mut smallest_first: Vec<_> =
            topic.filter(|&at| self.state.is_up(self.state.partitions[at].leader)).collect();
        smallest_first.sort_by_key(|&at| self.state.partitions[at].bytes);
        loop {
            let mut fullest_first = self.destinations.clone();
            fullest_first.sort_by_key(|id| Reverse((counts[id], totals[id])));
            let helps = |from: &i32, to: &i32| {
                counts[from] > counts[to] + 1
                    || (for_totals && counts[from] > counts[to] && totals[from] > totals[to] + 1)
            };
            let pairs =
                fullest_first.iter().flat_map(|from| fullest_first.iter().rev().map(move |to| (*from, *to)));
            let step = pairs.filter(|(from, to)| helps(from, to)).find_map(|(from, to)| {
                smallest_first
                    .iter()
                    .find(|&&at| self.can_pass(at, balanced, from, to))
                    .map(|&at| (at, from, to))
            });
            let Some((at, from, to)) = step else { return has_changed };
            for id in &mut self.replicas[at] {
                *id = if *id == from {
                    to
                } else if *id == to {
                    from
                } else {
                    *id
                };
            }
            for counts in [&mut counts, &mut *totals] {
                *counts.entry(from).or_default() -= 1;
                *counts.entry(to).or_default() += 1;
            }
            has_changed = true;
        }
    }

    fn can_pass(&self, at: usize, balanced: Balanced, from: i32, to: i32) -> bool {
        let replicas = &self.replicas[at];
        match balanced {
            Balanced::Leaders => replicas.first() == Some(&from) && replicas.contains(&to),
            Balanced::Replicas => {
                replicas.contains(&from)
                    && !replicas.contains(&to)
                    && self.racks_after(at, from, to) >= self.racks_after(at, from, from)
            }
        }
    }

    /// How many racks a partition would be in, with `to` in the place of `from`.
    fn racks_after(&self, at: usize, from: i32, to: i32) -> usize {
        let rack = |&id: &i32| {
            self.state.nodes.get(&if id == from { to } else { id }).and_then(|node| node.rack.as_ref())
        };
        self.replicas[at].iter().map(rack).collect::<std::collections::BTreeSet<_>>().len()
    }

    fn moves(self) -> Vec<Reassignment> {
        let changed =
            self.state.partitions.iter().zip(self.replicas).filter(|(before, to)| before.replicas != *to);
        changed
            .map(|(partition, to)| Reassignment {
                topic_partition: partition.topic_partition.clone(),
                from: partition.replicas.clone(),
                to,
                bytes: partition.bytes,
            })
            .collect()
    }
}
