//! No two members of a group may read one partition at the same time.

use std::time::{Duration, Instant};

use super::{History, Verdict, complaint};
use crate::simulation::history::Ownership;

pub fn check(history: &History) -> Verdict {
    let mut ownerships: Vec<_> =
        history.ownerships.iter().filter(|ownership| ownership.from < ownership.until).collect();
    ownerships.sort_by_key(|ownership| (ownership.partition, ownership.from));
    let overlap =
        ownerships.windows(2).find(|two| two[0].partition == two[1].partition && two[1].from < two[0].until);
    overlap.map_or(Ok(()), |two| Err(format!("{:?} overlaps {:?}", two[0], two[1])))
}

#[test]
fn catches_a_partition_that_was_granted_too_soon() {
    let start = Instant::now();
    let ownership = |member, from, until| {
        let [from, until] = [from, until].map(|ms| start + Duration::from_millis(ms));
        Ownership { member, partition: 3, from, until }
    };
    let spoil = |history: &mut History| {
        history.ownerships = vec![ownership(0, 0, 5), ownership(1, 5, 9), ownership(2, 8, 20)]
    };
    assert!(complaint(check, spoil).contains("member: 2"));
}
