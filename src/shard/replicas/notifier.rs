//! Gathers what partitions have to tell the fetches that watch them into one message for each core.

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

/// A throttled follower asks again at least this often, since the throttle may have been lifted.
const LONGEST_THROTTLE: Duration = Duration::from_millis(500);

/// What one core's partitions have to tell another core's fetch sessions.
pub struct ReadResults(pub Vec<(SessionKey, ReadId, ReadResult)>);

impl Ask for ReadResults {
    type Reply = ();
}

pub(super) struct Notifier<'a> {
    manager: &'a Rc<ReplicaManager>,
    reports: ByCore<(SessionKey, ReadId, ReadResult)>,
    /// To be sent when the throttle allows.
    reminders: ByCore<(SessionKey, ReadId, ReadResult)>,
    /// Once a fetch's size limit is used up, further reads would be wasted.
    room: usize,
}

impl<'a> Notifier<'a> {
    pub fn new(manager: &'a Rc<ReplicaManager>, max_bytes: usize) -> Self {
        Self { manager, reports: ByCore::default(), reminders: ByCore::default(), room: max_bytes.max(1) }
    }

    /// Reports whatever is new to a watcher. Returns whether the watch goes on.
    ///
    /// Writes to a follower's other partitions wait for its answer, so that never waits for this one.
    pub fn serve(
        &mut self,
        hosted: &mut HostedPartition,
        watcher: Watcher,
        ticket: ReadId,
        watching: &mut PartitionWatch,
    ) -> bool {
        let may_defer = watching.reader.is_follower() && !watching.has_reported();
        if let LogState::Opening = hosted.state {
            if may_defer {
                watching.defer();
                self.add(watcher, ticket, ReadResult::Deferred);
            }
            return true;
        }
        let (manager, is_throttled) = (self.manager, self.is_throttled(hosted, watching));
        let report = match hosted.state.replica() {
            Err(code) => ReadResult::Failed(code),
            Ok(_) if is_throttled && !may_defer => ReadResult::Outdated,
            Ok(_)
                if is_throttled
                    && manager.core.throttles().leader.delay(manager.core.runtime.now()).is_some() =>
            {
                self.add(watcher, ticket, ReadResult::Deferred);
                self.reminders.push(watcher.core, (watcher.session, ticket, ReadResult::Outdated));
                return false;
            }
            Ok(replica) => match watching.poll(replica, self.room > 0, manager.core.runtime.unix_ms()) {
                None => return true,
                // One such read would hold up the reader's partitions on other disks.
                Some(lookup)
                    if manager.health.has_stalled(replica.log.dir().number(), DiskCall::Read)
                        && lookup.needs_disk() =>
                {
                    ReadResult::Failed(ErrorCode::KafkaStorageError)
                }
                Some(ReplicaRead::Done(report)) => report,
                Some(ReplicaRead::Cold(lookup)) => {
                    if may_defer {
                        self.add(watcher, ticket, ReadResult::Deferred);
                    }
                    self.room = self.room.saturating_sub(lookup.header_check_len().unwrap_or(0));
                    let source = (replica.log.dir().number(), hosted.id);
                    self.read_on_helper(lookup, source, watcher, ticket, is_throttled);
                    return false;
                }
            },
        };
        if is_throttled {
            charge(manager, &report);
        }
        let goes_on = report.is_watched();
        self.add(watcher, ticket, report);
        goes_on
    }

    pub fn add(&mut self, watcher: Watcher, ticket: ReadId, report: ReadResult) {
        self.room = self.room.saturating_sub(report.bytes());
        self.reports.push(watcher.core, (watcher.session, ticket, report));
    }

    pub fn send(self) {
        let Self { manager, reports, reminders, .. } = self;
        reports.into_iter().for_each(|(core, reports)| manager.sender.tell(core, ReadResults(reports)));
        if !reminders.is_empty() {
            let (later, delay) =
                (manager.clone(), manager.core.throttles().leader.delay(manager.core.runtime.now()));
            manager.core.spawn(async move {
                later.core.runtime.sleep(delay.unwrap_or_default().min(LONGEST_THROTTLE)).await;
                reminders
                    .into_iter()
                    .for_each(|(core, reports)| later.sender.tell(core, ReadResults(reports)));
            });
        }
    }

    /// Whether there are records to send that count against the leader's throttle.
    fn is_throttled(&self, hosted: &HostedPartition, watching: &PartitionWatch) -> bool {
        let (FetchClient::Follower(fetcher), LogState::Online(replica)) = (watching.reader, &hosted.state)
        else {
            return false;
        };
        hosted.config.leader_throttled.contains(hosted.id.index, self.manager.core.config.node_id)
            && replica.leader().is_some_and(|leader| !leader.is_in_sync(fetcher.id))
            && watching.has_records_in(replica)
    }

    fn read_on_helper(
        &self,
        lookup: ColdReplicaRead,
        (dir, partition): (usize, PartitionId),
        watcher: Watcher,
        ticket: ReadId,
        is_throttled: bool,
    ) {
        let (manager, needs_disk, walks) =
            (self.manager.clone(), lookup.needs_disk(), lookup.header_check_len().is_some());
        // What is in the page cache does not wait behind a disk that has stalled.
        let work = if needs_disk { Work::Disk(dir) } else { Work::Compute };
        let looked_up = manager.core.runtime.offload(work, move || lookup.run());
        self.manager.core.spawn(async move {
            let report = if needs_disk {
                manager.health.monitor(dir, DiskCall::Read, looked_up).await
            } else {
                looked_up.await
            };
            let report =
                report.unwrap_or_else(|error| ReadResult::Failed(manager.lookup_failed(partition, &error)));
            if walks {
                record_header_check(&manager, partition, &report);
            }
            if is_throttled {
                charge(&manager, &report);
            }
            manager.sender.tell(watcher.core, ReadResults(vec![(watcher.session, ticket, report)]));
        });
    }
}

fn record_header_check(manager: &ReplicaManager, id: PartitionId, report: &ReadResult) {
    if let ReadResult::Read(FetchData { records: Some(run), .. }) = report
        && let Ok(partition) = manager.get(id)
    {
        let now_ms = manager.core.runtime.unix_ms();
        let _ = partition.with_replica(|replica| replica.log.record_header_check(&run.region, now_ms));
    }
}

fn charge(manager: &ReplicaManager, report: &ReadResult) {
    manager.core.throttles().leader.spend(report.bytes(), manager.core.runtime.now());
}
