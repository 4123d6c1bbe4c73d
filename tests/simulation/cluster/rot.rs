//! Bytes that rot where no CRC reaches, and clocks that jump. The checkers compare the replicas byte for byte.

use std::io::IoSlice;
use std::time::Duration;

use super::Cluster;
use super::followers::partition_in;
use super::stage::{PARTITION, check};
use crate::runtime::Disk;
use crate::simulation::node::Settings;
use crate::simulation::workload::{TOPIC, admin};
use crate::wire::batch::batches;

const SECOND: Duration = Duration::from_secs(1);
const ONE_SEGMENT: Settings = &[("log.roll.ms", "3600000")];
/// In a batch: the low byte of its base offset, of its length and of its leader epoch, and its magic.
const UNCOVERED: [usize; 4] = [7, 11, 15, 16];

impl Cluster<'_> {
    /// Flips a bit in one of the partition's committed batches on its leader, and empties broker 3.
    async fn rot_and_replace(&self, byte: usize) {
        for _ in 0..4 {
            self.write().await;
        }
        self.stop(3).await;
        self.with_node(3, async |node| node.wipe()).await;
        let segment = partition_in(self.dir_on(1).await.unwrap()).join(format!("{:020}.log", 0));
        let mut rng = self.clients.rng();
        let rot = |disk: &dyn Disk| {
            let bytes = disk.read(&segment).unwrap();
            let before = batches(&bytes).take(rng.usize(..5)).map(|batch| batch.unwrap().header.size());
            let position = before.sum::<usize>() + byte;
            let rotten = [bytes[position] ^ (1 << rng.u8(..8))];
            disk.open(&segment).unwrap().write_at(position as u64, &[IoSlice::new(&rotten)]).unwrap();
        };
        self.with_node(1, async move |node| { rot }(&*node.disk)).await;
    }

    async fn strays_on(&self, broker: i32) -> usize {
        let dir = self.dir_on(broker).await.unwrap();
        let entries = self.with_node(broker, async |node| node.disk.list(dir.as_ref()).unwrap()).await;
        entries.unwrap().iter().filter(|entry| entry.name.ends_with("-stray")).count()
    }
}

#[test]
fn a_leader_with_a_rotten_byte_hands_over_and_all_become_whole() {
    for byte in UNCOVERED {
        check(ONE_SEGMENT, async |cluster| {
            cluster.rot_and_replace(byte).await;
            cluster.restart(3).await;
            cluster.await_isr(&[3, 2, 1]).await;
            while cluster.strays_on(1).await > 0 {
                cluster.let_things_settle().await;
            }
        });
    }
}

#[test]
fn a_new_replica_stays_out_of_sync_until_a_sound_one_is_back() {
    check(ONE_SEGMENT, async |cluster| {
        cluster.rot_and_replace(UNCOVERED[0]).await;
        cluster.stop(2).await;
        cluster.restart(3).await;
        cluster.clients.runtime.sleep(2 * SECOND).await;
        cluster.await_isr(&[1]).await;
        cluster.restart(2).await;
        cluster.await_isr(&[3, 2, 1]).await;
    });
}

#[test]
fn a_broker_whose_clock_jumps_ahead_expires_nothing_as_a_follower_or_as_the_leader() {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    check(&[("log.retention.check.interval.ms", "100")], async |cluster| {
        let clients = &cluster.clients;
        cluster.with_node(2, async |node| node.process.advance_clock(YEAR)).await;
        clients.runtime.sleep(SECOND).await;
        cluster.stop(1).await;
        cluster.await_partition(3, |partition| partition.leader_id == 2).await;
        clients.runtime.sleep(SECOND).await;
        let topic = (TOPIC, clients.topic_id.get());
        assert_eq!(admin::offset(clients, topic, PARTITION, admin::EARLIEST).await, 0);
        cluster.restart(1).await;
    });
}
