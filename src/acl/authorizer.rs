//! Decides whether a requester may perform an operation on a resource. Kafka's counterpart is
//! `StandardAuthorizerData`.

use super::hosts::includes;
use super::{Operation, Requester, Resource};
use crate::config::AuthorizerConfig;
use crate::metadata::{AclPattern, Acls, PatternType, Permission, ResourceType, WILDCARD};

const EVERY_USER: &str = "User:*";

#[derive(Clone, Copy)]
pub struct Authorizer<'a> {
    pub config: &'a AuthorizerConfig,
    /// `None` while this node's ACLs may be out of date. Only super users are allowed then.
    pub acls: Option<&'a Acls>,
}

impl Authorizer<'_> {
    pub fn allows(self, who: &Requester, operation: Operation, resource: Resource<'_>) -> bool {
        if self.config.super_users.contains(who.principal.as_str()) {
            return true;
        }
        let Some(acls) = self.acls else { return false };
        let mut has_acls = false;
        let mut is_allowed = false;
        for pattern in acls.covering(resource.kind(), resource.name()) {
            match verdict(pattern, who, operation) {
                Some(Permission::Deny) => return false,
                verdict => is_allowed |= verdict.is_some(),
            }
            has_acls = true;
        }
        is_allowed || !has_acls && self.config.allows_without_acls
    }

    /// True for a super user, and for all in a cluster that is open until it has its first ACL.
    pub fn allows_everything(self, who: &Requester) -> bool {
        let has_none = self.acls.is_some_and(|acls| acls.patterns().next().is_none());
        self.config.super_users.contains(who.principal.as_str())
            || has_none && self.config.allows_without_acls
    }

    /// Whether there could be a topic that `who` may write to (KIP-679). This can look at every pattern.
    pub fn allows_some_write(self, who: &Requester) -> bool {
        // Only a wildcard matches the empty name, so that name stands for the topics that no other ACL names.
        if self.allows(who, Operation::Write, Resource::Topic("")) {
            return true;
        }
        let Some(acls) = self.acls else { return false };
        let says = |pattern, permission| verdict(pattern, who, Operation::Write) == Some(permission);
        let is_overruled = |granted: AclPattern<'_>| {
            // A denial of one literal name does not cancel a grant for a whole prefix.
            let is_as_wide = |other: &AclPattern<'_>| {
                granted.pattern_type == PatternType::Literal
                    || other.pattern_type == PatternType::Prefixed
                    || other.name == WILDCARD
            };
            let mut wider = acls.covering(ResourceType::Topic, granted.name).filter(is_as_wide);
            wider.any(|other| verdict(other, who, Operation::Write) == Some(Permission::Deny))
        };
        let mut of_topics = acls.patterns().filter(|pattern| pattern.resource_type == ResourceType::Topic);
        of_topics.any(|pattern| says(pattern, Permission::Allow) && !is_overruled(pattern))
    }
}

/// What one pattern's entries say. A denial outweighs any grant.
fn verdict(pattern: AclPattern<'_>, who: &Requester, asked: Operation) -> Option<Permission> {
    let entries = pattern.entries_of(who.principal.as_str()).chain(pattern.entries_of(EVERY_USER));
    let relevant = entries.filter(|entry| {
        let is_implied = entry.permission == Permission::Allow && implies(entry.operation, asked);
        (entry.operation == asked || entry.operation == Operation::All || is_implied)
            && includes(&entry.host, who.host)
    });
    relevant.map(|entry| entry.permission).min_by_key(|&permission| permission == Permission::Allow)
}

fn implies(granted: Operation, asked: Operation) -> bool {
    use Operation::*;
    matches!((granted, asked), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
}
