//! Judges requests by this core's image, and accounts for the denials.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::{info, warn};

use super::{AskError, Route, Shard};
use crate::acl::{Authorizer, DenialLog, Operation, Requester, Resource};
use crate::client::ClientError;
use crate::config::Endpoint;
use crate::metadata::Image;
use crate::wire::ApiKey;
use crate::wire::messages::hello::HelloRequest;

/// The other end chooses names, and they can be long.
const MAX_LOGGED_LEN: usize = 255;

#[derive(Default)]
pub(super) struct Authorizing {
    /// Whether the image has all that was committed before this process started.
    is_caught_up: Cell<bool>,
    generation: Cell<u64>,
    denials: RefCell<DenialLog>,
    /// Of this node, by others.
    refusals: RefCell<DenialLog>,
}

impl Shard {
    /// `None` without an authorizer.
    pub fn with_rules<T>(&self, judge: impl FnOnce(Authorizer<'_>) -> T) -> Option<T> {
        let (config, image) = (self.config.authorizer.as_deref()?, self.image.borrow());
        Some(judge(Authorizer { config, acls: self.has_current_acls().then(|| &**image.acls()) }))
    }

    pub fn has_current_acls(&self) -> bool {
        self.authorizing.is_caught_up.get() || self.is_active_controller()
    }

    /// What has been allowed stays so until this changes.
    pub fn acl_generation(&self) -> u64 {
        self.authorizing.generation.get()
    }

    /// A denial is counted and logged.
    pub fn authorize(
        &self,
        who: &Requester,
        api: ApiKey,
        operation: Operation,
        resource: Resource<'_>,
    ) -> bool {
        let is_allowed = self.with_rules(|rules| rules.allows(who, operation, resource)).unwrap_or(true);
        if !is_allowed {
            self.note_denial(who, api, operation, resource);
        }
        is_allowed
    }

    #[cold]
    fn note_denial(&self, who: &Requester, api: ApiKey, operation: Operation, resource: Resource<'_>) {
        self.metrics.counts.denials.increment();
        let (principal, name) = (shortened(who.principal.as_str()), shortened(resource.name()));
        let denial = (principal, who.host, api, operation, resource.kind(), name);
        if let Some(unlogged) = self.authorizing.denials.borrow_mut().admit(denial, self.runtime.now()) {
            let (operation, kind) = (operation.name(), resource.kind().name());
            let why = if self.has_current_acls() { "" } else { ", as the ACLs are still being read" };
            info!(?principal, host = %who.host, %api, unlogged, "denied {operation} on {kind} {name:?}{why}");
        }
    }

    /// Says so if another node has turned this one away, whatever the connection was for.
    pub(super) fn note_refusal(&self, endpoint: &Endpoint, error: &ClientError) {
        if let ClientError::Denied(_)
        | ClientError::MechanismRefused { .. }
        | ClientError::AuthenticationFailed(_) = error
            && self.authorizing.refusals.borrow_mut().admit(error.to_string(), self.runtime.now()).is_some()
        {
            warn!("cannot work with the node at {endpoint}: {error}");
        }
    }

    /// Follows each new image.
    pub(super) fn reconcile_acls(&self, before: &Image) {
        // A broker's registration is newer than its start.
        if self.broker_epoch().is_some() {
            self.authorizing.is_caught_up.set(true);
        }
        if !Arc::ptr_eq(before.acls(), self.image.borrow().acls()) {
            self.authorizing.generation.update(|generation| generation + 1);
            self.wake_fetches();
        }
    }

    /// For a controller's listeners, which are open from the start: the active one says how far the log goes.
    pub(super) async fn catch_up_with_acls(self: Rc<Self>) {
        let ask = async |route: Route<'_>| match route {
            Route::Here => Ok(0),
            Route::There(connection) => {
                let hello = connection.call(&HelloRequest::default()).await.map_err(|_| AskError::Unknown)?;
                u64::try_from(hello.active_index).map_err(|_| AskError::Unreachable)
            }
        };
        while !self.authorizing.is_caught_up.get() {
            let patience = self.config.quorum.request_timeout;
            if let Ok(index) = self.with_controller(self.runtime.now() + patience, ask).await {
                self.await_index(index).await;
                self.authorizing.is_caught_up.set(true);
            }
        }
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_LEN)]
}
