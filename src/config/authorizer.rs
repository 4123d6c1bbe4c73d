//! The settings that switch ACLs on, and say who is exempt from them. Kafka reads them in `StandardAuthorizer`
//! (KIP-801).

use std::collections::BTreeSet;

use super::declare::{boolean, settings, text};
use super::error::ConfigError;
use super::given::Given;
use super::layers::{Layers, Values};
use super::value::quote;

const STANDARD: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

settings! {
    pub struct AuthorizerSwitch {
        /// org.apache.kafka.metadata.authorizer.StandardAuthorizer switches ACLs on. Set it on every node.
        class: String = text("authorizer.class.name").default("");
    }
}

settings! {
    #[derive(Debug, Clone, Default)]
    pub struct AuthorizerConfig {
        /// Principals that may do anything, with semicolons between them, as in User:admin;User:node.
        pub super_users: BTreeSet<String> = text("super.users")
            .check(check_principals)
            .internal()
            .sensitive()
            .map(|list| principals(&list).map(String::from).collect());
        /// Whether a resource that has no ACL is open to everybody.
        pub allows_without_acls: bool =
            boolean("allow.everyone.if.no.acl.found").default("false").internal().sensitive();
    }
}

impl AuthorizerConfig {
    /// `None` leaves everything open to everybody.
    pub(super) fn new(
        given: &Given,
        layers: Layers<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, ConfigError> {
        const CLASS: &str = AuthorizerSwitch::class.name;
        let config = Self::read(layers);
        let needs_authorizer = |setting| {
            given.error(setting, format!("everybody may do anything until {CLASS} is {STANDARD}; set that"))
        };
        match AuthorizerSwitch::read(layers).class.as_str() {
            STANDARD => Ok(Some(config)),
            "" if config.allows_without_acls => {
                warnings.push(format!("ACLs have no effect without {CLASS}: all is allowed"));
                Ok(None)
            }
            "" if layers.is_set(Self::allows_without_acls) => {
                Err(needs_authorizer(Self::allows_without_acls))
            }
            "" if !config.super_users.is_empty() => Err(needs_authorizer(Self::super_users)),
            "" => Ok(None),
            _ => Err(given
                .error(AuthorizerSwitch::class, format!("Java plug-ins are not supported; use {STANDARD}"))),
        }
    }
}

fn principals(list: &str) -> impl Iterator<Item = &str> {
    list.split(';').map(str::trim).filter(|principal| !principal.is_empty())
}

fn check_principals(list: &str) -> Result<(), String> {
    match principals(list).find(|principal| !principal.contains(':')) {
        Some(bad) => Err(format!("{} is not a principal; write User:NAME, with ; between two", quote(bad))),
        None => Ok(()),
    }
}
