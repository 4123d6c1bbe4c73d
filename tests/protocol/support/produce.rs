//! Writing records.

use produce_request::{PartitionProduceData, TopicProduceData};
use produce_response::PartitionProduceResponse;

use super::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// An acks=all request with these bytes for each of these partitions.
pub fn produce_request(topic: &Topic, batches: impl IntoIterator<Item = (i32, Vec<u8>)>) -> ProduceRequest {
    let partition =
        |(index, bytes): (i32, Vec<u8>)| new!(PartitionProduceData { index, records: Some(bytes.into()) });
    let topic = new!(TopicProduceData {
        name: text(&topic.name),
        topic_id: topic.id,
        partition_data: batches.into_iter().map(partition).collect(),
    });
    new!(ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data: vec![topic] })
}

/// The first offset of the one batch that was sent.
#[track_caller]
pub fn produced(response: ProduceResponse) -> Result<i64, ResponseError> {
    let response = only(only(response.responses).partition_responses);
    outcome(response.error_code).map(|()| response.base_offset)
}

impl Client {
    /// Returns the batch's first offset.
    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, partition: i32, batch: &Batch) -> Result<i64, ResponseError> {
        let response = self.produce_bytes(topic, partition, batch.encode());
        outcome(response.error_code).map(|()| response.base_offset)
    }

    /// Writes one record with acks=1, and returns its offset.
    #[track_caller]
    pub fn produce_unreplicated(&mut self, topic: &Topic, partition: i32, value: &str) -> i64 {
        let request = produce_request(topic, [(partition, Batch::of([value]).encode())]).with_acks(1);
        produced(self.call(&request)).unwrap()
    }

    #[track_caller]
    pub fn produce_bytes(
        &mut self,
        topic: &Topic,
        partition: i32,
        bytes: Vec<u8>,
    ) -> PartitionProduceResponse {
        let response = self.call(&produce_request(topic, [(partition, bytes)]));
        let response = only(only(response.responses).partition_responses);
        assert_eq!(response.index, partition);
        // Java takes any other offset for success.
        assert!(response.error_code == 0 || response.base_offset == -1, "{response:?}");
        response
    }

    /// Writes each value in a batch of its own.
    #[track_caller]
    pub fn append(&mut self, topic: &Topic, partition: i32, values: &[&str]) {
        for value in values {
            self.produce(topic, partition, &Batch::of([value])).unwrap();
        }
    }

    /// A new idempotent producer. A broker that has yet to reserve a block of ids asks for a retry.
    #[track_caller]
    pub fn producer(&mut self) -> Producer {
        let request = new!(InitProducerIdRequest { transactional_id: None, transaction_timeout_ms: 60_000 });
        let mut response = InitProducerIdResponse::default();
        eventually("the broker has producer ids", || {
            response = self.call(&request);
            outcome(response.error_code) != Err(CoordinatorLoadInProgress)
        });
        assert_eq!(outcome(response.error_code), Ok(()));
        Producer { id: response.producer_id.0, epoch: response.producer_epoch }
    }
}
