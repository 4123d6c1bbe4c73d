//! Shows that the checkers can fail. Each schedule passes as the broker is, and is caught with one rule broken.

use futures_lite::future::zip;

use super::Cluster;
use super::moment::{Moment, body};
use super::stage::{PARTITION, play};
use crate::runtime::sim::{Sabotage, Sent};
use crate::simulation::node::{Settings, host};
use crate::simulation::seeds::for_each_seed;
use crate::simulation::workload::plain_producer::{Acks, PlainProducer};
use crate::simulation::workload::producer::Producer;
use crate::simulation::workload::routing::Connections;
use crate::simulation::workload::{admin, librdkafka};
use crate::wire::ApiKey;
use crate::wire::messages::fetch::FetchRequest;

const PROPOSAL: Moment = Moment::Of(ApiKey::AlterPartition);
/// Which of them sees a lost record depends on whether its offset is acknowledged again.
const LOSS: &[&str] = &["one_value_at_an_offset", "exactly_once"];
const NOBODY_LAGS: Settings = &[("replica.lag.time.max.ms", "60000")];

fn is_caught(
    sabotage: Sabotage,
    checkers: &[&str],
    settings: Settings,
    schedule: impl AsyncFn(&Cluster<'_>) + Sync,
) {
    for_each_seed(|seed| {
        assert_eq!(play(seed, settings, &schedule), Ok(()));
        let complaint = sabotage.during(|| play(seed, settings, &schedule)).expect_err("no checker noticed");
        assert!(checkers.iter().any(|checker| complaint.starts_with(checker)), "{complaint}");
        println!("{sabotage:?}, seed {seed}, is caught by {complaint}");
    });
}

/// Broker 3 holds a record but not the news that it is committed, follows broker 2 for a moment, and then leads.
#[test]
fn truncating_to_the_high_watermark_is_caught() {
    fn reports(request: &Sent, end: i64) -> bool {
        let mut partitions =
            body::<FetchRequest>(request).into_iter().flat_map(|it| it.topics).flat_map(|it| it.partitions);
        request.to == host(1) && partitions.any(|it| (it.partition, it.fetch_offset) == (PARTITION, end))
    }
    is_caught(Sabotage::TruncateToHighWatermark, LOSS, NOBODY_LAGS, async |cluster| {
        let end = admin::end_offsets(&cluster.clients).await[&PARTITION];
        let reports = cluster.sim.trap(move |request| reports(request, end + 1));
        let keep_the_news = async {
            [reports.next().await, reports.next().await].map(|caught| caught.connection.hold_replies())
        };
        let mut producer = PlainProducer::new(&cluster.clients);
        let (_news, is_acknowledged) = zip(keep_the_news, producer.write(PARTITION, Acks::All)).await;
        assert!(is_acknowledged);

        let _fetches = cluster.trap_from(3, Moment::Replication);
        for (leader, successor) in [(1, 2), (2, 3)] {
            cluster.kill(leader).await;
            cluster.await_partition(3, |partition| partition.leader_id == successor).await;
            cluster.let_things_settle().await;
        }
        zip(cluster.restart(1), cluster.restart(2)).await;
    });
}

/// Broker 2 falls behind, and is elected before the controller has heard that it is to leave the ISR.
#[test]
fn trusting_a_proposed_isr_is_caught() {
    is_caught(Sabotage::TrustProposedIsr, LOSS, &[], async |cluster| {
        let (_fetches, proposals) =
            (cluster.trap_from(2, Moment::Replication), cluster.trap_from(1, PROPOSAL));
        let mut producer = PlainProducer::new(&cluster.clients);
        producer.write(PARTITION, Acks::Leader).await;
        let _removal = proposals.next().await;
        producer.write(PARTITION, Acks::All).await;

        cluster.kill(1).await;
        cluster.await_partition(2, |partition| partition.leader_id == 2).await;
        cluster.restart(1).await;
    });
}

/// All go down at once, and the two that are back first have lost their disks.
#[test]
fn electing_without_a_silent_replica_is_caught() {
    is_caught(Sabotage::IgnoreSilentReplicas, LOSS, &[], async |cluster| {
        for broker in [1, 2, 3] {
            cluster.kill(broker).await;
        }
        for broker in [2, 3] {
            cluster.with_node(broker, async |node| node.wipe()).await;
            cluster.restart(broker).await;
            admin::await_start(&cluster.clients, broker).await;
        }
        cluster.let_things_settle().await;
        cluster.restart(1).await;
    });
}

/// A write is committed, its acknowledgement is lost with its leader, and the next leader gets the retry.
#[test]
fn appending_a_duplicate_is_caught() {
    is_caught(Sabotage::AppendDuplicates, &["in_order"], &[], async |cluster| {
        let mut producer = Producer::new(&cluster.clients, 0).await;
        producer.enqueue(PARTITION);
        let writes = cluster.sim.trap(|request| Moment::Of(ApiKey::Produce).is_marked_by(request));
        let lose_the_answer = async {
            let answer = writes.next().await.connection.hold_replies();
            drop(writes);
            cluster.let_things_settle().await;
            cluster.with_node(1, async |node| node.switch_off()).await;
            cluster.restart(1).await;
            drop(answer);
        };
        zip(producer.flush(&mut Connections::new(&cluster.clients)), lose_the_answer).await;
    });
}

/// A write is in the log but not committed when too few are left in sync, and two more come behind its retry.
#[test]
fn blaming_the_sequence_for_a_refusal_is_caught() {
    is_caught(Sabotage::BlameTheSequence, &["in_order", "exactly_once"], &[], async |cluster| {
        let mut producer = librdkafka::Producer::new(&cluster.clients, 0).await;
        let mut connections = Connections::new(&cluster.clients);
        let fetches = [2, 3].map(|follower| cluster.trap_from(follower, Moment::Replication));
        producer.enqueue(PARTITION);
        producer.visit(&mut connections, PARTITION).await;
        cluster.await_isr(&[1]).await;

        (0..2).for_each(|_| producer.enqueue(PARTITION));
        for _ in 0..30 {
            producer.visit(&mut connections, PARTITION).await;
        }
        drop(fetches);
        producer.flush(&mut connections).await;
    });
}
