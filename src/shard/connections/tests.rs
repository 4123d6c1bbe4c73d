use std::time::Duration;

use futures_lite::future::{poll_fn, poll_once};

use super::*;
use crate::shard::core::testing::TestCore;

#[test]
fn connections_wait_for_the_server_in_the_order_that_they_were_handed_over() {
    let test = TestCore::new(&[]);
    let runtime = &test.core.runtime;
    let socket = runtime.listen(([0, 0, 0, 0], 9092).into(), Default::default()).unwrap();
    let connections = Connections::new(&test.core, &Health::new(test.core.clone()));
    test.sim.block_on(async {
        for listener in [2, 0, 1] {
            let _client = runtime.connect("node", 9092).await.unwrap();
            let accepted = poll_fn(|cx| socket.poll_accept(cx)).await.unwrap();
            let connection =
                NewConnection { accepted, listener, slot: None, permits: [].into(), is_follower: false };
            connections.handle(connection, ReplyTo::<NewConnection>::new().0);
        }
    });
    let next = |()| test.sim.block_on(poll_once(connections.next())).map(|connection| connection.listener);
    assert_eq!([(); 4].map(next), [Some(2), Some(0), Some(1), None]);
}

#[test]
fn a_new_connection_goes_to_the_core_with_the_fewest_that_is_not_stuck() {
    let counts = ConnectionCounts::new(3);
    let take = || counts.take(|core| core == CoreId(0));
    let mut slots = Vec::from([(); 4].map(|()| take()));
    assert_eq!(slots.iter().map(|slot| slot.core.0).collect::<Vec<_>>(), [1, 2, 1, 2]);
    slots[3].move_to(CoreId(0));
    assert_eq!(take().core, CoreId(2));
}

/// A node whose connections each make one request a millisecond.
struct Model {
    cores: Vec<Departures>,
    connections: Vec<(CoreId, CoreAffinity)>,
    now: Instant,
    moves: usize,
}

impl Model {
    /// One connection on each core of `starts`.
    fn new(cores: usize, starts: impl IntoIterator<Item = usize>) -> Self {
        let now = Instant::now();
        Self {
            cores: (0..cores).map(|core| Departures::new(CoreId(core), cores, now)).collect(),
            connections: starts.into_iter().map(|core| (CoreId(core), CoreAffinity::default())).collect(),
            now,
            moves: 0,
        }
    }

    /// `owners` gives the cores of a request by its millisecond. `load` gives that of a core by its number of
    /// connections, and is asked only every 200 ms. Returns how many moves there were.
    fn run<O: IntoIterator<Item = usize>>(
        &mut self,
        millis: usize,
        mut owners: impl FnMut(usize) -> O,
        load: impl Fn(usize, usize) -> Option<f32>,
    ) -> usize {
        let (before, mut loads) = (self.moves, Vec::new());
        for milli in 0..millis {
            self.now += Duration::from_millis(1);
            if milli % 200 == 0 {
                loads =
                    self.counts().into_iter().enumerate().map(|(core, count)| load(core, count)).collect();
            }
            for (here, affinity) in &mut self.connections {
                affinity.record(owners(milli).into_iter().map(CoreId));
                if affinity.is_due(*here, self.now)
                    && let Some(next) = self.cores[here.0].review(affinity, &|core| loads[core.0], self.now)
                {
                    (*here, self.moves) = (next, self.moves + 1);
                }
            }
        }
        self.moves - before
    }

    fn counts(&self) -> Vec<usize> {
        let count = |core| self.connections.iter().filter(|(here, _)| here.0 == core).count();
        (0..self.cores.len()).map(count).collect()
    }
}

fn light(_: usize, _: usize) -> Option<f32> {
    Some(0.1)
}

#[test]
fn connections_follow_their_partitions_soon_and_again_when_those_move() {
    let mut model = Model::new(3, [0; 100]);
    assert_eq!(model.run(15, |_| [1], light), 0);
    assert_eq!(model.run(1, |_| [1], light), 100);
    assert_eq!(model.run(1000, |_| [1], light), 0);
    model.run(250, |_| [2], light);
    assert_eq!(model.counts(), [0, 0, 100]);
}

#[test]
fn traffic_that_is_spread_evenly_moves_no_connection() {
    let mut random = fastrand::Rng::with_seed(1);
    for cores in [2, 3, 16] {
        assert_eq!(Model::new(cores, 0..2).run(20_000, |_| [random.usize(..cores)], light), 0);
    }
    let lopsided = |_| [0].into_iter().chain([1; 500]);
    assert_eq!(Model::new(2, [0]).run(200, lopsided, light), 0, "a request is one message to each core");
}

#[test]
fn a_connection_leaves_a_core_that_has_none_of_its_traffic_for_one_that_has_some() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = Model::new(8, [7]);
    assert_eq!(model.run(5000, |_| [random.usize(..4)], light), 1);
    assert_eq!(model.counts()[7], 0);
}

#[test]
fn a_sticky_partitioner_is_soon_left_alone_but_not_for_ever() {
    let mut model = Model::new(2, [0]);
    assert!(model.run(60_000, |milli| [milli / 300 % 2], light) < 20);
    let other = 1 - model.connections[0].0.0;
    assert_eq!(model.run(2000, |_| [other], light), 1);
}

#[test]
fn no_connection_moves_to_a_core_that_is_stuck_or_much_busier() {
    for (theirs, ours, moves) in
        [(None, 0.1, 0), (Some(0.8), 0.1, 0), (Some(0.6), 0.1, 1), (Some(1.0), 0.95, 1)]
    {
        let load = |core, _| if core == 0 { Some(ours) } else { theirs };
        assert_eq!(Model::new(2, [0]).run(1000, |_| [1], load), moves, "from {ours} to {theirs:?}");
    }
}

/// Core 0 has the one partition, which takes 0.3 of it. All the connections together would take two cores.
fn hot_partition(core: usize, connections: usize) -> Option<f32> {
    Some((connections as f32 * 0.01 + if core == 0 { 0.3 } else { 0.0 }).min(1.0))
}

#[test]
fn a_crowd_fills_the_core_of_a_hot_partition_without_saturating_it() {
    let mut model = Model::new(8, (0..200).map(|connection| connection % 8));
    model.run(2000, |_| [0], hot_partition);
    assert!((40..=60).contains(&model.counts()[0]), "{:?}", model.counts());
    assert_eq!(model.run(5000, |_| [0], hot_partition), 0);
}

#[test]
fn a_saturated_core_sends_a_few_connections_at_a_time_to_idle_ones_and_they_stay() {
    let mut model = Model::new(8, [0; 200]);
    assert_eq!(model.run(500, |_| [0], hot_partition), 0);
    assert!((1..=30).contains(&model.run(250, |_| [0], hot_partition)));
    model.run(4000, |_| [0], hot_partition);
    assert!((40..=60).contains(&model.counts()[0]), "{:?}", model.counts());
    assert_eq!(model.run(5000, |_| [0], hot_partition), 0);
}

#[test]
fn a_saturated_core_keeps_a_lone_connection_and_all_of_them_if_no_core_is_idle() {
    let first_and = |others: f32| move |core, _| Some(if core == 0 { 1.0 } else { others });
    assert_eq!(Model::new(2, [0]).run(3000, |_| [0], first_and(0.0)), 0);
    assert_eq!(Model::new(2, [0; 10]).run(3000, |_| [0], first_and(0.6)), 0);
}

#[test]
fn connections_that_use_all_cores_alike_leave_a_busy_one_until_it_has_room() {
    let mut model = Model::new(2, [0; 20]);
    let load = |_, connections| Some(0.25 + connections as f32 * 0.03);
    model.run(2000, |milli| [milli % 2], load);
    assert!((10..=16).contains(&model.counts()[0]), "{:?}", model.counts());
    assert_eq!(model.run(5000, |milli| [milli % 2], load), 0);
}
