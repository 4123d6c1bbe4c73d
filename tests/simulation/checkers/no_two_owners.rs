//! No two members of a group may read one partition at the same time.

use std::time::{Duration, Instant};

use super::{History, Verdict, complaint};
use crate::simulation::history::Tenure;

pub fn check(history: &History) -> Verdict {
    let mut tenures: Vec<_> = history.tenures.iter().filter(|tenure| tenure.from < tenure.until).collect();
    tenures.sort_by_key(|tenure| (tenure.partition, tenure.from));
    let overlap =
        tenures.windows(2).find(|two| two[0].partition == two[1].partition && two[1].from < two[0].until);
    overlap.map_or(Ok(()), |two| Err(format!("{:?} overlaps {:?}", two[0], two[1])))
}

#[test]
fn catches_a_partition_that_was_granted_too_soon() {
    let start = Instant::now();
    let tenure = |member, from, until| {
        let [from, until] = [from, until].map(|ms| start + Duration::from_millis(ms));
        Tenure { member, partition: 3, from, until }
    };
    let spoil =
        |history: &mut History| history.tenures = vec![tenure(0, 0, 5), tenure(1, 5, 9), tenure(2, 8, 20)];
    assert!(complaint(check, spoil).contains("member: 2"));
}
