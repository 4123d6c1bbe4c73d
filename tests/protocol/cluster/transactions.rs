//! Transactions whose coordinator and partitions are on different brokers.

use crate::support::*;

#[test]
fn a_transaction_outlives_its_coordinator_and_then_its_partitions_leader() {
    let mut cluster = Cluster::combined().set("transaction.state.log.replication.factor", 3).started();
    for protocol in PROTOCOLS {
        let id = unique("transactional");
        let first = cluster.any().transaction_coordinator(&id);
        let others = cluster.brokers_but(first);
        let topic = cluster.topic_on(&[others[0], others[1], first], &[]);
        let mut writer = Transactor::named(cluster.client(first), protocol, &id);
        let mut leader = cluster.client(others[0]);
        writer.write_to(&mut leader, &topic, Record::new("aborted")).unwrap();
        writer.end(ABORT).unwrap();
        writer.write_to(&mut leader, &topic, Record::new("committed")).unwrap();

        cluster.kill(first);
        eventually("the coordinator has moved", || leader.transaction_coordinator(&id) != first);
        writer.client = protocol.pin(cluster.client(leader.transaction_coordinator(&id)));
        writer.end(COMMIT).unwrap();
        leader.await_stable(&topic, 4);

        cluster.start(&[first]);
        cluster.await_isr(&topic, &[1, 2, 3]);
        cluster.lead_with(&topic, &[first, others[0], others[1]]);
        eventually_eq(|| cluster.client(first).high_watermark(&topic), Ok(4));
        assert_eq!(cluster.client(first).read_committed(&topic, 0), (vec!["committed".into()], 4));
    }
}
