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
        match text(CLASS) {
            STANDARD => Ok(Some(Self {
                super_users: users.map(String::from).collect(),
                allows_without_acls: layers.broker_value(ALLOW_EVERYONE).boolean(),
            })),
            "" => {
                let idle =
                    [SUPER_USERS, ALLOW_EVERYONE].into_iter().filter(|&key| layers.fixed.contains_key(key));
                warnings
                    .extend(idle.map(|key| format!("{key} has no effect without {CLASS}: all is allowed")));
                Ok(None)
            }
            _ => Err(given.error(CLASS, format!("Java plug-ins are not supported; use {STANDARD}"))),
        }
    }
}
