//! A *watch* keeps a waiting reader's position in a partition, so that the partition can report each change
//! with the new records. It takes the place of Kafka's `DelayedFetch`, which reads again when it is woken.

use super::{
    FetchClient, FetchData, FetchPosition, PartitionOffsets, ReadResult, Replica, ReplicaRead, WatchStatus,
};

/// How many reports one read is good for. It bounds what a busy partition spends on a slow or absent reader.
const REPORTS_PER_READ: u8 = 16;

pub struct PartitionWatch {
    pub reader: FetchClient,
    /// Its offset moves past what has been reported.
    position: FetchPosition,
    max_bytes: usize,
    reports_left: u8,
    reported: Option<VisibleState>,
}

/// What a reader can see of a replica.
#[derive(Clone, Copy, PartialEq, Eq)]
struct VisibleState {
    offsets: PartitionOffsets,
    end: i64,
    leader_epoch: i32,
}

impl VisibleState {
    /// Whether the state has only grown since `before`. If not, the reported records may have been deleted,
    /// or the leader may have changed.
    fn extends(self, before: Self) -> bool {
        (self.offsets.log_start, self.leader_epoch) == (before.offsets.log_start, before.leader_epoch)
            && self.end >= before.end
    }
}

impl PartitionWatch {
    pub fn new(reader: FetchClient, position: FetchPosition, max_bytes: usize) -> Self {
        Self { reader, position, max_bytes, reports_left: REPORTS_PER_READ, reported: None }
    }

    pub fn has_reported(&self) -> bool {
        self.reported.is_some()
    }

    /// Makes the next poll tell the reader to read again.
    pub fn defer(&mut self) {
        self.reported = Some(VisibleState { offsets: PartitionOffsets::UNKNOWN, end: -1, leader_epoch: -1 });
    }

    pub fn has_records_in(&self, replica: &Replica) -> bool {
        (replica.offsets().log_start..replica.end_for(self.reader)).contains(&self.position.offset)
    }

    /// `None` if nothing has changed since the last report.
    pub fn poll(&mut self, replica: &Replica, has_room: bool, now_ms: i64) -> Option<ReplicaRead> {
        let offsets = replica.offsets();
        let end = replica.end_for(self.reader);
        let view = VisibleState { offsets, end, leader_epoch: replica.leader_epoch() };
        match self.reported.replace(view) {
            Some(before) if before == view => return None,
            Some(before) if !view.extends(before) => return Some(ReplicaRead::Done(ReadResult::Outdated)),
            Some(_) if replica.withholds_from(self.reader) => {
                return Some(ReplicaRead::Done(ReadResult::Outdated));
            }
            // A follower asks again after any records, to say that it has them.
            Some(before) if self.reader.is_follower() && end > before.end => self.reports_left = 1,
            Some(_) => {}
            None => {
                if let Err(report) = replica.check_position(self.reader, self.position) {
                    return Some(ReplicaRead::Done(report));
                }
            }
        }
        if !has_room && self.has_records_in(replica) {
            return Some(ReplicaRead::Done(ReadResult::Read(FetchData {
                offsets,
                end,
                records: None,
                aborted: Vec::new(),
                watch: WatchStatus::Behind,
            })));
        }
        let from = self.position;
        self.position.offset = from.offset.max(end);
        debug_assert!(self.reports_left > 0, "an expired watch was polled");
        self.reports_left -= 1;
        let at_end = if self.reports_left > 0 { WatchStatus::Watched } else { WatchStatus::Expired };
        Some(match self.reader {
            FetchClient::Follower(_) => replica.read_for_follower(from, self.max_bytes, at_end, now_ms),
            consumer => replica.read(consumer, from.offset, self.max_bytes, at_end, now_ms),
        })
    }
}
