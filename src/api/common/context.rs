//! What a handler knows about its request and its connection. The counterpart of Kafka's `RequestContext`.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;

use super::authorization::AuthorizationState;
use crate::api::transactions::add_offsets_to_txn::AnnouncedOffsets;
use crate::quota::ClientBuckets;
use crate::runtime::CoreId;
use crate::security::Principal;
use crate::security::sasl::{SaslState, Unauthenticated};
use crate::shard::{CoreAffinity, Shard};
use crate::wire::{ApiKey, RequestHeader, Str};

/// What all the requests of one connection share.
pub struct ClientContext {
    pub shard: Rc<Shard>,
    /// Unique on the connection's core.
    pub connection: u64,
    pub peer: SocketAddr,
    /// The authenticated user, or the anonymous one.
    pub principal: RefCell<Principal>,
    pub authorization: AuthorizationState,
    /// The state of the SASL exchange.
    pub authenticator: RefCell<SaslState>,
    pub listener: Str,
    pub on_controller_listener: bool,
    /// Whether the connection is a follower's, and has said so with JoinCore.
    pub is_follower: bool,
    /// Set by JoinCore, to have the connection moved there once the response has been written.
    pub joined_core: Cell<Option<CoreId>>,
    pub affinity: RefCell<CoreAffinity>,
    /// The producer id in the last batch that was rejected before it reached its partition's core.
    pub unrouted_producer: Cell<Option<i64>>,
    /// Set while a follower's next request is queued behind its running fetch, which should then stop
    /// waiting.
    pub has_queued_request: Cell<bool>,
    /// Whether the client is another node. Its requests are exempt from the request-time quota and from the
    /// limit on items in a request.
    pub is_peer: Cell<bool>,
    pub quota_account: RefCell<ClientBuckets>,
    /// Polled while the connection is idle, which is closed if they are overdue.
    pub announced_offsets: RefCell<Option<AnnouncedOffsets>>,
}

/// The part of a [`ClientContext`] that goes with its connection to another core. The rest is fixed, or a cache.
pub struct PortableContext {
    principal: Principal,
    authenticator: SaslState,
    affinity: CoreAffinity,
    unrouted_producer: Option<i64>,
    is_peer: bool,
    announced_offsets: Option<Str>,
}

impl ClientContext {
    /// The context of the original client, whose request a broker has forwarded through this connection.
    pub(in crate::api) fn for_forwarded_request(&self, principal: Principal, peer: SocketAddr) -> Self {
        Self {
            shard: self.shard.clone(),
            connection: self.connection,
            peer,
            principal: RefCell::new(principal),
            authorization: AuthorizationState::forwarded(),
            authenticator: RefCell::default(),
            listener: self.listener.clone(),
            on_controller_listener: self.on_controller_listener,
            is_follower: false,
            joined_core: Cell::default(),
            affinity: RefCell::default(),
            unrouted_producer: Cell::default(),
            has_queued_request: Cell::default(),
            is_peer: Cell::default(),
            quota_account: RefCell::default(),
            announced_offsets: RefCell::default(),
        }
    }

    pub fn pack(&self) -> PortableContext {
        PortableContext {
            principal: self.principal.take(),
            authenticator: self.authenticator.take(),
            affinity: self.affinity.take(),
            unrouted_producer: self.unrouted_producer.get(),
            is_peer: self.is_peer.get(),
            announced_offsets: self.announced_offsets.take().map(|announced| announced.transactional_id),
        }
    }

    pub fn unpack(&self, context: PortableContext) {
        self.principal.replace(context.principal);
        self.authenticator.replace(context.authenticator);
        self.affinity.replace(context.affinity);
        self.unrouted_producer.set(context.unrouted_producer);
        self.is_peer.set(context.is_peer || self.is_follower);
        self.announced_offsets
            .replace(context.announced_offsets.map(|id| AnnouncedOffsets::new(&self.shard, id)));
    }

    /// The address as Java prints it, which is what tools expect.
    pub fn client_host(&self) -> Str {
        smol_str::format_smolstr!("/{}", self.peer.ip().to_canonical())
    }

    pub(in crate::api) fn check_authenticated(&self, api: ApiKey) -> Result<(), Unauthenticated> {
        let admitted = self.authenticator.borrow().admit(api, || self.shard.core.runtime.now());
        if admitted == Err(Unauthenticated::Expired) {
            self.shard.core.metrics.counts.expired_authentications.increment();
        }
        admitted
    }

    /// Releases what this core kept for the connection between its requests.
    pub fn release(&self, was_closed_by_client: bool) {
        self.shard.fetch.on_disconnect(self.connection);
        if self.on_controller_listener {
            self.shard.cluster.broker_sessions.end_liveness_connection(self.connection, was_closed_by_client);
            self.shard.cluster.broker_sessions.on_disconnect(self.connection);
        }
    }
}

/// One request's header fields. It dereferences to the context of the request's connection.
pub struct RequestContext {
    client: Rc<ClientContext>,
    pub key: ApiKey,
    pub version: i16,
    pub client_id: Str,
}

impl RequestContext {
    pub(in crate::api) fn new(client: &Rc<ClientContext>, header: &RequestHeader) -> Self {
        let client_id = header.client_id.clone().unwrap_or_default();
        Self { client: client.clone(), key: header.api_key, version: header.api_version, client_id }
    }
}

impl Deref for RequestContext {
    type Target = ClientContext;

    fn deref(&self) -> &ClientContext {
        &self.client
    }
}
