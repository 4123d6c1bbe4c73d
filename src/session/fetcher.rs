//! The client's side of a fetch session, as a follower keeps it. A request costs what has changed.

use std::collections::BTreeMap;

use crate::metadata::PartitionId;
use crate::partition::Position;
use crate::wire::ErrorCode;
use crate::wire::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic};

const FULL_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

#[derive(Debug, Default)]
pub struct FetcherSession {
    id: i32,
    /// Of the next request.
    epoch: i32,
    /// What the leader's session holds, once the last request has arrived.
    told: BTreeMap<PartitionId, Position>,
    /// Where that is out of date. `None` is to be forgotten.
    untold: BTreeMap<PartitionId, Option<Position>>,
    /// How many partitions are wanted.
    len: usize,
}

impl FetcherSession {
    /// `None` takes the partition out of the session.
    pub fn want(&mut self, partition: PartitionId, wanted: Option<Position>) {
        let told = self.told.get(&partition).copied();
        let before = if wanted == told {
            self.untold.remove(&partition)
        } else {
            self.untold.insert(partition, wanted)
        };
        self.len = self.len + usize::from(wanted.is_some()) - usize::from(before.unwrap_or(told).is_some());
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the request in flight is waiting for the wrong things.
    pub fn has_news(&self) -> bool {
        self.untold.values().any(Option::is_some)
    }

    /// The position that the response in flight answers for.
    pub fn asked(&self, partition: PartitionId) -> Option<Position> {
        self.told.get(&partition).copied()
    }

    /// The next request, without its limits. Its response must be passed to [`Self::answered`].
    pub fn request(&mut self, partition_max_bytes: i32) -> FetchRequest {
        let mut request =
            FetchRequest { session_id: self.id, session_epoch: self.epoch, ..Default::default() };
        let is_full = self.epoch == FULL_EPOCH;
        while let Some((partition, wanted)) = self.untold.pop_first() {
            match wanted {
                Some(wanted) => self.told.insert(partition, wanted),
                None => self.told.remove(&partition),
            };
            match wanted {
                _ if is_full => {}
                Some(wanted) => list(&mut request.topics, partition, wanted, partition_max_bytes),
                None => forget(&mut request.forgotten_topics_data, partition),
            }
        }
        if is_full {
            self.told
                .iter()
                .for_each(|(&id, &told)| list(&mut request.topics, id, told, partition_max_bytes));
        }
        request
    }

    /// After an error, or if the leader keeps no session, the next request is a full one.
    pub fn answered(&mut self, response: &FetchResponse) -> Result<(), ErrorCode> {
        if response.error_code != ErrorCode::None {
            self.start_over();
            return Err(response.error_code);
        }
        self.id = response.session_id;
        self.epoch = if self.id == 0 { FULL_EPOCH } else { self.epoch.checked_add(1).unwrap_or(1) };
        Ok(())
    }

    /// For when a response may have been lost. The next request closes the old session and opens another.
    pub fn start_over(&mut self) {
        self.epoch = FULL_EPOCH;
    }

    /// The request that frees the session's place on the leader, if it has one.
    pub fn closing_request(&self) -> Option<FetchRequest> {
        let closing =
            FetchRequest { session_id: self.id, session_epoch: CLOSING_EPOCH, ..Default::default() };
        (self.id != 0).then_some(closing)
    }
}

fn list(topics: &mut Vec<FetchTopic>, id: PartitionId, wanted: Position, partition_max_bytes: i32) {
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

    fn at(offset: i64) -> Option<Position> {
        Some(Position {
            offset,
            current_leader_epoch: 1,
            last_fetched_epoch: 1,
            log_start: 0,
            wants_check: false,
        })
    }

    /// Sends a request, answers it with `session_id`, and says what it held.
    fn exchange(session: &mut FetcherSession, session_id: i32) -> String {
        let request = session.request(100);
        session.answered(&FetchResponse { session_id, ..Default::default() }).unwrap();
        let listed = request.topics.iter().flat_map(|topic| &topic.partitions);
        let listed = listed.map(|it| format!(" {}@{}", it.partition, it.fetch_offset));
        let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| &topic.partitions);
        let changes: String = listed.chain(forgotten.map(|index| format!(" -{index}"))).collect();
        format!("{}/{}{changes}", request.session_id, request.session_epoch)
    }

    fn of_three() -> FetcherSession {
        let mut session = FetcherSession::default();
        (0..3).for_each(|index| session.want(id(index), at(0)));
        assert_eq!(exchange(&mut session, 7), "0/0 0@0 1@0 2@0");
        session
    }

    #[test]
    fn only_changes_are_sent() {
        let mut session = of_three();
        assert_eq!(exchange(&mut session, 7), "7/1");
        session.want(id(0), None);
        assert!(!session.has_news());
        session.want(id(1), at(5));
        session.want(id(2), None);
        session.want(id(2), at(0));
        assert!(session.has_news());
        assert_eq!(session.asked(id(1)), at(0));
        assert_eq!(exchange(&mut session, 7), "7/2 1@5 -0");
        [0, 1, 2, 9].into_iter().for_each(|index| session.want(id(index), None));
        assert!(session.is_empty());
    }

    #[test]
    fn a_lost_or_refused_session_is_replaced_by_a_full_request() {
        let mut session = of_three();
        session.want(id(0), None);
        let refusal = FetchResponse { error_code: ErrorCode::InvalidFetchSessionEpoch, ..Default::default() };
        assert!(session.answered(&refusal).is_err());
        assert_eq!(exchange(&mut session, 0), "7/0 1@0 2@0");
        assert_eq!(exchange(&mut session, 8), "0/0 1@0 2@0");
        session.epoch = i32::MAX;
        exchange(&mut session, 8);
        assert_eq!(exchange(&mut session, 8), "8/1");
    }
}
