//! The watchdog with the services that it calls. The tests deliver its messages, or hold them back.

use std::time::Duration;

use super::*;
use crate::metadata::records::{PartitionState, PartitionsRecord};
use crate::metadata::{Broker, Image, Partition, PartitionId, Record};
use crate::runtime::CoreId;
use crate::shard::core::CoreMetadata;
use crate::shard::core::testing::TestCore;
use crate::wire::Uuid;
use crate::wire::messages::offline_replicas::OfflineReplicasRequest;

const BROKER_EPOCH: i64 = 7;

fn topic_id() -> Uuid {
    Uuid::from_random(1 << 20, 1)
}

/// Broker 1 leads two partitions, one on each core. All of `brokers` are in their ISRs.
fn image(brokers: &[i32]) -> Image {
    let mut image = Image::default().with_topic("t", topic_id(), 2);
    for &id in brokers {
        image.replay(&Record::Broker(Broker { id, ..Broker::default() })).unwrap();
    }
    let replicas = || brokers.iter().copied().collect();
    let partition = Partition::new(replicas(), replicas());
    let partitions = (0..2).map(|index| PartitionState::new(index, &partition)).collect();
    image.replay(&Record::Partitions(PartitionsRecord { topic_id: topic_id(), partitions })).unwrap();
    image
}

fn start(test: &TestCore, id: CoreId, image: Image) -> Rc<Watchdog> {
    let core = Core::new(id, 2, test.process.core(id.0), test.core.config.clone(), test.core.keyring.clone());
    core.install(CoreMetadata {
        placement: Arc::new(core.placement().next(&image, 1, 2)),
        image: Arc::new(image),
        broker_epoch: Some(BROKER_EPOCH),
        throttles: core.throttles(),
    });
    let health = Health::new(core.clone());
    let cluster = ClusterServices::new(&core, &health, test.mailbox.clone());
    let replicas = ReplicaManager::new(&core, &health, &cluster, test.mailbox.clone());
    let log_dirs = LogManager::start(&core, &health, &cluster, &replicas, test.mailbox.clone());
    Watchdog::start(&core, &health, &cluster, &replicas, &log_dirs, test.mailbox.clone())
}

/// Delivers the first core's checks of itself for `ticks`. Returns the second core's, unanswered.
fn run_first_core(test: &TestCore, watchdog: &Rc<Watchdog>, ticks: u32) -> Vec<ReplyTo<CheckCore>> {
    let mut unanswered = Vec::new();
    for _ in 0..2 * ticks {
        test.run_for(WatchdogTicks::of(&test.core.config).length / 2);
        while let Some((to, check, reply)) = test.mailbox.take::<CheckCore>() {
            match to {
                FIRST_CORE => watchdog.handle(check, reply),
                _ => unanswered.push(reply),
            }
        }
    }
    unanswered
}

#[test]
fn a_silent_core_is_sent_one_check_and_is_stuck_until_it_answers() {
    let test = TestCore::new(&[]);
    let watchdog = start(&test, FIRST_CORE, image(&[1]));
    let mut unanswered = run_first_core(&test, &watchdog, 3);
    assert!(watchdog.faults().is_empty());
    unanswered.extend(run_first_core(&test, &watchdog, 5));
    assert_eq!(watchdog.faults(), ["core 1 is stuck"]);
    assert_eq!(unanswered.len(), 1);

    unanswered.remove(0).send(HealthReport::default());
    let _next = run_first_core(&test, &watchdog, 2);
    assert!(watchdog.faults().is_empty());
}

#[test]
fn the_first_core_asks_to_take_a_stuck_cores_replicas_offline() {
    let test = TestCore::new(&[]);
    let watchdog = start(&test, FIRST_CORE, image(&[1, 2]));
    watchdog.cluster.quorum.assume_active_controller();
    let _unanswered = run_first_core(&test, &watchdog, 3);
    assert!(test.mailbox.take::<OfflineReplicasRequest>().is_none());

    run_first_core(&test, &watchdog, 4);
    let (_, request, _reply) = test.mailbox.take::<OfflineReplicasRequest>().unwrap();
    let owners: Vec<_> = (request.stepping_aside.iter())
        .map(|replica| watchdog.core.owner(PartitionId { topic: replica.topic_id, index: replica.index }))
        .collect();
    assert_eq!((request.broker_epoch, owners), (BROKER_EPOCH, vec![Some(CoreId(1))]));
}

#[test]
fn a_core_is_cut_off_after_a_session_without_a_check_if_another_broker_can_take_over() {
    for (brokers, expected) in [(&[1][..], false), (&[1, 2], true)] {
        let test = TestCore::new(&[("broker.session.timeout.ms", "9000")]);
        let watchdog = start(&test, CoreId(1), image(brokers));
        test.run_for(Duration::from_secs(8));
        assert!(!watchdog.is_cut_off());
        test.run_for(Duration::from_secs(2));
        assert_eq!(watchdog.is_cut_off(), expected, "{brokers:?}");

        watchdog.handle(CheckCore(Arc::default()), ReplyTo::<CheckCore>::new().0);
        assert!(!watchdog.is_cut_off());
    }
}
