//! Limits the topics that a pattern matches to those that its subscribers are authorized to describe.
//!
//! Members' principals are not stored, so a new coordinator learns them from the next heartbeats.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::ConsumerGroup;
use crate::acl::{Authorizer, Operation, Requester, Resource};
use crate::config::AuthorizerConfig;
use crate::metadata::Image;
use crate::wire::Str;

/// The known subscribers of each pattern. There are none without an authorizer.
pub type PatternSubscribers = BTreeMap<Str, BTreeSet<Requester>>;

/// What a search needs to leave out unauthorized topics.
#[derive(Debug)]
pub struct PatternAuthorizer {
    pub authorizer: Arc<AuthorizerConfig>,
    pub subscribers: PatternSubscribers,
}

impl PatternAuthorizer {
    /// Whether every subscriber of `pattern` may describe `topic`. All must, because they share one list of
    /// matches.
    pub fn allows(&self, image: &Image, pattern: &str, topic: &str) -> bool {
        let rules = Authorizer { config: &self.authorizer, acls: Some(image.acls()) };
        let may_describe = |who| rules.allows(who, Operation::Describe, Resource::Topic(topic));
        self.subscribers.get(pattern).is_some_and(|requesters| requesters.iter().all(may_describe))
    }

    /// Hashes everything that [`Self::allows`] depends on.
    pub fn fingerprint(&self, image: &Image, hasher: &mut impl Hasher) {
        (&self.subscribers, image.acls()).hash(hasher);
    }
}

impl ConsumerGroup {
    pub(super) fn note_requester(&mut self, id: &Str, requester: &Requester) {
        let has_pattern = self.members.get(id).is_some_and(|member| member.metadata.pattern().is_some());
        if has_pattern && self.subscriptions.requesters.get(id) != Some(requester) {
            self.subscriptions.requesters.insert(id.clone(), requester.clone());
            self.subscriptions.invalidate();
        }
    }

    /// Each pattern's current subscribers. Also forgets the principals of members that have left.
    pub(super) fn current_subscribers(&mut self) -> PatternSubscribers {
        let mut subscribers = PatternSubscribers::new();
        self.subscriptions.requesters.retain(|id, requester| {
            let pattern = self.members.get(id).and_then(|member| member.metadata.pattern());
            pattern
                .map(|pattern| subscribers.entry(pattern.clone()).or_default().insert(requester.clone()))
                .is_some()
        });
        subscribers
    }
}
