//! Decides which replicas go where. It does no I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Survey;
use crate::client::Place;
use crate::text::counted;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Move {
    pub place: Place,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
    /// Of one replica.
    pub bytes: u64,
}

impl Move {
    pub fn added(&self) -> impl Iterator<Item = i32> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }

    pub fn bytes_to_copy(&self) -> u64 {
        self.bytes * self.added().count() as u64
    }
}

/// Takes every replica off a node, or says why that cannot be done safely.
pub fn plan_drain(survey: &Survey, drained: i32, allows_fewer: bool) -> Result<Vec<Move>, String> {
    let mut draft = Draft::new(survey, Some(drained));
    let mut totals = draft.count(0..survey.partitions.len(), Share::Replicas);
    for topic in draft.topics() {
        let mut counts = draft.count(topic.clone(), Share::Replicas);
        for at in topic.filter(|&at| survey.partitions[at].replicas.contains(&drained)) {
            let free = draft.takers.iter().copied().filter(|id| !draft.replicas[at].contains(id));
            match free.min_by_key(|id| (Reverse(draft.racks_after(at, drained, *id)), counts[id], totals[id]))
            {
                Some(heir) => {
                    draft.replicas[at].iter_mut().filter(|id| **id == drained).for_each(|id| *id = heir);
                    [&mut counts, &mut totals]
                        .into_iter()
                        .for_each(|counts| *counts.entry(heir).or_default() += 1);
                }
                None => draft.replicas[at].retain(|&id| id != drained),
            }
        }
    }
    let moves = draft.moves();
    check_drain(survey, &moves, allows_fewer).map(|()| moves)
}

fn check_drain(survey: &Survey, moves: &[Move], allows_fewer: bool) -> Result<(), String> {
    let targets: BTreeMap<_, _> = moves.iter().map(|it| (&it.place, &it.to)).collect();
    let running = |replicas: &[i32]| replicas.iter().filter(|&&id| survey.is_up(id)).count();
    let problem = survey
        .tally("would be left under min.insync.replicas", |it| {
            targets.get(&it.place).is_some_and(|to| running(to) < it.min_isr)
        })
        .map(|problem| problem + "; add a broker first")
        .or_else(|| {
            survey.tally("could drop a replica only once its others are all up", |it| {
                targets
                    .get(&it.place)
                    .is_some_and(|to| to.len() < it.replicas.len() && running(to) < to.len())
            })
        })
        .or_else(|| {
            survey.tally("would have no leader to copy from", |it| {
                targets.contains_key(&it.place) && !survey.is_up(it.leader)
            })
        });
    let shrunk: Vec<_> = moves.iter().filter(|it| it.to.len() < it.from.len()).collect();
    match (problem, shrunk.first()) {
        (Some(problem), _) => Err(problem),
        (None, Some(first)) if !allows_fewer => Err(format!(
            "no other broker can take a replica of {}, such as {}; add one, or pass --allow-fewer-replicas",
            counted(shrunk.len(), "partition"),
            first.place
        )),
        _ => Ok(()),
    }
}

/// Evens out replicas and then preferred leaders: within each topic, since load comes by topic, and then in all.
pub fn plan_rebalance(survey: &Survey) -> Vec<Move> {
    let mut draft = Draft::new(survey, None);
    for share in [Share::Replicas, Share::Leaders] {
        let mut totals = draft.count(0..survey.partitions.len(), share);
        for topic in draft.topics() {
            draft.even_out(topic, share, &mut totals, false);
        }
        while draft
            .topics()
            .into_iter()
            .filter(|topic| draft.even_out(topic.clone(), share, &mut totals, true))
            .count()
            > 0
        {}
    }
    draft.moves()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Share {
    Replicas,
    Leaders,
}

/// By broker.
type Counts = BTreeMap<i32, usize>;

struct Draft<'a> {
    survey: &'a Survey,
    /// In the order of the survey's partitions.
    replicas: Vec<Vec<i32>>,
    /// The brokers that may be given more.
    takers: Vec<i32>,
}

impl<'a> Draft<'a> {
    fn new(survey: &'a Survey, drained: Option<i32>) -> Self {
        let takers = (survey.nodes.iter()).filter(|&(&id, node)| {
            node.is_up && node.address.is_some() && !node.is_cordoned && Some(id) != drained
        });
        let replicas = survey.partitions.iter().map(|partition| partition.replicas.clone()).collect();
        Self { survey, replicas, takers: takers.map(|(&id, _)| id).collect() }
    }

    fn topics(&self) -> Vec<Range<usize>> {
        let (topics, mut end) = (self.survey.partitions.chunk_by(|a, b| a.place.topic == b.place.topic), 0);
        let range = |partitions: &[_]| {
            end += partitions.len();
            end - partitions.len()..end
        };
        topics.map(range).collect()
    }

    fn count(&self, partitions: Range<usize>, share: Share) -> Counts {
        let mut counts: Counts = self.takers.iter().map(|&id| (id, 0)).collect();
        let counted = if share == Share::Leaders { 1 } else { usize::MAX };
        for &id in self.replicas[partitions].iter().flat_map(|replicas| replicas.iter().take(counted)) {
            counts.entry(id).and_modify(|count| *count += 1);
        }
        counts
    }

    /// Makes steps that leave the topic more even or, with `for_totals`, no less even and the totals more so.
    /// Says whether there was any.
    fn even_out(&mut self, topic: Range<usize>, share: Share, totals: &mut Counts, for_totals: bool) -> bool {
        let (mut counts, mut has_changed) = (self.count(topic.clone(), share), false);
        let mut smallest_first: Vec<_> =
            topic.filter(|&at| self.survey.is_up(self.survey.partitions[at].leader)).collect();
        smallest_first.sort_by_key(|&at| self.survey.partitions[at].bytes);
        loop {
            let mut fullest_first = self.takers.clone();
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
                    .find(|&&at| self.can_pass(at, share, from, to))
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

    fn can_pass(&self, at: usize, share: Share, from: i32, to: i32) -> bool {
        let replicas = &self.replicas[at];
        match share {
            Share::Leaders => replicas.first() == Some(&from) && replicas.contains(&to),
            Share::Replicas => {
                replicas.contains(&from)
                    && !replicas.contains(&to)
                    && self.racks_after(at, from, to) >= self.racks_after(at, from, from)
            }
        }
    }

    /// How many racks a partition would be in, with `to` in the place of `from`.
    fn racks_after(&self, at: usize, from: i32, to: i32) -> usize {
        let rack = |&id: &i32| {
            self.survey.nodes.get(&if id == from { to } else { id }).and_then(|node| node.rack.as_ref())
        };
        self.replicas[at].iter().map(rack).collect::<std::collections::BTreeSet<_>>().len()
    }

    fn moves(self) -> Vec<Move> {
        let changed =
            self.survey.partitions.iter().zip(self.replicas).filter(|(before, to)| before.replicas != *to);
        changed
            .map(|(it, to)| Move { place: it.place.clone(), from: it.replicas.clone(), to, bytes: it.bytes })
            .collect()
    }
}
