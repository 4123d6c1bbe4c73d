//! Authorizes requests by the ACLs in this core's image, and accounts for the denials.
//!
//! Kafka's `AuthHelper`, in front of its `StandardAuthorizer` (KIP-801). The rules are in `crate::acl`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::info;

use super::cluster::{ClusterServices, ControllerCallError, ControllerRoute};
use super::core::{Core, FIRST_CORE};
use crate::acl::{Authorizer, DenialLog, Operation, Requester, Resource};
use crate::metadata::Image;
use crate::runtime::TaskQueue;
use crate::wire::ApiKey;
use crate::wire::messages::hello::HelloRequest;

/// Clients choose principals and resource names, which can be long.
const MAX_LOGGED_LEN: usize = 255;

pub struct AccessControl {
    core: Rc<Core>,
    cluster: Rc<ClusterServices>,
    /// Whether the image has all that was committed before this process started.
    is_caught_up: Cell<bool>,
    generation: Cell<u64>,
    denials: RefCell<DenialLog>,
}

impl AccessControl {
    pub(super) fn start(core: &Rc<Core>, cluster: &Rc<ClusterServices>) -> Rc<Self> {
        let access = Rc::new(Self {
            core: core.clone(),
            cluster: cluster.clone(),
            is_caught_up: Cell::default(),
            generation: Cell::default(),
            denials: RefCell::default(),
        });
        if core.id == FIRST_CORE && core.config.roles.controller && core.config.authorizer.is_some() {
            core.runtime.spawn(TaskQueue::Controller, access.clone().catch_up_with_acls());
        }
        access
    }

    /// Runs `check` without counting or logging a denial. `None` if no authorizer is configured.
    pub fn with_authorizer<T>(&self, check: impl FnOnce(Authorizer<'_>) -> T) -> Option<T> {
        let config = self.core.config.authorizer.as_deref()?;
        let image = self.core.borrow_image();
        Some(check(Authorizer { config, acls: self.has_current_acls().then(|| &**image.acls()) }))
    }

    /// Until this is true, only super users are allowed anything.
    pub fn has_current_acls(&self) -> bool {
        self.is_caught_up.get() || self.cluster.quorum.is_active_controller()
    }

    /// Changes whenever the ACLs do. Until then, a caller may cache what it has been allowed.
    pub fn acl_generation(&self) -> u64 {
        self.generation.get()
    }

    /// A denial is counted and logged.
    pub fn authorize(
        &self,
        who: &Requester,
        api: ApiKey,
        operation: Operation,
        resource: Resource<'_>,
    ) -> bool {
        let is_allowed = self.with_authorizer(|rules| rules.allows(who, operation, resource)).unwrap_or(true);
        if !is_allowed {
            self.record_denial(who, api, operation, resource);
        }
        is_allowed
    }

    #[cold]
    fn record_denial(&self, who: &Requester, api: ApiKey, operation: Operation, resource: Resource<'_>) {
        self.core.metrics.counts.denials.increment();
        let principal = shortened(who.principal.as_str());
        let name = shortened(resource.name());
        let denial = (principal, who.host, api, operation, resource.kind(), name);
        if let Some(unlogged) = self.denials.borrow_mut().admit(denial, self.core.runtime.now()) {
            let operation = operation.name();
            let kind = resource.kind().name();
            let why = if self.has_current_acls() { "" } else { ", as the ACLs are still being read" };
            info!(?principal, host = %who.host, %api, unlogged, "denied {operation} on {kind} {name:?}{why}");
        }
    }

    /// Called for each new image. Returns whether its ACLs differ from those `before`.
    pub(super) fn apply_image(&self, before: &Image) -> bool {
        // An image with this process's registration has all that was committed before the process started.
        if self.core.broker_epoch().is_some() {
            self.is_caught_up.set(true);
        }
        let has_changed = !Arc::ptr_eq(before.acls(), self.core.borrow_image().acls());
        self.generation.update(|generation| generation + u64::from(has_changed));
        has_changed
    }

    /// A controller's listeners are open before it has read its log, and it may have no broker registration to wait
    /// for. So it asks the active controller how far the log goes.
    async fn catch_up_with_acls(self: Rc<Self>) {
        let active_index = async |route: ControllerRoute<'_>| match route {
            ControllerRoute::Local => Ok(0),
            ControllerRoute::Remote(connection) => {
                let hello = connection
                    .call(&HelloRequest::default())
                    .await
                    .map_err(|_| ControllerCallError::OutcomeUnknown)?;
                u64::try_from(hello.active_index).map_err(|_| ControllerCallError::Unreachable)
            }
        };
        while !self.is_caught_up.get() {
            let deadline = self.core.runtime.now() + self.core.config.quorum.request_timeout;
            if let Ok(index) = self.cluster.peers.with_controller(deadline, active_index).await {
                self.cluster.quorum.await_index(index).await;
                self.is_caught_up.set(true);
            }
        }
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_LEN)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::{Acl, AclEntry, PatternType, Permission, Record, ResourceType};
    use crate::security::Principal;
    use crate::shard::core::testing::TestCore;
    use crate::shard::health::Health;

    const WITH_AUTHORIZER: [(&str, &str); 2] = [
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("super.users", "User:admin"),
    ];

    fn start(test: &TestCore) -> Rc<AccessControl> {
        let cluster = ClusterServices::new(&test.core, &Health::new(test.core.clone()), test.mailbox.clone());
        AccessControl::start(&test.core, &cluster)
    }

    fn with_reader(mut image: Image, principal: &str) -> Image {
        let entry = AclEntry {
            principal: principal.into(),
            host: "*".into(),
            operation: Operation::Read,
            permission: Permission::Allow,
        };
        let acl = Acl {
            resource_type: ResourceType::Topic,
            pattern_type: PatternType::Literal,
            resource_name: "t".into(),
            entry,
        };
        image.replay(&Record::Acl(acl)).unwrap();
        image
    }

    fn may_read(access: &AccessControl, principal: &str) -> bool {
        let who = Requester { principal: Principal::parse(principal).unwrap(), host: [10, 0, 0, 1].into() };
        access.authorize(&who, ApiKey::Fetch, Operation::Read, Resource::Topic("t"))
    }

    #[test]
    fn without_an_authorizer_everybody_is_allowed() {
        let test = TestCore::new(&[]);
        assert!(may_read(&start(&test), "User:alice"));
    }

    #[test]
    fn only_super_users_are_allowed_until_the_acls_are_current_and_each_denial_is_counted() {
        let test = TestCore::new(&WITH_AUTHORIZER);
        let access = start(&test);
        let verdicts = || ["User:admin", "User:alice", "User:bob"].map(|user| may_read(&access, user));
        let before = test.install(with_reader(Image::default(), "User:alice"));
        assert_eq!(verdicts(), [true, false, false]);
        access.apply_image(&before);
        assert_eq!(verdicts(), [true, true, false]);
        assert_eq!(test.core.metrics.counts.denials.get(), 3);
    }

    #[test]
    fn the_generation_changes_with_the_acls_and_with_nothing_else() {
        let test = TestCore::new(&WITH_AUTHORIZER);
        let access = start(&test);
        let apply =
            |image: &Image| (access.apply_image(&test.install(image.clone())), access.acl_generation());
        let mut image = with_reader(Image::default(), "User:alice");
        assert_eq!(apply(&image), (true, 1));
        image.set_index(5);
        assert_eq!(apply(&image), (false, 1));
        assert_eq!(apply(&with_reader(image, "User:bob")), (true, 2));
    }
}
