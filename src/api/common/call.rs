//! What a handler is given, and what it may give back.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;

use super::access::Access;
use super::affinity::{Affinity, Destination};
use crate::controller::MAX_TOPIC_NAME;
use crate::quota::Account;
use crate::runtime::LocalFuture;
use crate::security::Principal;
use crate::security::sasl::{Denial, Login};
use crate::shard::{Shard, Stopped};
use crate::wire::{
    ApiKey, DecodeError, Encoder, ErrorCode, FrameTooLarge, Message, RequestHeader, ResponseHeader, Str,
};

/// What all the requests of one connection share.
pub struct Client {
    pub shard: Rc<Shard>,
    /// Unique on the connection's core.
    pub connection: u64,
    pub peer: SocketAddr,
    /// Who has logged in.
    pub principal: RefCell<Principal>,
    pub access: Access,
    pub login: RefCell<Login>,
    pub listener: Str,
    pub on_controller_listener: bool,
    /// Whether the connection has joined this core.
    pub is_follower: bool,
    pub bound_for: Cell<Option<Destination>>,
    pub affinity: Affinity,
    /// The producer of the last batch that was refused before it got to any core.
    pub unrouted: Cell<Option<i64>>,
    /// Set while a follower's next request waits behind the one that is running.
    pub is_hurried: Cell<bool>,
    /// Whether it is another node, whose requests are neither timed nor limited in length.
    pub is_peer: Cell<bool>,
    pub account: RefCell<Account>,
    /// Polled while the connection is idle, which is closed when this resolves.
    pub close_when: RefCell<Option<LocalFuture<()>>>,
}

impl Client {
    /// Stands for the client whose request a broker has passed on through this connection.
    pub(in crate::api) fn relaying(&self, principal: Principal, peer: SocketAddr) -> Self {
        Self {
            shard: self.shard.clone(),
            connection: self.connection,
            peer,
            principal: RefCell::new(principal),
            access: Access::relayed(),
            login: RefCell::default(),
            listener: self.listener.clone(),
            on_controller_listener: self.on_controller_listener,
            is_follower: false,
            bound_for: Cell::default(),
            affinity: Affinity::default(),
            unrouted: Cell::default(),
            is_hurried: Cell::default(),
            is_peer: Cell::default(),
            account: RefCell::default(),
            close_when: RefCell::default(),
        }
    }

    /// The address as Java prints it, which is what tools expect.
    pub fn client_host(&self) -> Str {
        smol_str::format_smolstr!("/{}", self.peer.ip().to_canonical())
    }

    pub(in crate::api) fn check_login(&self, api: ApiKey) -> Result<(), Denial> {
        let admitted = self.login.borrow().admit(api, || self.shard.runtime.now());
        if admitted == Err(Denial::Expired) {
            self.shard.metrics.counts.expired_logins.increment();
        }
        admitted
    }

    /// Lets go of what the connection kept between its requests.
    pub fn leave(&self, was_closed_by_client: bool) {
        self.shard.end_fetches(self.connection);
        if self.on_controller_listener {
            self.shard.end_liveness_connection(self.connection, was_closed_by_client);
            self.shard.lose_link(self.connection);
        }
    }
}

/// One request's circumstances.
pub struct Call {
    client: Rc<Client>,
    pub key: ApiKey,
    pub version: i16,
    pub client_id: Str,
}

impl Call {
    pub(in crate::api) fn new(client: &Rc<Client>, header: &RequestHeader) -> Self {
        let client_id = header.client_id.clone().unwrap_or_default();
        Self { client: client.clone(), key: header.api_key, version: header.api_version, client_id }
    }
}

impl Deref for Call {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Why a request ends its connection.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error("a request is malformed: {0}")]
    Malformed(DecodeError),
    #[error("version {version} of {} is not served here", key.name())]
    Unserved { key: ApiKey, version: i16 },
    #[error("a fetch names {0} partitions, far more than this broker has")]
    TooManyPartitions(usize),
    #[error("a request names many partitions under a name that is too long to be a topic's")]
    LongNames,
    /// Closing is the only way to tell a producer that takes no replies.
    #[error("a produce with acks=0 failed with {0:?}")]
    Unacknowledged(ErrorCode),
    #[error(transparent)]
    Login(#[from] Denial),
    #[error(transparent)]
    TooLarge(#[from] FrameTooLarge),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl Hangup {
    /// For a handler that looks a topic's name up for each of its partitions, which are counted beside it.
    pub(in crate::api) fn check_names<'a>(
        topics: impl Iterator<Item = (&'a Str, usize)>,
    ) -> Result<(), Self> {
        const MAX_WASTED_BYTES: usize = 1 << 20;
        let impossible = topics.filter(|(name, _)| name.len() > MAX_TOPIC_NAME);
        let wasted: usize = impossible.map(|(name, partitions)| name.len() * partitions).sum();
        if wasted > MAX_WASTED_BYTES { Err(Self::LongNames) } else { Ok(()) }
    }
}

/// A response of any API.
pub trait Reply {
    fn write_frame(&self, header: ResponseHeader, encoder: &mut Encoder) -> Result<(), FrameTooLarge>;
    fn throttle_time_ms(&mut self) -> Option<&mut i32>;
}

impl<M: Message> Reply for M {
    fn write_frame(&self, header: ResponseHeader, encoder: &mut Encoder) -> Result<(), FrameTooLarge> {
        header.write_frame(self, encoder)
    }

    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        Message::throttle_time_ms(self)
    }
}

pub type Outcome = Result<Option<Box<dyn Reply>>, Hangup>;

/// A response, or for an API that sometimes sends none, an optional one.
pub(in crate::api) trait IntoReply {
    fn into_reply(self) -> Option<Box<dyn Reply>>;
}

impl<M: Message + 'static> IntoReply for M {
    fn into_reply(self) -> Option<Box<dyn Reply>> {
        Some(Box::new(self))
    }
}

impl<M: Message + 'static> IntoReply for Option<M> {
    fn into_reply(self) -> Option<Box<dyn Reply>> {
        self.and_then(M::into_reply)
    }
}

pub(in crate::api) fn outcome(handled: Result<impl IntoReply, impl Into<Hangup>>) -> Outcome {
    handled.map(IntoReply::into_reply).map_err(Into::into)
}
