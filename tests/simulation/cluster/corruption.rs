//! Flipped bits on disk, also in fields that no CRC covers, and clocks that jump. The checkers compare the
//! replicas byte for byte.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_lite::future::zip;

use super::Cluster;
use super::stage::{PARTITION, check};
use crate::runtime::Disk;
use crate::simulation::history::Placed;
use crate::simulation::node::{LOG_DIRS, Settings};
use crate::simulation::workload::{PARTITIONS, TOPIC, admin, table};
use crate::wire::batch::batches;

const SECOND: Duration = Duration::from_secs(1);
const ONE_SEGMENT: Settings = &[("log.roll.ms", "3600000")];
/// In a batch: the low byte of its base offset, of its length and of its leader epoch, and its magic.
const UNCOVERED: [usize; 4] = [7, 11, 15, 16];

/// One replica's copy of a batch, with a flipped bit.
pub(super) struct Corruption {
    pub broker: i32,
    /// The others that were in sync.
    pub sound_replicas: Vec<i32>,
    /// As its directory is named.
    partition: String,
    sound: Vec<u8>,
    corrupted: Vec<u8>,
}

/// With those of a copy that a move is making.
fn segments(disk: &dyn Disk, partition: &str) -> Vec<PathBuf> {
    let within = |dir: &Path| {
        disk.list(dir).unwrap_or_default().into_iter().map(|it| dir.join(&*it.name)).collect::<Vec<_>>()
    };
    let homes = LOG_DIRS.iter().flat_map(|dir| within(dir.as_ref()));
    let homes = homes.filter(|home| home.file_prefix().is_some_and(|prefix| prefix == partition));
    homes
        .flat_map(|home| within(&home))
        .filter(|file| file.extension().is_some_and(|it| it == "log"))
        .collect()
}

/// Returns whether the partition had `old`. The change outlasts a loss of power.
fn overwrite(disk: &dyn Disk, partition: &str, old: &[u8], new: &[u8]) -> bool {
    let found = segments(disk, partition).into_iter().filter_map(|segment| {
        let position = disk.read(&segment).unwrap().windows(old.len()).position(|bytes| bytes == old)?;
        let file = disk.open(&segment).unwrap();
        file.write_at(position as u64, &[IoSlice::new(new)]).unwrap();
        file.sync().unwrap();
        Some(position)
    });
    found.count() > 0
}

impl Cluster<'_> {
    /// Corrupts a batch that every reader is past, since readers are sent what the disk has. It is usually
    /// the leader's copy.
    pub(super) async fn corrupt_somewhere(&self) -> Option<Corruption> {
        let (clients, mut rng) = (&self.clients, self.clients.rng());
        let (view, partition) = (admin::view(clients, clients.any_broker()).await, rng.i32(0..PARTITIONS));
        let topic = view.topics.iter().find(|topic| topic.topic_id == clients.topic_id.get())?;
        let described = &topic.partitions[partition as usize];
        let broker = if rng.bool() { described.leader_id } else { *rng.choice(&described.isr_nodes)? };
        let last_read =
            |reads: &Vec<Placed>| reads.iter().rfind(|it| it.partition == partition).map(|it| it.offset);
        let read_by_all = clients.history.borrow().reads.values().map(last_read).min()??;
        let byte = rng.bool().then(|| rng.choice(UNCOVERED).unwrap());
        let sound_replicas: Vec<_> = described.isr_nodes.iter().copied().filter(|&id| id != broker).collect();
        if sound_replicas.is_empty() {
            return None;
        }
        Some(Corruption {
            sound_replicas,
            ..self.corrupt(broker, &format!("{TOPIC}-{partition}"), read_by_all, byte).await?
        })
    }

    /// Flips a bit in a batch that ends at or before `last_offset`: in the given byte, or else in any.
    async fn corrupt(
        &self,
        broker: i32,
        partition: &str,
        last_offset: i64,
        byte: Option<usize>,
    ) -> Option<Corruption> {
        let (disk, mut rng) =
            (self.with_node(broker, async |node| node.disk.clone()).await?, self.clients.rng());
        let logs: Vec<_> = segments(&*disk, partition).iter().map(|it| disk.read(it).unwrap()).collect();
        let whole = logs.iter().flat_map(|log| batches(log).map_while(Result::ok));
        let early = whole.filter(|it| it.header.last_offset() <= last_offset);
        let batch = rng.choice(early.collect::<Vec<_>>())?;
        let sound = [&batch.header.to_bytes()[..], batch.body].concat();
        let (mut corrupted, byte, bit) =
            (sound.clone(), byte.unwrap_or(rng.usize(..sound.len())), rng.u8(..8));
        corrupted[byte] ^= 1 << bit;
        let offset = batch.header.base_offset;
        tracing::warn!(
            "bit {bit} of byte {byte} is flipped at offset {offset} of {partition} on node {broker}"
        );
        assert!(overwrite(&*disk, partition, &sound, &corrupted));
        Some(Corruption { broker, sound_replicas: Vec::new(), partition: partition.into(), sound, corrupted })
    }

    /// Restores the batch. No scrubber looks for corruption, so it may have gone unseen. Any that the
    /// checkers find afterwards has spread to another replica.
    pub(super) async fn undo(&self, corruption: &Corruption) {
        self.with_node(corruption.broker, async |node| {
            overwrite(&*node.disk, &corruption.partition, &corruption.corrupted, &corruption.sound)
        })
        .await;
    }

    /// Flips a bit in one of the partition's committed batches on its leader, and empties broker 3.
    async fn corrupt_and_replace(&self, byte: usize) {
        for _ in 0..4 {
            self.write().await;
        }
        self.stop(3).await;
        self.with_node(3, async |node| node.wipe()).await;
        self.corrupt(1, &format!("{TOPIC}-{PARTITION}"), 4, Some(byte)).await.unwrap();
    }

    async fn strays_on(&self, broker: i32) -> usize {
        let dir = self.dir_on(broker).await.unwrap();
        let entries = self.with_node(broker, async |node| node.disk.list(dir.as_ref()).unwrap()).await;
        entries.unwrap().iter().filter(|entry| entry.name.ends_with("-stray")).count()
    }
}

#[test]
fn a_leader_with_a_corrupt_byte_hands_over_and_every_replica_is_repaired() {
    for byte in UNCOVERED {
        check(ONE_SEGMENT, async |cluster| {
            cluster.corrupt_and_replace(byte).await;
            cluster.restart(3).await;
            cluster.await_isr(&[3, 2, 1]).await;
            while cluster.strays_on(1).await > 0 {
                cluster.let_things_settle().await;
            }
        });
    }
}

#[test]
fn a_new_replica_stays_out_of_sync_until_an_intact_one_is_back() {
    check(ONE_SEGMENT, async |cluster| {
        cluster.corrupt_and_replace(UNCOVERED[0]).await;
        cluster.stop(2).await;
        cluster.restart(3).await;
        cluster.clients.runtime.sleep(2 * SECOND).await;
        cluster.await_isr(&[1]).await;
        cluster.restart(2).await;
        cluster.await_isr(&[3, 2, 1]).await;
    });
}

#[test]
fn a_follower_that_finds_corruption_as_it_compacts_is_repaired() {
    const CRC: usize = 17;
    check(&[], async |cluster| {
        let (clients, id) = (&cluster.clients, table::create(&cluster.clients).await);
        let spoil_a_follower = async {
            clients.runtime.sleep(SECOND).await;
            let view = admin::view(clients, 1).await;
            let described = &view.topics.iter().find(|topic| topic.topic_id == id).unwrap().partitions[0];
            let follower = *described.isr_nodes.iter().find(|&&it| it != described.leader_id).unwrap();
            let name = format!("{}-0", table::NAME);
            let Corruption { corrupted, .. } =
                cluster.corrupt(follower, &name, i64::MAX, Some(CRC)).await.unwrap();
            let disk = cluster.with_node(follower, async |node| node.disk.clone()).await.unwrap();
            while overwrite(&*disk, &name, &corrupted, &corrupted) {
                cluster.let_things_settle().await;
            }
            clients.winding_down.set(true);
        };
        zip(table::run(clients, id), spoil_a_follower).await;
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
