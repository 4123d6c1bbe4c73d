//! The client's side of a fetch session, as a follower keeps it. Kafka's counterpart is `FetchSessionHandler`
//! (KIP-227). An incremental request lists only what has changed.

use std::collections::BTreeMap;

use crate::metadata::PartitionId;
use crate::partition::FetchPosition;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic};

const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;

#[derive(Debug, Default)]
pub struct FetchSessionHandler {
    id: i32,
    /// The epoch of the next request.
    epoch: i32,
    /// What the leader's session holds, once the last request has arrived.
    sent: BTreeMap<PartitionId, FetchPosition>,
    /// The changes that are yet to be sent. `None` removes the partition.
    unsent: BTreeMap<PartitionId, Option<FetchPosition>>,
    /// How many partitions are wanted.
    len: usize,
}

impl FetchSessionHandler {
    /// `None` takes the partition out of the session.
    pub fn set_position(&mut self, partition: PartitionId, wanted: Option<FetchPosition>) {
        let sent = self.sent.get(&partition).copied();
        let before = if wanted == sent {
            self.unsent.remove(&partition)
        } else {
            self.unsent.insert(partition, wanted)
        };
        self.len = self.len + usize::from(wanted.is_some()) - usize::from(before.unwrap_or(sent).is_some());
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether a partition has a new position, which the request in flight does not ask for.
    pub fn has_unsent_positions(&self) -> bool {
        self.unsent.values().any(Option::is_some)
    }

    /// The position that the response in flight answers for.
    pub fn sent_position(&self, partition: PartitionId) -> Option<FetchPosition> {
        self.sent.get(&partition).copied()
    }

    /// The next request, without its limits. Its response must be passed to [`Self::handle_response`].
    pub fn build_request(&mut self, partition_max_bytes: i32) -> FetchRequest {
        let mut request =
            FetchRequest { session_id: self.id, session_epoch: self.epoch, ..Default::default() };
        debug_assert!(self.id != 0 || self.epoch == INITIAL_EPOCH, "an incremental fetch needs a session");
        let is_full = self.epoch == INITIAL_EPOCH;
        while let Some((partition, wanted)) = self.unsent.pop_first() {
            match wanted {
                Some(wanted) => self.sent.insert(partition, wanted),
                None => self.sent.remove(&partition),
            };
            match wanted {
                _ if is_full => {}
                Some(wanted) => list(&mut request.topics, partition, wanted, partition_max_bytes),
                None => forget(&mut request.forgotten_topics_data, partition),
            }
        }
        debug_assert_eq!(self.sent.len(), self.len, "the leader's session would hold other partitions");
        if is_full {
            self.sent
                .iter()
                .for_each(|(&id, &sent)| list(&mut request.topics, id, sent, partition_max_bytes));
        }
        request
    }

    /// After an error, or if the leader keeps no session, the next request is a full one.
    pub fn handle_response(&mut self, response: &FetchResponse) -> Result<(), ErrorCode> {
        if response.error_code != ErrorCode::None {
            self.handle_error();
            return Err(response.error_code);
        }
        self.id = response.session_id;
        self.epoch = if self.id == 0 { INITIAL_EPOCH } else { self.epoch.checked_add(1).unwrap_or(1) };
        Ok(())
    }

    /// Call this when a response may have been lost. The next request closes the old session and opens
    /// another.
    pub fn handle_error(&mut self) {
        self.epoch = INITIAL_EPOCH;
    }

    /// The request that frees the session's place on the leader, if it has one.
    pub fn closing_request(&self) -> Option<FetchRequest> {
        let closing = FetchRequest { session_id: self.id, session_epoch: FINAL_EPOCH, ..Default::default() };
        (self.id != 0).then_some(closing)
    }
}

fn list(topics: &mut Vec<FetchTopic>, id: PartitionId, wanted: FetchPosition, partition_max_bytes: i32) {
    let partition = FetchPartition {
        partition: id.index,
        current_leader_epoch: wanted.current_leader_epoch,
        fetch_offset: wanted.offset,
        last_fetched_epoch: wanted.last_fetched_epoch,
        log_start_offset: wanted.log_start,
        wants_check: wanted.wants_check,
        partition_max_bytes,
        ..FetchPartition::default()
    };
    match topics.last_mut().filter(|last| last.topic_id == id.topic) {
        Some(last) => last.partitions.push(partition),
        None => {
            topics.push(FetchTopic { topic_id: id.topic, partitions: vec![partition], ..Default::default() })
        }
    }
}

fn forget(topics: &mut Vec<ForgottenTopic>, PartitionId { topic: topic_id, index }: PartitionId) {
    match topics.last_mut().filter(|last| last.topic_id == topic_id) {
        Some(last) => last.partitions.push(index),
        None => topics.push(ForgottenTopic { topic_id, partitions: vec![index], ..Default::default() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Uuid;

    fn id(index: i32) -> PartitionId {
        PartitionId { topic: Uuid::from_random(1, 1), index }
    }

    fn at(offset: i64) -> Option<FetchPosition> {
        Some(FetchPosition {
            offset,
            current_leader_epoch: 1,
            last_fetched_epoch: 1,
            log_start: 0,
            wants_check: false,
        })
    }

    /// Sends a request, answers it with `session_id`, and says what it held.
    fn exchange(session: &mut FetchSessionHandler, session_id: i32) -> String {
        let request = session.build_request(100);
        session.handle_response(&FetchResponse { session_id, ..Default::default() }).unwrap();
        let listed = request.topics.iter().flat_map(|topic| &topic.partitions);
        let listed = listed.map(|partition| format!(" {}@{}", partition.partition, partition.fetch_offset));
        let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| &topic.partitions);
        let changes: String = listed.chain(forgotten.map(|index| format!(" -{index}"))).collect();
        format!("{}/{}{changes}", request.session_id, request.session_epoch)
    }

    fn of_three() -> FetchSessionHandler {
        let mut session = FetchSessionHandler::default();
        (0..3).for_each(|index| session.set_position(id(index), at(0)));
        assert_eq!(exchange(&mut session, 7), "0/0 0@0 1@0 2@0");
        session
    }

    #[test]
    fn only_changes_are_sent() {
        let mut session = of_three();
        assert_eq!(exchange(&mut session, 7), "7/1");
        session.set_position(id(0), None);
        assert!(!session.has_unsent_positions());
        session.set_position(id(1), at(5));
        session.set_position(id(2), None);
        session.set_position(id(2), at(0));
        assert!(session.has_unsent_positions());
        assert_eq!(session.sent_position(id(1)), at(0));
        assert_eq!(exchange(&mut session, 7), "7/2 1@5 -0");
        [0, 1, 2, 9].into_iter().for_each(|index| session.set_position(id(index), None));
        assert!(session.is_empty());
    }

    #[test]
    fn a_lost_or_refused_session_is_replaced_by_a_full_request() {
        let mut session = of_three();
        session.set_position(id(0), None);
        let refusal = FetchResponse { error_code: ErrorCode::InvalidFetchSessionEpoch, ..Default::default() };
        assert!(session.handle_response(&refusal).is_err());
        assert_eq!(exchange(&mut session, 0), "7/0 1@0 2@0");
        assert_eq!(exchange(&mut session, 8), "0/0 1@0 2@0");
        session.epoch = i32::MAX;
        exchange(&mut session, 8);
        assert_eq!(exchange(&mut session, 8), "8/1");
    }
}
