//! One partition of a fetch session. Kafka's counterpart is `CachedPartition`.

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
    /// The partition's place in the order of responses.
    pub rank: u64,
    pub is_active: bool,
    /// The id and name of the topic that `name` last resolved to.
    resolved: Option<(Uuid, Str)>,
    /// The topic name for which the client has been authorized.
    authorized_as: Option<Str>,
    position: FetchPosition,
    max_bytes: usize,
    /// The offsets that the client was last sent.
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
    /// Responses leave the partition out, until it reports again.
    Deferred {
        serial: u64,
    },
    /// The result that was deferred. It is kept for the next response, or busier partitions would starve this
    /// one.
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

    /// Applies a request's entry for this partition. A follower's new offset always causes a read, since the
    /// leader must learn it. A consumer's does not, if it goes on from what the consumer was sent.
    pub fn update_request(&mut self, wanted: &FetchPartition, is_follower: bool) {
        let FetchPartition { fetch_offset: offset, current_leader_epoch, last_fetched_epoch, .. } = *wanted;
        let log_start = if is_follower { wanted.log_start_offset } else { -1 };
        let wants_check = is_follower && wanted.wants_check;
        let position =
            FetchPosition { offset, current_leader_epoch, last_fetched_epoch, log_start, wants_check };
        if position != if is_follower { self.position } else { FetchPosition { offset, ..self.position } } {
            self.forget();
        }
        // A follower drops a response from an earlier leader epoch, so it has to be sent the offsets again.
        if is_follower && current_leader_epoch != self.position.current_leader_epoch {
            self.sent_offsets = PartitionOffsets::UNKNOWN;
        }
        self.position = position;
        self.max_bytes = usize::try_from(wanted.partition_max_bytes).unwrap_or(0);
    }

    /// Makes this an entry of a full fetch, which must not remember the name of a deleted topic.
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

    /// The read result, if it starts at the client's offset and the partition will keep it up to date.
    fn watched_reading(&self) -> Option<&FetchData> {
        match &self.state {
            ReadState::Ready { from, result: ReadResult::Read(reading), .. } => {
                (*from == self.position.offset && reading.watch == WatchStatus::Watched).then_some(reading)
            }
            _ => None,
        }
    }

    /// Whether there is nothing to send, and the partition will report when there is.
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
    pub fn can_wait(&self, wake_condition: WakeCondition) -> bool {
        self.watched_reading().is_some_and(|reading| reading.records.is_none())
            && !self.is_urgent(wake_condition)
    }

    fn result(&self) -> Option<&ReadResult> {
        match &self.state {
            ReadState::Ready { result, .. } | ReadState::Overdue(result) => Some(result),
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

    /// Whether the fetch should be answered at once. An error ends the wait. So does the end of a segment,
    /// since waiting would add nothing to the read.
    pub fn is_urgent(&self, wake_condition: WakeCondition) -> bool {
        match &self.state {
            ReadState::Ready { result: ReadResult::Read(reading), .. } => {
                (reading.watch == WatchStatus::Behind && self.bytes() < self.max_bytes.max(1))
                    || wake_condition.is_met(self.sent_offsets, reading.offsets)
            }
            _ => self.result().is_some(),
        }
    }

    pub fn next_read(
        &mut self,
        image: &Image,
        read_id: ReadId,
        wants_more: bool,
        may_read: impl Fn(&str) -> bool,
    ) -> Option<PartitionRead> {
        let has_lapsed =
            matches!(self.result(), Some(ReadResult::Read(FetchData { watch: WatchStatus::Expired, .. })));
        if !(matches!(self.state, ReadState::None) || has_lapsed && wants_more) {
            return None;
        }
        self.state = ReadState::Requested { serial: read_id.serial };
        match self.authorize(image, may_read).and_then(|()| self.resolve(image)) {
            Ok(partition) => Some(PartitionRead {
                id: read_id,
                partition,
                position: self.position,
                max_bytes: self.max_bytes,
            }),
            Err(code) => {
                self.on_read_result(read_id.serial, ReadResult::Failed(code));
                None
            }
        }
    }

    /// A topic name is authorized whether or not the topic exists, so that a denial reveals nothing.
    fn authorize(&mut self, image: &Image, may_read: impl Fn(&str) -> bool) -> Result<(), ErrorCode> {
        if self.authorized_as.is_none() {
            let name =
                if self.name.topic.is_empty() { &self.find_topic(image)?.name } else { &self.name.topic };
            self.authorized_as =
                Some(may_read(name).then(|| name.clone()).ok_or(ErrorCode::TopicAuthorizationFailed)?);
        }
        Ok(())
    }

    /// If the client may no longer read the topic, drops whatever was waiting to be sent, and returns true.
    pub fn revoke_unless(&mut self, may_read: impl Fn(&str) -> bool) -> bool {
        self.authorized_as.take_if(|name| !may_read(name)).map(|_| self.forget()).is_some()
    }

    fn resolve(&mut self, image: &Image) -> Result<PartitionId, ErrorCode> {
        let topic = self.find_topic(image)?;
        topic.partition(self.name.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if self.resolved.as_ref().is_none_or(|(id, name)| (*id, name) != (topic.id, &topic.name)) {
            // A clone of a long name would write a reference count that all the cores share.
            self.resolved = Some((topic.id, Str::new(&topic.name)));
        }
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

    pub fn on_read_result(&mut self, result_serial: u64, heard: ReadResult) {
        let (from, earlier) = match std::mem::replace(&mut self.state, ReadState::None) {
            ReadState::Requested { serial } if serial == result_serial => (self.position.offset, None),
            ReadState::Ready { serial, from, result } if serial == result_serial => (from, Some(result)),
            ReadState::Deferred { serial } if serial == result_serial => match heard {
                ReadResult::Outdated => return,
                heard => return self.state = ReadState::Overdue(heard),
            },
            current => return self.state = current,
        };
        let result = match (earlier, heard) {
            (_, ReadResult::Outdated) => None,
            (_, ReadResult::Deferred) => return self.state = ReadState::Deferred { serial: result_serial },
            (Some(ReadResult::Read(earlier)), ReadResult::Read(later)) => {
                earlier.extended(later).map(ReadResult::Read)
            }
            (_, heard) => Some(heard),
        };
        if let Some(result) = result {
            self.state = ReadState::Ready { serial: result_serial, from, result };
        }
    }

    /// The partition's part of a response. `None` if the fetch is incremental and nothing has changed.
    pub fn response_data(
        &mut self,
        budget: &mut ResponseBudget,
        fetch_type: FetchType,
        read_committed: bool,
        is_follower: bool,
    ) -> Option<PartitionData> {
        let mut data = PartitionData { partition_index: self.name.index, ..PartitionData::default() };
        let mut aborted = Vec::new();
        let is_news = !matches!(self.result(), None | Some(ReadResult::Read(_)));
        let offsets = match self.take_result() {
            Some((serial, ReadResult::Read(mut reading))) => {
                let offsets = reading.offsets;
                aborted = std::mem::take(&mut reading.aborted);
                data.records = self.send(serial, reading, budget);
                offsets
            }
            Some((_, ReadResult::Diverged { offsets, epoch, end_offset })) => {
                data.diverging_epoch = EpochEndOffset { epoch, end_offset };
                offsets
            }
            Some((_, ReadResult::Redirected { offsets, replica })) => {
                data.preferred_read_replica = replica;
                offsets
            }
            // A follower needs the leader's log start offset, to start its log again there.
            Some((_, ReadResult::OutOfRange(offsets))) => {
                data.error_code = ErrorCode::OffsetOutOfRange;
                if is_follower { offsets } else { PartitionOffsets::UNKNOWN }
            }
            // With unknown offsets here, the first result after the error counts as a change, and is sent.
            Some((_, ReadResult::Failed(code))) => {
                data.error_code = code;
                PartitionOffsets::UNKNOWN
            }
            _ => self.sent_offsets,
        };
        // A client that has diverged or is out of range ignores the high watermark, and must be sent it
        // again.
        let is_placed = data.diverging_epoch.end_offset < 0 && data.error_code == ErrorCode::None;
        let believed = if is_placed { offsets } else { PartitionOffsets::UNKNOWN };
        let has_moved = std::mem::replace(&mut self.sent_offsets, believed) != offsets;
        (fetch_type == FetchType::Full || is_news || has_moved || !data.records.is_empty()).then(|| {
            PartitionData {
                high_watermark: offsets.high_watermark,
                last_stable_offset: offsets.last_stable,
                log_start_offset: offsets.log_start,
                aborted_transactions: read_committed.then_some(aborted),
                ..data
            }
        })
    }

    /// Takes the result, with the serial number of its read if more results can follow.
    fn take_result(&mut self) -> Option<(Option<u64>, ReadResult)> {
        match std::mem::replace(&mut self.state, ReadState::None) {
            ReadState::Ready { serial, result, .. } => Some((Some(serial), result)),
            ReadState::Overdue(result) => Some((None, result)),
            ReadState::None | ReadState::Requested { .. } => None,
            deferred @ ReadState::Deferred { .. } => {
                self.state = deferred;
                None
            }
        }
    }

    /// Takes the records that fit the response. If they all fit, the watch goes on from their end.
    fn send(&mut self, serial: Option<u64>, mut reading: FetchData, budget: &mut ResponseBudget) -> Records {
        let mut from = self.position.offset;
        let mut is_whole = true;
        let mut records = Records::default();
        if let Some(mut run) = reading.records.take() {
            let len = budget.take(&run, self.max_bytes);
            from = reading.end;
            is_whole = len == run.region.len;
            run.region.len = len;
            records = Records::File(run.region);
        }
        if let Some(serial) = serial.filter(|_| is_whole && reading.watch == WatchStatus::Watched) {
            self.state = ReadState::Ready { serial, from, result: ReadResult::Read(reading) };
        }
        records
    }
}
