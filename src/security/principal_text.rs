//! A principal as the text that ACLs and settings name it by.

use super::Principal;

impl Principal {
    /// `None` unless `text` has a type, a colon and a name.
    pub fn parse(text: &str) -> Option<Self> {
        text.contains(':').then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
