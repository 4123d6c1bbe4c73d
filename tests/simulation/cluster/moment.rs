//! The requests that mark a moment worth striking at.

use std::time::Duration;

use super::{CLIENTS_HOST, Cluster};
use crate::runtime::sim::{Caught, Sent};
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::raft::{RaftMessage, RaftRequest};
use crate::wire::{ApiKey, Decoder, Request, RequestHeader, SIZE_PREFIX};

const LONGEST_WAIT: Duration = Duration::from_millis(300);
/// The kinds of Raft message that make up a vote, as opposed to a pre-vote.
const VOTES: [i8; 2] = [6, 7];

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    Any,
    Of(ApiKey),
    /// A follower tells its leader how far it has come.
    Replication,
    /// A follower starts to follow a leader, and may have to truncate.
    NewFollower,
    /// A controller asks for a vote, or gives one.
    Election,
    /// The active controller sends entries or a snapshot to another.
    Decision,
}

const MOMENTS: &[Moment] = &[
    Moment::Any,
    Moment::Replication,
    Moment::Replication,
    Moment::NewFollower,
    Moment::Election,
    Moment::Election,
    Moment::Decision,
    Moment::Decision,
    Moment::Of(ApiKey::Envelope),
    Moment::Of(ApiKey::FetchMetadata),
    Moment::Of(ApiKey::Produce),
    Moment::Of(ApiKey::Produce),
    Moment::Of(ApiKey::OffsetCommit),
    Moment::Of(ApiKey::AlterPartition),
    Moment::Of(ApiKey::AlterPartition),
    Moment::Of(ApiKey::BrokerRegistration),
    Moment::Of(ApiKey::BrokerHeartbeat),
    Moment::Of(ApiKey::AllocateProducerIds),
];

const TRANSACTION_MOMENTS: &[Moment] = &[
    Moment::Of(ApiKey::InitProducerId),
    Moment::Of(ApiKey::AddPartitionsToTxn),
    Moment::Of(ApiKey::TxnOffsetCommit),
    Moment::Of(ApiKey::EndTxn),
    Moment::Of(ApiKey::WriteTxnMarkers),
    Moment::Of(ApiKey::WriteTxnMarkers),
];

impl Moment {
    pub fn is_marked_by(self, request: &Sent) -> bool {
        match self {
            Self::Any => true,
            Self::Election => raft_messages(request).any(|it| VOTES.contains(&it.kind)),
            Self::Decision => {
                raft_messages(request).any(|it| !it.entries.is_empty() || it.snapshot.is_some())
            }
            Self::Of(api) => header(request).api_key == api,
            Self::Replication => request.from != CLIENTS_HOST && header(request).api_key == ApiKey::Fetch,
            Self::NewFollower => {
                request.from != CLIENTS_HOST
                    && body::<FetchRequest>(request).is_some_and(|it| it.session_epoch == 0)
            }
        }
    }
}

impl Cluster<'_> {
    /// Catches the next request of some kind, if there is one soon.
    pub(super) async fn catch_a_request(&self) -> Option<Caught> {
        let mut rng = self.clients.rng();
        let moments = if self.has_transactions() && rng.bool() { TRANSACTION_MOMENTS } else { MOMENTS };
        let (runtime, moment) = (&self.clients.runtime, *rng.choice(moments).unwrap());
        let trap = self.sim.trap(move |request| moment.is_marked_by(request));
        runtime.before(runtime.now() + LONGEST_WAIT, trap.next()).await
    }
}

pub fn header(request: &Sent) -> RequestHeader {
    RequestHeader::decode(&mut Decoder::new(request.frame.slice(SIZE_PREFIX..))).unwrap()
}

/// The request, if it is an `R`.
pub fn body<R: Request>(request: &Sent) -> Option<R> {
    let mut decoder = Decoder::new(request.frame.slice(SIZE_PREFIX..));
    let header = RequestHeader::decode(&mut decoder).unwrap();
    (header.api_key == R::KEY).then(|| R::decode(&mut decoder, header.api_version).unwrap())
}

fn raft_messages(request: &Sent) -> impl Iterator<Item = RaftMessage> {
    body::<RaftRequest>(request).into_iter().flat_map(|it| it.messages)
}

pub fn describe(request: &Sent) -> String {
    format!("{} from {} to {}", header(request).api_key, request.from, request.to)
}
