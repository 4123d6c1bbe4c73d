//! Once the faults have stopped, all brokers describe the same cluster.

use super::{History, Verdict, complaint, first_view};

pub fn check(history: &History) -> Verdict {
    for ((one, ours), (other, theirs)) in history.views.iter().zip(history.views.iter().skip(1)) {
        if (&ours.cluster_id, &ours.brokers, &ours.topics)
            != (&theirs.cluster_id, &theirs.brokers, &theirs.topics)
        {
            return Err(format!("broker {one} says {ours:?}, and broker {other} says {theirs:?}"));
        }
    }
    Ok(())
}

#[test]
fn catches_a_broker_that_missed_an_election() {
    let elect = |history: &mut History| first_view(history).topics[0].partitions[0].leader_epoch = 5;
    assert!(complaint(check, elect).contains("leader_epoch: 5"));
}
