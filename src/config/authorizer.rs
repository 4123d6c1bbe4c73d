//! The settings that switch ACLs on, and say whom they do not bind.

use std::collections::BTreeSet;

use super::error::ConfigError;
use super::given::Given;
use super::layers::Layers;
use super::setting::{Value, quote};

const CLASS: &str = "authorizer.class.name";
const SUPER_USERS: &str = "super.users";
const ALLOW_EVERYONE: &str = "allow.everyone.if.no.acl.found";
const STANDARD: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[derive(Debug, Clone, Default)]
pub struct AuthorizerConfig {
    /// Principals, such as `User:admin`.
    pub super_users: BTreeSet<String>,
    /// Whether a resource that no ACL is about is open to all.
    pub allows_without_acls: bool,
}

impl AuthorizerConfig {
    /// `None` leaves everything open to everybody.
    pub(super) fn new(
        given: &Given,
        layers: Layers<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, ConfigError> {
        let text = |name| layers.broker_value(name).optional().map_or("", Value::text);
        let users = text(SUPER_USERS).split(';').map(str::trim).filter(|user| !user.is_empty());
        if let Some(user) = users.clone().find(|user| !user.contains(':')) {
            let problem = format!("{} is not a principal; write User:NAME, with ; between two", quote(user));
            return Err(given.error(SUPER_USERS, problem));
        }
        let needs_authorizer = |key| {
            given.error(key, format!("everybody may do anything until {CLASS} is {STANDARD}; set that"))
        };
        match text(CLASS) {
            STANDARD => Ok(Some(Self {
                super_users: users.map(String::from).collect(),
                allows_without_acls: layers.broker_value(ALLOW_EVERYONE).boolean(),
            })),
            "" if layers.broker_value(ALLOW_EVERYONE).boolean() => {
                warnings.push(format!("ACLs have no effect without {CLASS}: all is allowed"));
                Ok(None)
            }
            "" if layers.fixed.contains_key(ALLOW_EVERYONE) => Err(needs_authorizer(ALLOW_EVERYONE)),
            "" if users.clone().next().is_some() => Err(needs_authorizer(SUPER_USERS)),
            "" => Ok(None),
            _ => Err(given.error(CLASS, format!("Java plug-ins are not supported; use {STANDARD}"))),
        }
    }
}
