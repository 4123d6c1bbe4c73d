//! The name under which a connection acts.

use std::fmt;

use crate::wire::Str;

/// In Kafka's form, such as `User:alice`. The other end may have chosen the text, so only `Debug` prints it.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Principal(pub(super) Str);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(smol_str::format_smolstr!("User:{name}"))
    }

    /// What follows the type, such as `alice`.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }
}

/// Whoever has not logged in.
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
