//! The leader cannot be reached, so each test takes the requests from the session and answers them itself.

use bytes::Bytes;

use super::*;
use crate::shard::log_dirs::testing::TestLogDirs;
use crate::shard::replicas::testing::*;
use crate::wire::messages::fetch::{EpochEndOffset, PartitionData};
use crate::wire::{ErrorCode, Records};

/// Follows topic `t` in leader epoch 1.
struct Follower {
    manager: Rc<ReplicaFetcherManager>,
    test: TestLogDirs,
}

impl Follower {
    fn new() -> Self {
        let test = TestLogDirs::new(&[]);
        let manager = ReplicaFetcherManager::start(&test.core, &test.cluster, &test.replicas, &test.log_dirs);
        test.publish(topic("t", &[REMOTE, LOCAL]).into_iter().chain([assignment("t", &[REMOTE, LOCAL], 1)]));
        Self { manager, test }
    }

    fn leaders(&self) -> Vec<BrokerId> {
        self.manager.fetchers.borrow().keys().copied().collect()
    }

    fn fetcher(&self) -> Rc<ReplicaFetcher> {
        self.manager.followers.borrow()[&partition_of("t")].fetcher.clone()
    }

    /// Builds a full fetch, and returns its offset if the partition is in it.
    fn fetch(&self) -> Option<i64> {
        let fetcher = self.fetcher();
        let mut session = fetcher.session.borrow_mut();
        session.handle_error();
        Some(session.build_request(1 << 20).topics.first()?.partitions[0].fetch_offset)
    }

    fn respond(&self, data: PartitionData) {
        self.manager.process_partition(&self.fetcher(), partition_of("t"), data);
    }
}

/// One batch of epoch 1 at each offset.
fn records(offsets: std::ops::Range<i64>, high_watermark: i64) -> PartitionData {
    let bytes = offsets.flat_map(|offset| {
        let mut batch = batch(0);
        batch.stamp(offset, 1);
        batch.to_bytes()
    });
    let records = Records::Bytes(Bytes::from_iter(bytes));
    PartitionData {
        high_watermark,
        last_stable_offset: high_watermark,
        log_start_offset: 0,
        records,
        ..Default::default()
    }
}

#[test]
fn a_follower_appends_what_it_fetched_and_goes_on_from_its_log_end() {
    let follower = Follower::new();
    assert_eq!(follower.fetch(), Some(0));
    follower.respond(records(0..1, 0));
    follower.test.settle();
    assert_eq!(follower.fetch(), Some(1));
    follower.respond(records(1..2, 5));
    follower.test.settle();

    assert_eq!(follower.fetch(), Some(2));
    assert_eq!(follower.test.offsets(partition_of("t")).high_watermark, 2);
    assert_eq!(follower.manager.follower_lag(&follower.test.partition(partition_of("t")).borrow()), 3);
}

#[test]
fn a_follower_that_has_diverged_truncates_before_it_fetches_again() {
    let follower = Follower::new();
    follower.fetch();
    follower.respond(records(0..3, 0));
    follower.test.settle();
    assert_eq!(follower.fetch(), Some(3));

    follower.respond(PartitionData {
        diverging_epoch: EpochEndOffset { epoch: 1, end_offset: 1 },
        ..records(0..0, 1)
    });
    assert_eq!(follower.fetch(), None);
    follower.test.settle();
    assert_eq!(follower.fetch(), Some(1));
}

#[test]
fn an_error_takes_a_partition_out_of_the_session_for_a_while() {
    let follower = Follower::new();
    follower.fetch();
    follower.respond(PartitionData { error_code: ErrorCode::UnknownLeaderEpoch, ..Default::default() });
    assert_eq!(follower.fetch(), None);
    follower.test.settle();
    assert_eq!(follower.fetch(), Some(0));
}

#[test]
fn a_follower_keeps_its_fetcher_in_a_new_epoch_and_leaves_it_when_elected() {
    let follower = Follower::new();
    let fetcher = follower.fetcher();
    follower.test.publish([assignment("t", &[REMOTE, LOCAL], 2)]);
    assert!(Rc::ptr_eq(&follower.fetcher(), &fetcher));
    assert_eq!(follower.leaders(), [REMOTE]);
    follower.test.publish([assignment("t", &[LOCAL, REMOTE], 3)]);
    assert!(follower.leaders().is_empty());
}

#[test]
fn a_fenced_broker_fetches_nothing_until_it_is_unfenced() {
    let follower = Follower::new();
    follower.test.publish([broker(LOCAL, true), assignment("t", &[REMOTE, LOCAL], 2)]);
    assert_eq!(follower.fetch(), None);

    let fenced = follower.test.core.image();
    follower.test.publish([broker(LOCAL, false)]);
    follower.manager.resume_if_unfenced(&fenced);
    assert_eq!(follower.fetch(), Some(0));
}
