//! Gathers what partitions have to tell the fetches that watch them into one message for each core.
//!
//! The reads are those of Kafka's `ReplicaManager.readFromLog`.

use std::rc::Rc;
use std::time::Duration;

use super::ReplicaManager;
use super::hosted::{HostedPartition, LogState};
use super::watches::Watcher;
use crate::metadata::PartitionId;
use crate::partition::{ColdReplicaRead, FetchClient, FetchData, PartitionWatch, ReadResult, ReplicaRead};
use crate::runtime::Work;
use crate::session::{ReadId, SessionKey};
use crate::shard::core::{Ask, ByCore};
use crate::shard::health::DiskCall;
use crate::wire::ErrorCode;

/// A throttled follower's read is retried at least this often, since the throttle may have been lifted.
const MAX_THROTTLE_DELAY: Duration = Duration::from_millis(500);

type SessionResult = (SessionKey, ReadId, ReadResult);

/// What one core's partitions have to tell one core's fetch sessions.
pub struct ReadResults(pub Vec<SessionResult>);

impl Ask for ReadResults {
    type Reply = ();
}

pub(super) struct Notifier<'a> {
    manager: &'a Rc<ReplicaManager>,
    results: ByCore<SessionResult>,
    /// Sent when the leader's throttle allows, to have the session read again.
    after_throttle: ByCore<SessionResult>,
    /// Once a fetch's size limit is used up, further reads would be wasted.
    remaining_bytes: usize,
}

impl<'a> Notifier<'a> {
    pub fn new(manager: &'a Rc<ReplicaManager>, max_bytes: usize) -> Self {
        Self {
            manager,
            results: ByCore::default(),
            after_throttle: ByCore::default(),
            remaining_bytes: max_bytes.max(1),
        }
    }

    /// Reports whatever is new to a watcher. Returns whether the watch goes on.
    pub fn poll_watch(
        &mut self,
        hosted: &mut HostedPartition,
        watcher: Watcher,
        read_id: ReadId,
        watch: &mut PartitionWatch,
    ) -> bool {
        // Produces to a follower's other partitions wait for its fetch, so one slow partition must not delay it.
        let may_defer = watch.reader.is_follower() && !watch.has_reported();
        if let LogState::Opening = hosted.state {
            if may_defer {
                watch.defer();
                self.add(watcher, read_id, ReadResult::Deferred);
            }
            return true;
        }
        let manager = self.manager;
        let is_throttled = self.is_throttled(hosted, watch);
        let result = match hosted.state.replica() {
            Err(code) => ReadResult::Failed(code),
            Ok(_) if is_throttled && !may_defer => ReadResult::Outdated,
            Ok(_) if is_throttled && throttle_delay(manager).is_some() => {
                self.add(watcher, read_id, ReadResult::Deferred);
                self.after_throttle.push(watcher.core, (watcher.session, read_id, ReadResult::Outdated));
                return false;
            }
            Ok(replica) => {
                let dir = replica.log.dir().number();
                match watch.poll(replica, self.remaining_bytes > 0, manager.core.runtime.unix_ms()) {
                    None => return true,
                    // A read from a stalled disk would hold up the fetch's partitions on other disks.
                    Some(read) if manager.health.has_stalled(dir, DiskCall::Read) && read.needs_disk() => {
                        ReadResult::Failed(ErrorCode::KafkaStorageError)
                    }
                    Some(ReplicaRead::Done(result)) => result,
                    Some(ReplicaRead::Cold(read)) => {
                        if may_defer {
                            self.add(watcher, read_id, ReadResult::Deferred);
                        }
                        self.remaining_bytes =
                            self.remaining_bytes.saturating_sub(read.header_check_len().unwrap_or(0));
                        self.read_on_helper(read, dir, hosted.id, watcher, read_id, is_throttled);
                        return false;
                    }
                }
            }
        };
        if is_throttled {
            charge_throttle(manager, &result);
        }
        record_activity(manager, hosted.id, &result);
        let is_watched = result.is_watched();
        self.add(watcher, read_id, result);
        is_watched
    }

    pub fn add(&mut self, watcher: Watcher, read_id: ReadId, result: ReadResult) {
        self.remaining_bytes = self.remaining_bytes.saturating_sub(result.bytes());
        self.results.push(watcher.core, (watcher.session, read_id, result));
    }

    pub fn send(self) {
        let Self { manager, results, after_throttle, .. } = self;
        send_results(manager, results);
        if !after_throttle.is_empty() {
            let delay = throttle_delay(manager).unwrap_or_default().min(MAX_THROTTLE_DELAY);
            let manager = manager.clone();
            self.manager.core.spawn(async move {
                manager.core.runtime.sleep(delay).await;
                send_results(&manager, after_throttle);
            });
        }
    }

    /// Whether there are records to send that count against the leader's replication throttle (KIP-73).
    fn is_throttled(&self, hosted: &HostedPartition, watch: &PartitionWatch) -> bool {
        let FetchClient::Follower(follower) = watch.reader else { return false };
        let LogState::Online(replica) = &hosted.state else { return false };
        hosted.config.leader_throttled.contains(hosted.id.index, self.manager.core.config.node_id)
            && replica.leader().is_some_and(|leader| !leader.is_in_sync(follower.id))
            && watch.has_records_in(replica)
    }

    fn read_on_helper(
        &self,
        read: ColdReplicaRead,
        dir: usize,
        partition: PartitionId,
        watcher: Watcher,
        read_id: ReadId,
        is_throttled: bool,
    ) {
        let manager = self.manager.clone();
        let needs_disk = read.needs_disk();
        let checks_headers = read.header_check_len().is_some();
        // What is in the page cache does not wait behind a disk that has stalled.
        let work = if needs_disk { Work::Disk(dir) } else { Work::Compute };
        let evicts = needs_disk && manager.core.config.storage.evicts_consumed;
        let job = manager.core.runtime.offload(work, move || {
            read.run().inspect(|result| {
                if let (true, ReadResult::Read(FetchData { records: Some(records), .. })) = (evicts, result) {
                    records.region.evict_behind();
                }
            })
        });
        self.manager.core.spawn(async move {
            let outcome =
                if needs_disk { manager.health.monitor(dir, DiskCall::Read, job).await } else { job.await };
            let result =
                outcome.unwrap_or_else(|error| ReadResult::Failed(manager.lookup_failed(partition, &error)));
            if checks_headers {
                record_header_check(&manager, partition, &result);
            }
            if is_throttled {
                charge_throttle(&manager, &result);
            }
            record_activity(&manager, partition, &result);
            manager.sender.tell(watcher.core, ReadResults(vec![(watcher.session, read_id, result)]));
        });
    }
}

fn send_results(manager: &ReplicaManager, results: ByCore<SessionResult>) {
    for (core, results) in results {
        manager.sender.tell(core, ReadResults(results));
    }
}

fn record_activity(manager: &ReplicaManager, id: PartitionId, result: &ReadResult) {
    if let bytes @ 1.. = result.bytes() {
        manager.activity.record(id, bytes);
    }
}

fn record_header_check(manager: &ReplicaManager, id: PartitionId, result: &ReadResult) {
    if let ReadResult::Read(FetchData { records: Some(records), .. }) = result
        && let Ok(partition) = manager.get(id)
    {
        let now_ms = manager.core.runtime.unix_ms();
        let _ = partition.with_replica(|replica| replica.log.record_header_check(&records.region, now_ms));
    }
}

fn throttle_delay(manager: &ReplicaManager) -> Option<Duration> {
    manager.core.throttles().leader.delay(manager.core.runtime.now())
}

fn charge_throttle(manager: &ReplicaManager, result: &ReadResult) {
    manager.core.throttles().leader.spend(result.bytes(), manager.core.runtime.now());
}
