//! Clients that do anything in any order.

use std::time::Duration;

use super::fixture::*;

const NAMES: [&str; 6] = ["a", "b", "c", "D", "D'", "E"];

fn act(s: &mut GroupFixture, random: &mut fastrand::Rng) {
    let name = random.choice(NAMES).unwrap();
    match random.u8(..24) {
        0..8 => s.join_with(name, |join| {
            join.version = random.i16(5..=9) - if join.request.group_instance_id.is_none() { 3 } else { 0 };
            join.request.protocols = protocols(&["x", "y", "z"][random.usize(..2)..random.usize(2..=3)]);
        }),
        8..14 => s.sync(name),
        14..16 => s.heartbeat(name),
        16..18 => s.commit(name, &[("t", random.i32(0..4), random.i64(0..))]),
        18 => s.leave(&[name]),
        19 => s.client(name).member_id = "".into(),
        20 => s.log_stalled = true,
        21 => s.resume_log(),
        _ => s.pass(Duration::from_millis(random.u64(..8000))),
    }
}

#[test]
fn every_request_is_answered_the_log_has_every_offset_and_silence_empties_the_group() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut s =
            GroupFixture::new(&[("group.max.size", "4"), ("group.initial.rebalance.delay.ms", "500")]);
        (0..300).for_each(|_| act(&mut s, &mut random));
        s.resume_log();
        s.pass(5 * REBALANCE);
        assert_eq!(s.unanswered(), 0, "seed {seed}");

        s.skip_answers();
        s.fetch_all();
        let offsets = s.heard.remove(0);
        s.restart();
        s.fetch_all();
        s.hear(&[&offsets]);
        s.describe();
        assert!(matches!(&*s.heard[0], "describe: Empty []" | "describe: no group"), "seed {seed}");
    }
}
