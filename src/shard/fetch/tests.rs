use std::net::Ipv4Addr;
use std::time::Duration;

use futures_lite::future::zip;

use super::*;
use crate::partition::Acks;
use crate::runtime::CoreId;
use crate::security::Principal;
use crate::shard::core::testing::Mailbox;
use crate::shard::replicas::testing::*;
use crate::wire::messages::fetch::{FetchPartition, FetchTopic};

const MAX_WAIT: Duration = Duration::from_secs(10);
const CONNECTION: u64 = 7;

/// The mailbox has no lanes.
impl DrainsLanes for Mailbox {
    fn drain(&self) -> Vec<CoreId> {
        Vec::new()
    }
}

/// Serves the empty topic `t`.
struct Leader {
    manager: Rc<FetchManager>,
    test: TestReplicas,
}

impl Leader {
    fn new() -> Self {
        let test = TestReplicas::new(&[]);
        let access = AccessControl::start(&test.core, &test.cluster);
        let manager = FetchManager::new(&test.core, &test.health, &access, test.mailbox.clone());
        test.mailbox.route::<Watch>(&test.replicas);
        test.mailbox.route::<ReadResults>(&manager);
        test.mailbox.route::<CloseSession>(&manager);
        test.publish(topic("t", &[LOCAL]));
        Self { manager, test }
    }

    /// Makes a fetch, while a batch is produced after each of `produce_after` seconds in turn. Returns the
    /// response, and how many seconds it took.
    fn fetch(&self, request: FetchRequest, produce_after: &[u64]) -> (FetchResponse, u64) {
        let runtime = &self.test.core.runtime;
        let fetching = async {
            let owner =
                SessionOwner { principal: Principal::user("reader"), address: Ipv4Addr::LOCALHOST.into() };
            let allowance = FetchAllowance { owner, quota: None };
            let started = runtime.now();
            let response =
                self.manager.fetch(request, 12, CONNECTION, None, allowance, &Cell::new(false)).await;
            (response.unwrap(), (runtime.now() - started).as_secs())
        };
        let producing = async {
            for &seconds in produce_after {
                runtime.sleep(Duration::from_secs(seconds)).await;
                self.test.produce(partition_of("t"), batch(0), Acks::Leader).await.unwrap();
            }
        };
        self.test.sim.block_on(zip(fetching, producing)).0
    }
}

/// A sessionless fetch of topic `t` from its start.
fn request(min_bytes: usize) -> FetchRequest {
    let partition = FetchPartition { partition_max_bytes: 1 << 20, ..Default::default() };
    FetchRequest {
        max_wait_ms: MAX_WAIT.as_millis() as i32,
        min_bytes: min_bytes as i32,
        topics: vec![FetchTopic { topic: "t".into(), partitions: vec![partition], ..Default::default() }],
        ..Default::default()
    }
}

fn batch_count(response: &FetchResponse) -> usize {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|data| data.records.len()).sum::<usize>() / batch(0).header.size()
}

#[test]
fn a_fetch_is_answered_as_soon_as_it_has_min_bytes() {
    let (response, seconds) = Leader::new().fetch(request(batch(0).header.size() + 1), &[1, 2, 3]);
    assert_eq!((batch_count(&response), seconds), (2, 3));
}

#[test]
fn a_fetch_that_falls_short_is_answered_at_its_deadline_with_what_there_is() {
    let (response, seconds) = Leader::new().fetch(request(1 << 20), &[1]);
    assert_eq!((batch_count(&response), seconds), (1, MAX_WAIT.as_secs()));
}

#[test]
fn an_incremental_fetch_reads_the_partitions_of_its_session_and_needs_the_next_epoch() {
    let leader = Leader::new();
    let session_id = leader.fetch(FetchRequest { session_epoch: 0, ..request(1) }, &[]).0.session_id;
    let incremental = || FetchRequest { session_id, session_epoch: 1, topics: Vec::new(), ..request(1) };
    assert_eq!(batch_count(&leader.fetch(incremental(), &[1]).0), 1);
    assert_eq!(leader.fetch(incremental(), &[]).0.error_code, ErrorCode::InvalidFetchSessionEpoch);
}

#[test]
fn a_closed_connection_ends_the_watches_of_its_fetches() {
    let leader = Leader::new();
    leader.fetch(request(1), &[]);
    assert!(leader.test.mailbox.take::<Unwatch>().is_none());

    leader.manager.on_disconnect(CONNECTION);
    let (_, Unwatch { watcher, partitions }, _) = leader.test.mailbox.take().unwrap();
    assert_eq!((watcher.session, partitions), (SessionKey::Private(CONNECTION), vec![partition_of("t")]));
}
