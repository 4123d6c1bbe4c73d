//! [`Health`] alone. The tests stand in for the watchdog.

use std::future::pending;

use futures_lite::future::poll_once;

use super::*;
use crate::shard::core::testing::TestCore;

struct Fixture {
    health: Rc<Health>,
    detector: FaultDetector,
    ticks: WatchdogTicks,
    test: TestCore,
}

impl Fixture {
    fn new() -> Self {
        let test = TestCore::new(&[("log.dirs", "/one,/two")]);
        let ticks = WatchdogTicks::of(&test.core.config);
        Self {
            health: Health::new(test.core.clone()),
            detector: FaultDetector::new(2, ticks.limit),
            ticks,
            test,
        }
    }

    /// The second core never reports, and so is stuck once a stall's worth of ticks has passed.
    fn tick(&mut self, count: u32) {
        for _ in 0..count {
            let verdict = Arc::new(self.detector.tick(&[DiskSpace::Enough; 2]));
            self.detector.record_report(CoreId(0), self.health.tick(verdict, |_| None));
            self.test.run_for(self.ticks.length);
        }
    }

    /// Starts a call that never returns.
    fn hang(&self, dir: usize, call: DiskCall) {
        let health = self.health.clone();
        self.test.core.spawn(async move { health.monitor(dir, call, pending()).await });
        self.test.run_for(Duration::from_millis(1));
    }
}

#[test]
fn a_read_that_hangs_is_given_up_and_stalls_its_disk_until_it_returns() {
    let mut fixture = Fixture::new();
    let health = fixture.health.clone();
    let (finish, read) = Responder::<()>::new();
    let mut reading = pin!(health.monitor_read(1, read));
    assert_eq!(fixture.test.sim.block_on(poll_once(&mut reading)), None);

    fixture.tick(fixture.ticks.limit);
    assert!(!health.is_stalled(1));
    fixture.tick(3);
    assert_eq!(fixture.test.sim.block_on(poll_once(reading)), Some(None));
    fixture.tick(3);
    assert_eq!([health.is_stalled(0), health.is_stalled(1), health.takes_no_writes(1)], [false, true, false]);

    finish.send(());
    fixture.tick(3);
    assert!(!health.is_stalled(1));
}

#[test]
fn when_memory_is_short_an_overdue_write_is_abandoned_early_but_a_sync_is_not() {
    let mut fixture = Fixture::new();
    let health = fixture.health.clone();
    fixture.hang(0, DiskCall::Write);
    fixture.hang(1, DiskCall::Sync);
    fixture.tick(2);
    assert!(!health.takes_no_writes(0));

    health.record_memory_pressure();
    fixture.tick(1);
    assert!(health.takes_no_writes(0));
    assert!(!health.has_stalled(1, DiskCall::Sync));
    assert!(!health.is_stalled(0), "the verdict, which moves leaderships, takes its usual time");
}

struct Ping;

impl Ask for Ping {
    type Reply = CoreId;
}

#[test]
fn asking_every_core_waits_for_a_silent_one_only_until_it_is_stuck() {
    let mut fixture = Fixture::new();
    let health = fixture.health.clone();
    let mailbox = fixture.test.mailbox.clone();
    let mut asking = pin!(health.ask_running(&*mailbox, || Ping));
    assert_eq!(fixture.test.sim.block_on(poll_once(&mut asking)), None);
    let (first, Ping, reply) = mailbox.take::<Ping>().unwrap();
    reply.send(first);

    fixture.tick(fixture.ticks.limit);
    assert_eq!(fixture.test.sim.block_on(poll_once(&mut asking)), None);
    fixture.tick(1);
    assert_eq!(fixture.test.sim.block_on(poll_once(asking)), Some(Ok(vec![CoreId(0)])));
}
