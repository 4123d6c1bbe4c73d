//! Any sequence of commands keeps the invariants, and no clean election loses a committed record.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::fixture::Restart::{self, Clean, Crashed, Wiped};
use super::fixture::{MIN_ISR, UNCLEAN_ELECTION, cluster_with_topic, end};
use super::*;
use crate::metadata::{BrokerId, Image, Partition, records};
use crate::wire::messages::elect_leaders::{PREFERRED, UNCLEAN};
use crate::wire::messages::unregister_broker::UnregisterBrokerRequest;

struct Model {
    controller: Controller,
    min_isr: usize,
    allows_unclean: bool,
    /// The brokers that hold every committed record of `t`.
    complete: BTreeSet<BrokerId>,
}

impl Model {
    fn new(replicas: &[BrokerId], min_isr: usize) -> Self {
        let complete = replicas.iter().copied().collect();
        Self { controller: cluster_with_topic(replicas, min_isr), min_isr, allows_unclean: false, complete }
    }

    /// After each step the leader commits a record if it may, which only the ISR gets.
    fn step(&mut self, act: impl FnOnce(&mut Self)) {
        let before = self.controller.t();
        act(self);
        let after = self.controller.t();
        check_lists(&after, self.controller.image());
        check_epochs(&before, &after);

        let is_unclean =
            after.is_recovering && after.leader_epoch > before.leader_epoch && after.has_leader();
        if is_unclean {
            self.complete.insert(after.leader);
        }
        let mut trusted = after.isr.iter().chain(&after.eligible);
        assert!(trusted.all(|id| self.complete.contains(id)), "{after:?} with {:?}", self.complete);
        if after.isr.len() >= self.min_isr.min(after.replicas.len()) {
            self.complete = after.isr.iter().copied().collect();
        }
        assert!(after.has_leader() || !self.could_lead(&after), "{after:?} has no leader");
    }

    fn could_lead(&self, partition: &Partition) -> bool {
        let Partition { replicas, eligible, offline, .. } = partition;
        let is_present = |id: &BrokerId| self.controller.image().is_usable(*id) && !offline.contains(id);
        let has_all_answers = partition.unreported_replicas().next().is_none();
        eligible.iter().any(is_present)
            || (has_all_answers && replicas.iter().all(is_present) && !partition.awaits_disk())
            || (has_all_answers && self.allows_unclean && replicas.iter().any(is_present))
    }

    fn start(&mut self, id: BrokerId, restart: Restart) {
        if restart != Clean {
            self.complete.remove(&id);
        }
        self.controller.start(id, restart);
    }

    fn act_at_random(&mut self, rng: &mut Rng) {
        let (controller, id) = (&mut self.controller, rng.i32(1..=5));
        let partition = controller.t();
        match rng.u8(..20) {
            _ if controller.image().broker(id).is_none() => self.start(id, Wiped),
            0..=1 => controller.fence(id),
            2..=3 => drop(controller.beat(id)),
            4 => drop(controller.ask_to_stop(id)),
            5..=7 => self.start(id, rng.choice([Clean, Clean, Crashed, Wiped]).unwrap()),
            8 if rng.bool() => drop(controller.run(UnregisterBrokerRequest { broker_id: id })),
            8 => {
                self.complete.remove(&id);
                controller.lose_replica(id, rng.bool());
            }
            9 => {
                let mut target = [1, 2, 3, 4, 5];
                rng.shuffle(&mut target);
                controller.reassign(&target[..rng.usize(1..=4)]);
            }
            10 => drop(controller.cancel()),
            11 => drop(controller.elect(if rng.bool() { PREFERRED } else { UNCLEAN })),
            12 => {
                self.min_isr = rng.usize(1..=3);
                controller.configure(MIN_ISR, &self.min_isr.to_string());
            }
            13 => {
                self.allows_unclean = rng.u8(..4) == 0;
                controller.configure(UNCLEAN_ELECTION, &self.allows_unclean.to_string());
            }
            _ if partition.has_leader() => {
                let replicas = partition.replicas.iter().copied();
                let isr: Vec<_> = replicas.filter(|&id| id == partition.leader || rng.u8(..3) > 0).collect();
                // They have caught up with the leader.
                self.complete.extend(&isr);
                controller.propose(&isr);
            }
            _ => controller.report(id, end(0, self.complete.contains(&id).into())),
        }
    }
}

fn check_lists(partition: &Partition, image: &Image) {
    let Partition { leader, replicas, isr, eligible, last_leader, adding, removing, offline, .. } = partition;
    let are_distinct_replicas = |lists: &[&[BrokerId]]| {
        let all = lists.concat();
        replicas.only(|id| all.contains(&id)).len() == all.len()
    };
    let invariants = [
        !replicas.is_empty() && BTreeSet::from_iter(replicas).len() == replicas.len(),
        are_distinct_replicas(&[isr, eligible, offline]),
        are_distinct_replicas(&[adding, removing]),
        are_distinct_replicas(&[last_leader.as_slice()]),
        isr.iter().all(|&id| image.is_usable(id)),
        if partition.has_leader() { isr.contains(leader) && last_leader.is_none() } else { isr.is_empty() },
        !partition.is_recovering || isr.len() <= 1,
    ];
    assert_eq!(invariants, [true; 7], "{partition:?}");
}

fn check_epochs(before: &Partition, after: &Partition) {
    let is_new_term = before.leader != after.leader || !before.replicas.without(&after.replicas).is_empty();
    assert!(after.leader_epoch >= before.leader_epoch + i32::from(is_new_term), "{before:?} to {after:?}");
    assert!(after == before || after.partition_epoch > before.partition_epoch, "{before:?} to {after:?}");
}

fn check_snapshot(image: &Image) {
    let mut copy = Image::default();
    copy.replay_encoded(records::encode(image.snapshot())).unwrap();
    assert!(copy.topics().eq(image.topics()) && copy.brokers().eq(image.brokers()));
    assert!(copy.snapshot().eq(image.snapshot()));
}

#[test]
fn random_commands_keep_the_invariants() {
    for seed in 0..60 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let mut model = Model::new(&[1, 2, 3], rng.usize(1..=3));
        for _ in 0..150 {
            model.step(|model| model.act_at_random(rng));
            check_snapshot(model.controller.image());
        }
        assert!(model.controller.restarted().image().snapshot().eq(model.controller.image().snapshot()));
    }
}

/// With a minimum of two, one replica may lose whatever it likes.
#[test]
fn every_order_of_stopping_and_starting_three_replicas_keeps_the_records() {
    let orders = [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]];
    let victims = [(0, Clean), (1, Crashed), (2, Crashed), (3, Crashed), (1, Wiped), (2, Wiped), (3, Wiped)];
    for (stops, starts) in orders.into_iter().flat_map(|stops| orders.map(|starts| (stops, starts))) {
        for (victim, restart) in victims {
            let mut model = Model::new(&[1, 2, 3], 2);
            for id in stops {
                model.step(|model| match id == victim {
                    true => model.controller.fence(id),
                    false => drop(model.controller.ask_to_stop(id)),
                });
            }
            starts
                .into_iter()
                .for_each(|id| model.step(|it| it.start(id, if id == victim { restart } else { Clean })));
            let first_fit = starts.into_iter().find(|&id| id != stops[0] && id != victim);
            let Partition { leader, is_recovering, .. } = model.controller.t();
            assert_eq!(
                (Some(leader), is_recovering),
                (first_fit, false),
                "{stops:?} {starts:?} {victim} {restart:?}"
            );
        }
    }
}
