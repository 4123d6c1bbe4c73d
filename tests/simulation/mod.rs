//! Whole nodes in the simulator, with clients at work and faults under way. docs/internals/testing.md says how to run it.
//!
//! The scenarios here have one node, and those in `cluster` several. This directory is compiled into the
//! library's tests, so that the broker's insides stay private.

mod checkers;
mod cluster;
mod coordinator;
mod disks;
mod documented_versions;
mod durability;
mod faults;
mod history;
mod journal;
mod ledger;
mod many_cores;
mod node;
mod recovered_tail;
mod scenario;
mod seeds;
mod workload;

use std::panic::catch_unwind;

use faults::Fault::{self, *};
use node::Settings;
use scenario::Scenario;
use seeds::for_each_seed;

const SYNC_EVERY_WRITE: Settings = &[("log.flush.interval.messages", "1")];
const EVERYTHING: Scenario = Scenario {
    settings: SYNC_EVERY_WRITE,
    faults: &[
        ResetConnections,
        StallDisk,
        SlowWrites,
        EvictPageCache,
        FillDisk,
        IoErrors,
        Stop,
        Kill,
        LosePower,
    ],
};

fn survives(settings: Settings, faults: &'static [Fault]) {
    for_each_seed(|seed| assert_eq!(Scenario { settings, faults }.run(seed).verdict, Ok(())));
}

#[test]
fn no_faults() {
    survives(&[], &[]);
}

#[test]
fn lost_connections() {
    survives(&[], &[ResetConnections]);
}

#[test]
fn slow_disks_and_a_cold_cache() {
    survives(&[], &[StallDisk, SlowWrites, EvictPageCache]);
}

#[test]
fn one_disk_that_the_cores_write_to_themselves() {
    survives(&[node::ONE_DISK], &[StallDisk, SlowWrites, SlowWrites, FillDisk, Kill]);
}

#[test]
fn kills_and_clean_stops() {
    survives(&[], &[Kill, Kill, Stop, Interrupt]);
}

#[test]
fn power_cuts_when_every_write_is_synced() {
    survives(SYNC_EVERY_WRITE, &[Kill, LosePower]);
}

#[test]
fn power_cuts_under_the_default_settings() {
    survives(&[], &[LosePower]);
}

#[test]
fn full_disks() {
    survives(&[("millrace.disk.reserve.bytes", "0")], &[FillDisk]);
}

#[test]
fn failing_disks() {
    survives(SYNC_EVERY_WRITE, &[IoErrors]);
}

#[test]
fn every_fault_together() {
    survives(EVERYTHING.settings, EVERYTHING.faults);
}

/// Shows that the faults bite and the clients notice. They often do before the checkers can.
#[test]
fn power_cuts_do_lose_writes_that_are_not_synced() {
    let unsynced = Scenario { settings: &[("millrace.sync.lone.replica", "false")], faults: &[LosePower] };
    // What a client is told when its last records are gone, or the whole log, or its group.
    let signs = ["OUT_OF_ORDER_SEQUENCE", "NOT_ENOUGH_REPLICAS", "GROUP_ID_NOT_FOUND"];
    let is_loss = |text: &String| signs.iter().any(|sign| text.contains(sign));
    let shows_loss = |seed| match catch_unwind(|| unsynced.run(seed).verdict) {
        Ok(verdict) => verdict.is_err(),
        Err(panic) => panic.downcast_ref().is_some_and(is_loss),
    };
    assert!((0..4).any(shows_loss));
}

#[test]
fn a_seed_repeats_exactly() {
    for_each_seed(|seed| assert_eq!(EVERYTHING.run(seed).trace, EVERYTHING.run(seed).trace));
}
