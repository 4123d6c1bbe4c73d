//! Well-behaved consumers of both protocols, which come, go, dawdle and miss answers at random.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::consumers::*;
use super::fixture::*;
use crate::coordinator::Record as _;
use crate::coordinator::group::GroupKind;
use crate::coordinator::group::load::{Groups, replay};
use crate::wire::{Encoder, ErrorCode};

/// "B" and "B'" share an instance id. "X" is eager, and "y" and "z" are cooperative.
const MODERN: [&str; 4] = ["a", "B", "B'", "c"];
const CLASSIC: [&str; 3] = ["X", "y", "z"];

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Nothing,
    JoinGroup,
    Sync,
    Heartbeat,
}

#[derive(Default)]
struct Process {
    /// The request that it waits on or, if it is not waiting, will send.
    next: Next,
    is_waiting: bool,
    reading: Partitions,
}

struct World {
    s: GroupFixture,
    random: Rng,
    processes: BTreeMap<&'static str, Process>,
    /// How many times a consumer has started to read a partition.
    grants: usize,
    /// No more answers are lost, and no subscriptions change.
    is_calm: bool,
}

impl World {
    fn process(&mut self, name: &'static str) -> &mut Process {
        self.processes.entry(name).or_default()
    }

    fn act(&mut self) {
        let name = self.random.choice([&MODERN[..], &CLASSIC].concat()).unwrap();
        match self.random.u8(..100) {
            0..6 if self.process(name).next == Next::Nothing && !self.s.is_waiting(name) => self.start(name),
            6..9 => self.stop(name),
            9..11 => self.s.log_stalled = true,
            11..13 => self.s.helpers_stalled = true,
            13..20 => self.resume(),
            20 => self.crash(),
            21 => self.replace_topic(),
            22..26 => self.pass(),
            _ => self.step(name),
        }
    }

    fn start(&mut self, name: &'static str) {
        *self.process(name) = Process { next: Next::JoinGroup, ..Process::default() };
        self.s.client(name).member_id = "".into();
    }

    /// With or without a word.
    fn stop(&mut self, name: &'static str) {
        let was_member = self.processes.remove(name).is_some_and(|process| process.next == Next::Heartbeat);
        match name {
            _ if !was_member || self.random.bool() => {}
            "a" | "c" => self.s.beat_at(name, -1),
            "B" | "B'" => self.s.beat_at(name, -2),
            _ => self.s.leave(&[name]),
        }
    }

    fn resume(&mut self) {
        self.s.helpers_stalled = false;
        self.s.resume_log();
    }

    fn crash(&mut self) {
        for name in self.names() {
            self.hear(name);
            self.process(name).is_waiting = false;
        }
        self.s.restart();
    }

    /// Classic consumers know "t" only by name, so it is left alone.
    fn replace_topic(&mut self) {
        self.s.delete_topic("u");
        self.s.create_topic("u", self.random.choice([1, 5, 5, 5, 1100]).unwrap());
    }

    /// Every process keeps its deadlines, so only the stopped are timed out.
    fn pass(&mut self) {
        self.resume();
        (0..4).for_each(|_| self.names().into_iter().for_each(|name| self.step(name)));
        self.s.pass(Duration::from_millis(self.random.u64(..3000)));
    }

    fn names(&self) -> Vec<&'static str> {
        self.processes
            .iter()
            .filter(|(_, process)| process.next != Next::Nothing)
            .map(|(name, _)| *name)
            .collect()
    }

    fn step(&mut self, name: &'static str) {
        self.hear(name);
        let Process { next, is_waiting, ref reading } = *self.process(name);
        let reading = reading.clone();
        if next == Next::Nothing || is_waiting {
            return;
        }
        self.process(name).is_waiting = true;
        self.s.client(name).outcome = None;
        match next {
            _ if MODERN.contains(&name) => self.beat(name, next, &reading),
            Next::JoinGroup => {
                self.s.join_owning(name, &reading.iter().map(|id| id.index).collect::<Vec<_>>())
            }
            Next::Sync => self.sync(name),
            _ => self.s.heartbeat(name),
        }
    }

    fn beat(&mut self, name: &'static str, next: Next, reading: &Partitions) {
        let before = self.s.client(name).clone();
        let (topics, pattern) =
            self.random.choice([(&["t"][..], ""), (&["t", "u"], ""), (&["t"], "u|v")]).unwrap();
        if next == Next::JoinGroup {
            return self.s.enter(name, topics);
        }
        let resubscribes = !self.is_calm && self.random.u8(..40) == 0;
        self.s.beat_with(name, |request| {
            (request.topic_partitions, request.rebalance_timeout_ms) = (Some(listed(reading)), 60_000);
            request.subscribed_topic_regex = resubscribes.then(|| pattern.into());
            request.subscribed_topic_names = names(topics).filter(|_| resubscribes);
        });
        // An answer is lost. A real client would then repeat all of its state, and be told all of it.
        if !self.is_calm && self.random.u8(..20) == 0 && self.s.client(name).outcome == Some(ErrorCode::None)
        {
            self.s.client(name).generation = before.generation;
            self.process(name).is_waiting = false;
        }
    }

    /// A leader deals out "t", but for what another member has yet to give up.
    fn sync(&mut self, name: &'static str) {
        let ids = self.s.client(name).leads.clone();
        let members: Vec<_> =
            CLASSIC.into_iter().filter(|name| ids.contains(&self.s.client(name).member_id)).collect();
        let is_free = |index, taker| {
            let mut others =
                self.processes.iter().filter(|(name, _)| **name != taker && members.contains(name));
            others.all(|(_, other)| other.reading.iter().all(|id| id.index != index))
        };
        let assignment = |(rank, &taker)| {
            (taker, (rank..4).step_by(members.len()).filter(|&index| is_free(index, taker)).collect())
        };
        let assignments: Vec<_> = (0..).zip(&members).map(assignment).collect();
        self.s.sync_assignments(name, &assignments);
    }

    /// Acts on the answer that the process waits for, if it has come.
    fn hear(&mut self, name: &'static str) {
        let Client { outcome, assigned, .. } = self.s.client(name).clone();
        let process = self.processes.entry(name).or_default();
        let Some(outcome) = outcome.filter(|_| process.is_waiting) else { return };
        let (is_modern, gave_up) = (MODERN.contains(&name), !process.reading.is_subset(&assigned));
        process.is_waiting = false;
        process.next = match (process.next, outcome) {
            (Next::JoinGroup, ErrorCode::None) if !is_modern => Next::Sync,
            (Next::Heartbeat, ErrorCode::None) if !is_modern => Next::Heartbeat,
            (_, ErrorCode::None) => {
                self.grants += assigned.difference(&process.reading).count();
                process.reading = assigned;
                if gave_up && !is_modern { Next::JoinGroup } else { Next::Heartbeat }
            }
            (_, ErrorCode::RebalanceInProgress) if name != "X" => Next::JoinGroup,
            (_, error) => {
                process.reading.clear();
                if error == ErrorCode::UnknownMemberId {
                    self.s.client(name).member_id = "".into();
                }
                Next::JoinGroup
            }
        };
    }

    /// Everything that is being read.
    fn check_owners(&self, seed: u64) -> Partitions {
        let mut read = BTreeSet::new();
        for (name, process) in &self.processes {
            assert!(
                process.reading.iter().all(|&id| read.insert(id)),
                "seed {seed}: {name} is a second owner"
            );
        }
        read
    }

    /// Replays the log as it is, and as compaction would leave it.
    fn check_log(&mut self, seed: u64) {
        self.resume();
        let records = self.s.records();
        let keys = records.iter().map(|record| {
            let mut encoder = Encoder::default();
            let end = record.encode(&mut encoder);
            encoder.into_bytes().slice(..end)
        });
        let latest: BTreeSet<_> = keys.zip(0..).collect::<BTreeMap<_, usize>>().into_values().collect();
        for records in [records.clone(), latest.into_iter().map(|at| records[at].clone()).collect()] {
            let mut groups = Groups::new();
            records.into_iter().for_each(|record| replay(&mut groups, record));
            match [&self.s.coordinator.groups, &groups].map(|groups| groups.get("g").map(|g| &g.kind)) {
                [Some(GroupKind::Consumer(live)), Some(GroupKind::Consumer(loaded))] => {
                    assert!(live.is_stored_like(loaded), "seed {seed}: {live:#?} was loaded as {loaded:#?}");
                }
                both => assert!(
                    !both.iter().any(|group| matches!(group, Some(GroupKind::Consumer(_)))),
                    "seed {seed}"
                ),
            }
        }
    }
}

#[test]
fn no_partition_has_two_owners_the_log_tells_the_same_story_and_the_group_settles() {
    let seeds = std::env::var("MILLRACE_SIM_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut grants = 0;
    for seed in 0..seeds {
        let s =
            GroupFixture::new(&[("group.consumer.assignment.interval.ms", ["0", "1000"][seed as usize % 2])]);
        let mut world =
            World { s, random: Rng::with_seed(seed), processes: BTreeMap::new(), grants: 0, is_calm: false };
        for _ in 0..600 {
            world.act();
            world.check_owners(seed);
        }
        world.check_log(seed);

        world.is_calm = true;
        world.stop("B'");
        world.s.delete_topic("u");
        world.resume();
        if world.names().is_empty() {
            world.start("c");
        }
        let (end, t) = (world.s.now.instant + 3 * REBALANCE, world.s.topic_id("t"));
        while world.s.now.instant < end {
            world.pass();
            world.check_owners(seed);
        }
        let read = world.check_owners(seed);
        assert!(
            read.iter().map(|id| (id.topic, id.index)).eq((0..4).map(|index| (t, index))),
            "seed {seed}: {read:?} in {:#?}",
            world.s.coordinator.groups
        );
        world.check_log(seed);
        grants += world.grants;
    }
    assert!(grants > 10 * seeds as usize, "partitions should have changed hands often");
}
