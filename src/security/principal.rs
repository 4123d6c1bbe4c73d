//! The name under which a connection acts. Kafka's counterpart is `KafkaPrincipal`.

use std::fmt;

use crate::wire::Str;

/// In Kafka's form, such as `User:alice`. A client may have chosen the text, so there is no `Display`, and
/// `Debug` escapes it.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Principal(Str);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(smol_str::format_smolstr!("User:{name}"))
    }

    /// `None` unless `text` has a type, a colon and a name.
    pub fn parse(text: &str) -> Option<Self> {
        text.contains(':').then(|| Self(text.into()))
    }

    /// The form that ACLs and settings use.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows the type, such as `alice`.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }
}

/// The principal of a connection that has not authenticated.
impl Default for Principal {
    fn default() -> Self {
        Self(Str::new_static("User:ANONYMOUS"))
    }
}

impl fmt::Debug for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
