//! Once the faults have stopped, every broker is back, every partition is led, and every replica is in sync.

use super::{History, Verdict, complaint, first_view};

pub fn check(history: &History) -> Verdict {
    for (broker, view) in &history.views {
        if let Some(absent) = history.views.keys().find(|id| view.brokers.iter().all(|it| it.node_id != **id))
        {
            return Err(format!("broker {broker} does not list broker {absent}"));
        }
        for topic in &view.topics {
            for partition in &topic.partitions {
                let mut expected = partition.replica_nodes.iter().chain([&partition.leader_id]);
                if !expected.all(|id| partition.isr_nodes.contains(id)) {
                    return Err(format!("broker {broker} has {partition:?} in {:?}", topic.name));
                }
            }
        }
    }
    Ok(())
}

#[test]
fn catches_a_broker_that_stays_fenced() {
    assert!(complaint(check, |history| first_view(history).brokers.truncate(1)).contains("list broker 2"));
}

#[test]
fn catches_a_replica_that_stays_behind() {
    let shrink =
        |history: &mut History| first_view(history).topics[0].partitions[0].isr_nodes = vec![1].into();
    assert!(complaint(check, shrink).contains("isr_nodes: [1]"));
}

#[test]
fn catches_a_partition_with_no_leader() {
    let depose = |history: &mut History| first_view(history).topics[0].partitions[0].leader_id = -1;
    assert!(complaint(check, depose).contains("leader_id: -1"));
}
