//! Reading records and offsets.

use fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use fetch_response::PartitionData;
use list_offsets_response::ListOffsetsPartitionResponse;

use super::*;

/// A wait that outlasts any test: a response means that something else ended it.
pub const FOREVER_MS: i32 = 600_000;

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

/// Builds a Fetch request. Left alone, it has no session, does not wait, and has room for anything.
#[derive(Debug, Clone, Default)]
pub struct Fetch(pub FetchRequest);

impl Fetch {
    pub fn of(topic: &Topic, partition: i32, offset: i64) -> Self {
        Self::default().and(topic, partition, offset)
    }

    /// These partitions, each from offset 0.
    pub fn of_all(topic: &Topic, partitions: impl IntoIterator<Item = i32>) -> Self {
        partitions.into_iter().fold(Self::default(), |fetch, partition| fetch.and(topic, partition, 0))
    }

    pub fn and(mut self, topic: &Topic, partition: i32, fetch_offset: i64) -> Self {
        let topics = &mut self.0.topics;
        if topics.last().is_none_or(|last| last.topic_id != topic.id) {
            topics.push(new!(FetchTopic { topic: text(&topic.name), topic_id: topic.id }));
        }
        let partition = new!(FetchPartition { partition, fetch_offset, partition_max_bytes: i32::MAX });
        topics.last_mut().unwrap().partitions.push(partition);
        self
    }

    pub fn forget(mut self, topic: &Topic, partition: i32) -> Self {
        let forgotten = new!(ForgottenTopic {
            topic: text(&topic.name),
            topic_id: topic.id,
            partitions: vec![partition]
        });
        self.0.forgotten_topics_data.push(forgotten);
        self
    }

    pub fn wait(self, max_wait_ms: i32, min_bytes: i32) -> Self {
        Self(self.0.with_max_wait_ms(max_wait_ms).with_min_bytes(min_bytes))
    }

    pub fn max_bytes(self, max_bytes: i32) -> Self {
        Self(self.0.with_max_bytes(max_bytes))
    }

    pub fn session(self, id: i32, epoch: i32) -> Self {
        Self(self.0.with_session_id(id).with_session_epoch(epoch))
    }

    pub fn partition_max_bytes(self, max_bytes: i32) -> Self {
        self.each_partition(|partition| partition.partition_max_bytes = max_bytes)
    }

    /// Changes every partition listed so far.
    pub fn each_partition(mut self, change: impl FnMut(&mut FetchPartition)) -> Self {
        self.0.topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(change);
        self
    }
}

/// A Fetch response, with the partitions of all topics in the order that they came.
#[derive(Debug)]
pub struct Fetched {
    pub outcome: Result<(), ResponseError>,
    pub session_id: i32,
    pub partitions: Vec<FetchedPartition>,
}

#[derive(Debug)]
pub struct FetchedPartition {
    pub outcome: Result<(), ResponseError>,
    pub batches: Vec<StoredBatch>,
    pub data: PartitionData,
}

impl From<FetchResponse> for Fetched {
    fn from(response: FetchResponse) -> Self {
        let partitions = response.responses.into_iter().flat_map(|topic| topic.partitions).map(|data| {
            let records =
                data.records.clone().expect("librdkafka fails on null records, even beside an error");
            FetchedPartition {
                outcome: outcome(data.error_code),
                batches: StoredBatch::parse_all(records),
                data,
            }
        });
        Self {
            outcome: outcome(response.error_code),
            session_id: response.session_id,
            partitions: partitions.collect(),
        }
    }
}

impl Fetched {
    /// The one partition that the response must hold.
    #[track_caller]
    pub fn only(self) -> FetchedPartition {
        assert_eq!(self.outcome, Ok(()));
        only(self.partitions)
    }

    /// Each partition's index and number of whole batches, by index. None may have an error.
    #[track_caller]
    pub fn batch_counts(&self) -> Vec<(i32, usize)> {
        assert_eq!(self.outcome, Ok(()));
        sorted(self.partitions.iter().map(|partition| {
            assert_eq!(partition.outcome, Ok(()));
            (partition.data.partition_index, partition.batches.len())
        }))
    }
}

impl FetchedPartition {
    pub fn values(&self) -> Vec<String> {
        self.batches.iter().flat_map(|batch| &batch.records).map(Record::value_text).collect()
    }
}

/// The client's half of a fetch session.
pub struct Session {
    pub id: i32,
    pub epoch: i32,
}

impl Session {
    #[track_caller]
    pub fn open(client: &mut Client, fetch: Fetch) -> (Self, Fetched) {
        let fetched = client.fetch(fetch.session(0, 0));
        assert_eq!(fetched.outcome, Ok(()));
        assert!(fetched.session_id > 0, "the broker should open a session: {fetched:?}");
        (Self { id: fetched.session_id, epoch: 1 }, fetched)
    }

    /// Makes `fetch` the next request of the session.
    pub fn next(&mut self, fetch: Fetch) -> Fetch {
        self.epoch += 1;
        fetch.session(self.id, self.epoch - 1)
    }

    /// The next request, with no changes.
    pub fn poll(&mut self) -> Fetch {
        self.next(Fetch::default())
    }
}

pub fn list_offsets_request(topic: &Topic, queries: &[(i32, i64)]) -> ListOffsetsRequest {
    use list_offsets_request::*;
    let partition = |&(partition_index, timestamp)| new!(ListOffsetsPartition { partition_index, timestamp });
    let topic = new!(ListOffsetsTopic {
        name: text(&topic.name),
        partitions: queries.iter().map(partition).collect()
    });
    new!(ListOffsetsRequest { replica_id: BrokerId(-1), topics: vec![topic], timeout_ms: 30_000 })
}

impl Client {
    #[track_caller]
    pub fn fetch(&mut self, fetch: Fetch) -> Fetched {
        self.call(&fetch.0).into()
    }

    #[track_caller]
    pub fn receive_fetch(&mut self, pending: Pending<FetchRequest>) -> Fetched {
        self.receive(pending).into()
    }

    /// Sends a fetch that the broker must hold.
    #[track_caller]
    pub fn park(&mut self, fetch: Fetch) -> Pending<FetchRequest> {
        let pending = self.send(&fetch.0);
        self.assert_no_response_yet();
        pending
    }

    /// Every batch from the log's start to its end.
    #[track_caller]
    pub fn batches(&mut self, topic: &Topic, partition: i32) -> Vec<StoredBatch> {
        let (mut offset, end) = self.bounds(topic, partition);
        let mut batches = Vec::new();
        while offset < end {
            let fetched = self.fetch(Fetch::of(topic, partition, offset)).only();
            assert_eq!(fetched.outcome, Ok(()));
            offset = fetched.batches.last().expect("a fetch below the end should make progress").next_offset;
            batches.extend(fetched.batches);
        }
        batches
    }

    #[track_caller]
    pub fn records(&mut self, topic: &Topic, partition: i32) -> Vec<Record> {
        self.batches(topic, partition).into_iter().flat_map(|batch| batch.records).collect()
    }

    #[track_caller]
    pub fn values(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        self.records(topic, partition).iter().map(Record::value_text).collect()
    }

    /// The log's start and end offsets.
    #[track_caller]
    pub fn bounds(&mut self, topic: &Topic, partition: i32) -> (i64, i64) {
        let start = self.list_offset(topic, partition, EARLIEST).unwrap().offset;
        (start, self.list_offset(topic, partition, LATEST).unwrap().offset)
    }

    #[track_caller]
    pub fn list_offset(
        &mut self,
        topic: &Topic,
        partition: i32,
        timestamp: i64,
    ) -> Result<ListOffsetsPartitionResponse, ResponseError> {
        let response = self.call(&list_offsets_request(topic, &[(partition, timestamp)]));
        let response = only(only(response.topics).partitions);
        outcome(response.error_code).map(|()| response)
    }
}
