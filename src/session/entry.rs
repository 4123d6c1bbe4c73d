//! One partition of a fetch session.

use std::sync::Arc;

use super::{FetchType, PartitionRead, ReadId, WakeCondition};
use crate::metadata::{Image, PartitionId, Topic};
use crate::partition::{FetchData, FetchPosition, FileRecords, PartitionOffsets, ReadResult, WatchStatus};
use crate::wire::messages::fetch::{EpochEndOffset, FetchPartition, PartitionData};
use crate::wire::{ErrorCode, Records, Str, Uuid};

/// A partition as the client names it: by topic name, or from version 13 on by topic id.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestedPartition {
    pub topic: Str,
    pub topic_id: Uuid,
    index: i32,
}

impl RequestedPartition {
    pub fn new(topic: &Str, topic_id: Uuid, index: i32) -> Self {
        Self { topic: topic.clone(), topic_id, index }
    }
}

pub struct CachedPartition {
    pub name: RequestedPartition,
    /// Its place in the order of answers.
    pub rank: u64,
    pub is_active: bool,
    /// The id and name of the topic that it last stood for.
    resolved: Option<(Uuid, Str)>,
    /// The name under which the reader has been allowed to read it.
    authorized_as: Option<Str>,
    position: FetchPosition,
    max_bytes: usize,
    /// What the client was last told.
    sent_offsets: PartitionOffsets,
    state: ReadState,
}

enum ReadState {
    None,
    Requested {
        serial: u64,
    },
    /// What a read from offset `from` would find.
    Ready {
        serial: u64,
        from: i64,
        result: ReadResult,
    },
    /// Answers go out without it, until the partition reports again.
    Deferred {
        serial: u64,
    },
    /// The report that was deferred. It is kept for the next answer, or busier partitions would starve this one.
    Overdue(ReadResult),
}

/// What is left of a response's size limit.
pub struct ResponseBudget {
    bytes: usize,
    is_untouched: bool,
}

impl ResponseBudget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, is_untouched: true }
    }

    /// How much of `run` is sent. A response's first batch goes whatever its size, or its reader would
    /// be stuck for ever.
    fn take(&mut self, run: &FileRecords, limit: usize) -> usize {
        let fitting = run.region.len.min(limit).min(self.bytes);
        let len = match fitting {
            _ if fitting >= run.first_batch_len => fitting,
            _ if self.is_untouched => run.first_batch_len,
            _ => 0,
        };
        self.bytes = self.bytes.saturating_sub(len);
        self.is_untouched = false;
        len
    }
}

impl CachedPartition {
    pub fn new(name: RequestedPartition, rank: u64) -> Self {
        Self {
            name,
            rank,
            is_active: false,
            resolved: None,
            authorized_as: None,
            position: FetchPosition {
                offset: -1,
                current_leader_epoch: -1,
                last_fetched_epoch: -1,
                log_start: -1,
                wants_check: false,
            },
            max_bytes: 0,
            sent_offsets: PartitionOffsets::UNKNOWN,
            state: ReadState::None,
        }
    }

    pub fn partition(&self) -> Option<PartitionId> {
        self.resolved.as_ref().map(|&(topic, _)| PartitionId { topic, index: self.name.index })
    }

    /// A follower's offset has to reach the partition. A consumer's need not, if it goes on from what it was sent.
    pub fn update_request(&mut self, wanted: &FetchPartition, is_follower: bool) {
        let FetchPartition { fetch_offset: offset, current_leader_epoch, last_fetched_epoch, .. } = *wanted;
        let log_start = if is_follower { wanted.log_start_offset } else { -1 };
        let wants_check = is_follower && wanted.wants_check;
        let position =
            FetchPosition { offset, current_leader_epoch, last_fetched_epoch, log_start, wants_check };
        if position != if is_follower { self.position } else { FetchPosition { offset, ..self.position } } {
            self.forget();
        }
        // A follower drops an answer from an earlier epoch, and the marks in it.
        if is_follower && current_leader_epoch != self.position.current_leader_epoch {
            self.sent_offsets = PartitionOffsets::UNKNOWN;
        }
        self.position = position;
        self.max_bytes = usize::try_from(wanted.partition_max_bytes).unwrap_or(0);
    }

    /// Makes this an entry of a full fetch, which remembers no topic that has been deleted.
    pub fn restart(&mut self, rank: u64) {
        self.rank = rank;
        if let (ReadState::None, Some((_, name))) = (&self.state, &mut self.resolved) {
            *name = Str::default();
        }
    }

    pub fn forget(&mut self) {
        self.state = ReadState::None;
    }

    pub fn forget_unless_current(&mut self) {
        let is_owed = matches!(self.state, ReadState::Deferred { .. } | ReadState::Overdue(_));
        if !is_owed && self.watched_reading().is_none() {
            self.forget();
        }
    }

    /// What is known, if it starts at the client's offset and will be kept up to date.
    fn watched_reading(&self) -> Option<&FetchData> {
        match &self.state {
            ReadState::Ready { from, result: ReadResult::Read(reading), .. } => {
                (*from == self.position.offset && reading.watch == WatchStatus::Watched).then_some(reading)
            }
            _ => None,
        }
    }

    /// Whether there is nothing to tell, and the partition will say when there is.
    pub fn is_idle(&self) -> bool {
        self.is_deferred()
            || self
                .watched_reading()
                .is_some_and(|reading| reading.records.is_none() && reading.offsets == self.sent_offsets)
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.state, ReadState::Deferred { .. })
    }

    /// Whether a waiting fetch has no reason to look at it.
    pub fn can_wait(&self, haste: WakeCondition) -> bool {
        self.watched_reading().is_some_and(|reading| reading.records.is_none()) && !self.is_urgent(haste)
    }

    fn result(&self) -> Option<&ReadResult> {
        match &self.state {
            ReadState::Ready { result: report, .. } | ReadState::Overdue(report) => Some(report),
            _ => None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.result().is_some() || self.is_deferred()
    }

    /// How much it counts toward `min_bytes`.
    pub fn bytes(&self) -> usize {
        match self.result() {
            Some(ReadResult::Read(FetchData { records: Some(run), .. })) => {
                run.region.len.min(self.max_bytes.max(run.first_batch_len))
            }
            _ => 0,
        }
    }

    /// Errors end a wait. So does the end of a segment, beyond which waiting would add nothing.
    pub fn is_urgent(&self, haste: WakeCondition) -> bool {
        match &self.state {
            ReadState::Ready { result: ReadResult::Read(reading), .. } => {
                (reading.watch == WatchStatus::Behind && self.bytes() < self.max_bytes.max(1))
                    || haste.is_met(self.sent_offsets, reading.offsets)
            }
            _ => self.result().is_some(),
        }
    }

    pub fn next_read(
        &mut self,
        image: &Image,
        ticket: ReadId,
        wants_more: bool,
        may_read: impl Fn(&str) -> bool,
    ) -> Option<PartitionRead> {
        let has_lapsed =
            matches!(self.result(), Some(ReadResult::Read(FetchData { watch: WatchStatus::Expired, .. })));
        if !(matches!(self.state, ReadState::None) || has_lapsed && wants_more) {
            return None;
        }
        self.state = ReadState::Requested { serial: ticket.serial };
        match self.authorize(image, may_read).and_then(|()| self.resolve(image)) {
            Ok(partition) => Some(PartitionRead {
                id: ticket,
                partition,
                position: self.position,
                max_bytes: self.max_bytes,
            }),
            Err(code) => {
                self.on_read_result(ticket.serial, ReadResult::Failed(code));
                None
            }
        }
    }

    /// A name is judged whether or not a topic has it, so that a denial tells nothing.
    fn authorize(&mut self, image: &Image, may_read: impl Fn(&str) -> bool) -> Result<(), ErrorCode> {
        if self.authorized_as.is_none() {
            let name =
                if self.name.topic.is_empty() { &self.find_topic(image)?.name } else { &self.name.topic };
            self.authorized_as =
                Some(may_read(name).then(|| name.clone()).ok_or(ErrorCode::TopicAuthorizationFailed)?);
        }
        Ok(())
    }

    /// Returns whether the reader has lost its right, and with it whatever was waiting to be sent.
    pub fn revoke_unless(&mut self, may_read: impl Fn(&str) -> bool) -> bool {
        self.authorized_as.take_if(|name| !may_read(name)).map(|_| self.forget()).is_some()
    }

    fn resolve(&mut self, image: &Image) -> Result<PartitionId, ErrorCode> {
        let topic = self.find_topic(image)?;
        topic.partition(self.name.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        self.resolved = Some((topic.id, topic.name.clone()));
        Ok(PartitionId { topic: topic.id, index: self.name.index })
    }

    fn find_topic<'a>(&self, image: &'a Image) -> Result<&'a Arc<Topic>, ErrorCode> {
        if !self.name.topic.is_empty() {
            return image.topic(&self.name.topic).ok_or(ErrorCode::UnknownTopicOrPartition);
        }
        let known_name = self.resolved.as_ref().map(|(_, name)| name).filter(|name| !name.is_empty());
        image.topic_by_id(self.name.topic_id).ok_or_else(|| match known_name {
            Some(name) if image.topic(name).is_some() => ErrorCode::InconsistentTopicId,
            Some(_) => ErrorCode::UnknownTopicOrPartition,
            None => ErrorCode::UnknownTopicId,
        })
    }

    pub fn on_read_result(&mut self, heard_serial: u64, heard: ReadResult) {
        let (from, earlier) = match std::mem::replace(&mut self.state, ReadState::None) {
            ReadState::Requested { serial } if serial == heard_serial => (self.position.offset, None),
            ReadState::Ready { serial, from, result: report } if serial == heard_serial => {
                (from, Some(report))
            }
            ReadState::Deferred { serial } if serial == heard_serial => match heard {
                ReadResult::Outdated => return,
                heard => return self.state = ReadState::Overdue(heard),
            },
            current => return self.state = current,
        };
        let report = match (earlier, heard) {
            (_, ReadResult::Outdated) => None,
            (_, ReadResult::Deferred) => return self.state = ReadState::Deferred { serial: heard_serial },
            (Some(ReadResult::Read(earlier)), ReadResult::Read(later)) => {
                earlier.extended(later).map(ReadResult::Read)
            }
            (_, heard) => Some(heard),
        };
        if let Some(report) = report {
            self.state = ReadState::Ready { serial: heard_serial, from, result: report };
        }
    }

    /// The partition's part of an answer, if the listing calls for one.
    pub fn response_data(
        &mut self,
        room: &mut ResponseBudget,
        listing: FetchType,
        read_committed: bool,
        is_follower: bool,
    ) -> Option<PartitionData> {
        let mut data = PartitionData { partition_index: self.name.index, ..PartitionData::default() };
        let mut aborted = Vec::new();
        let is_news = !matches!(self.result(), None | Some(ReadResult::Read(_)));
        let marks = match self.take_result() {
            Some((serial, ReadResult::Read(mut reading))) => {
                let marks = reading.offsets;
                aborted = std::mem::take(&mut reading.aborted);
                data.records = self.send(serial, reading, room);
                marks
            }
            Some((_, ReadResult::Diverged { offsets: marks, epoch, end_offset })) => {
                data.diverging_epoch = EpochEndOffset { epoch, end_offset };
                marks
            }
            Some((_, ReadResult::Redirected { offsets: marks, replica })) => {
                data.preferred_read_replica = replica;
                marks
            }
            // A follower starts afresh where the leader's log does.
            Some((_, ReadResult::OutOfRange(marks))) => {
                data.error_code = ErrorCode::OffsetOutOfRange;
                if is_follower { marks } else { PartitionOffsets::UNKNOWN }
            }
            // Unknown marks make the recovery from the error news as well.
            Some((_, ReadResult::Failed(code))) => {
                data.error_code = code;
                PartitionOffsets::UNKNOWN
            }
            _ => self.sent_offsets,
        };
        // A reader that has diverged or is out of range takes no high watermark, and must hear it again.
        let is_placed = data.diverging_epoch.end_offset < 0 && data.error_code == ErrorCode::None;
        let believed = if is_placed { marks } else { PartitionOffsets::UNKNOWN };
        let has_moved = std::mem::replace(&mut self.sent_offsets, believed) != marks;
        (listing == FetchType::Full || is_news || has_moved || !data.records.is_empty()).then(|| {
            PartitionData {
                high_watermark: marks.high_watermark,
                last_stable_offset: marks.last_stable,
                log_start_offset: marks.log_start,
                aborted_transactions: read_committed.then_some(aborted),
                ..data
            }
        })
    }

    /// With the serial number of its question, if more reports can follow it.
    fn take_result(&mut self) -> Option<(Option<u64>, ReadResult)> {
        match std::mem::replace(&mut self.state, ReadState::None) {
            ReadState::Ready { serial, result: report, .. } => Some((Some(serial), report)),
            ReadState::Overdue(report) => Some((None, report)),
            ReadState::None | ReadState::Requested { .. } => None,
            deferred @ ReadState::Deferred { .. } => {
                self.state = deferred;
                None
            }
        }
    }

    /// Takes what fits. If that is all there is, the watch goes on from the end of it.
    fn send(&mut self, serial: Option<u64>, mut reading: FetchData, room: &mut ResponseBudget) -> Records {
        let (mut from, mut is_whole, mut records) = (self.position.offset, true, Records::default());
        if let Some(mut run) = reading.records.take() {
            let len = room.take(&run, self.max_bytes);
            (from, is_whole) = (reading.end, len == run.region.len);
            run.region.len = len;
            records = Records::File(run.region);
        }
        if let Some(serial) = serial.filter(|_| is_whole && reading.watch == WatchStatus::Watched) {
            self.state = ReadState::Ready { serial, from, result: ReadResult::Read(reading) };
        }
        records
    }
}
