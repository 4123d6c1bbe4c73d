//! Gathers what partitions have to tell their watchers into one message for each core.

use std::rc::Rc;
use std::time::Duration;

use super::fetches::Reports;
use super::health::Call;
use super::hosted::{Hosted, State};
use super::watches::Watcher;
use super::{ByCore, Shard};
use crate::metadata::PartitionId;
use crate::partition::{ColdReplicaRead, FetchClient, FetchData, PartitionWatch, ReadResult, ReplicaRead};
use crate::runtime::Work;
use crate::session::{ReadId, SessionKey};
use crate::wire::ErrorCode;

/// A throttled follower asks again at least this often, since the throttle may have been lifted.
const LONGEST_THROTTLE: Duration = Duration::from_millis(500);

pub(super) struct Outbox<'a> {
    shard: &'a Rc<Shard>,
    reports: ByCore<(SessionKey, ReadId, ReadResult)>,
    /// To be sent when the throttle allows.
    reminders: ByCore<(SessionKey, ReadId, ReadResult)>,
    /// Once a fetch's size limit is used up, further reads would be wasted.
    room: usize,
}

impl<'a> Outbox<'a> {
    pub fn new(shard: &'a Rc<Shard>, max_bytes: usize) -> Self {
        Self { shard, reports: ByCore::default(), reminders: ByCore::default(), room: max_bytes.max(1) }
    }

    /// Reports whatever is new to a watcher. Returns whether the watch goes on.
    ///
    /// Writes to a follower's other partitions wait for its answer, so that never waits for this one.
    pub fn serve(
        &mut self,
        hosted: &mut Hosted,
        watcher: Watcher,
        ticket: ReadId,
        watching: &mut PartitionWatch,
    ) -> bool {
        let may_defer = watching.reader.is_follower() && !watching.has_reported();
        if let State::Opening = hosted.state {
            if may_defer {
                watching.defer();
                self.add(watcher, ticket, ReadResult::Deferred);
            }
            return true;
        }
        let (shard, is_throttled) = (self.shard, self.is_throttled(hosted, watching));
        let report = match hosted.state.replica() {
            Err(code) => ReadResult::Failed(code),
            Ok(_) if is_throttled && !may_defer => ReadResult::Outdated,
            Ok(_) if is_throttled && shard.throttles().leader.delay(shard.runtime.now()).is_some() => {
                self.add(watcher, ticket, ReadResult::Deferred);
                self.reminders.push(watcher.core, (watcher.session, ticket, ReadResult::Outdated));
                return false;
            }
            Ok(replica) => match watching.poll(replica, self.room > 0, shard.runtime.unix_ms()) {
                None => return true,
                // One such read would hold up the reader's partitions on other disks.
                Some(lookup)
                    if shard.has_stalled(replica.log.dir().number(), Call::Read) && lookup.needs_disk() =>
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
                    self.report_later(lookup, source, watcher, ticket, is_throttled);
                    return false;
                }
            },
        };
        if is_throttled {
            charge(shard, &report);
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
        let Self { shard, reports, reminders, .. } = self;
        reports.into_iter().for_each(|(core, reports)| shard.tell(core, Reports(reports)));
        if !reminders.is_empty() {
            let (later, delay) = (shard.clone(), shard.throttles().leader.delay(shard.runtime.now()));
            shard.spawn(async move {
                later.runtime.sleep(delay.unwrap_or_default().min(LONGEST_THROTTLE)).await;
                reminders.into_iter().for_each(|(core, reports)| later.tell(core, Reports(reports)));
            });
        }
    }

    /// Whether there are records to send that count against the leader's throttle.
    fn is_throttled(&self, hosted: &Hosted, watching: &PartitionWatch) -> bool {
        let (FetchClient::Follower(fetcher), State::Online(replica)) = (watching.reader, &hosted.state)
        else {
            return false;
        };
        hosted.config.leader_throttled.contains(hosted.id.index, self.shard.config.node_id)
            && replica.leader().is_some_and(|leader| !leader.is_in_sync(fetcher.id))
            && watching.has_records_in(replica)
    }

    fn report_later(
        &self,
        lookup: ColdReplicaRead,
        (dir, partition): (usize, PartitionId),
        watcher: Watcher,
        ticket: ReadId,
        is_throttled: bool,
    ) {
        let (shard, needs_disk, walks) =
            (self.shard.clone(), lookup.needs_disk(), lookup.header_check_len().is_some());
        // What is in the page cache does not wait behind a disk that has stalled.
        let work = if needs_disk { Work::Disk(dir) } else { Work::Compute };
        let looked_up = shard.runtime.offload(work, move || lookup.run());
        self.shard.spawn(async move {
            let report =
                if needs_disk { shard.watched(dir, Call::Read, looked_up).await } else { looked_up.await };
            let report =
                report.unwrap_or_else(|error| ReadResult::Failed(shard.lookup_failed(partition, &error)));
            if walks {
                note_walk(&shard, partition, &report);
            }
            if is_throttled {
                charge(&shard, &report);
            }
            shard.tell(watcher.core, Reports(vec![(watcher.session, ticket, report)]));
        });
    }
}

fn note_walk(shard: &Shard, partition: PartitionId, report: &ReadResult) {
    if let ReadResult::Read(FetchData { records: Some(run), .. }) = report
        && let Ok(handle) = shard.hosted(partition)
        && let Ok(replica) = handle.borrow_mut().state.replica()
    {
        replica.log.record_header_check(&run.region, shard.runtime.unix_ms());
    }
}

fn charge(shard: &Shard, report: &ReadResult) {
    shard.throttles().leader.spend(report.bytes(), shard.runtime.now());
}
