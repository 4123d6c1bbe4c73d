//! Which log directories are to get no new partitions.

use std::path::Path;

use super::Overrides;
use super::layers::Layers;

pub const CORDONED_DIRS: &str = "cordoned.log.dirs";
pub const EVERY_DIR: &str = "*";

impl Layers<'_> {
    pub fn is_cordoned(self, dir: &Path) -> bool {
        self.broker_value(CORDONED_DIRS).items().any(|item| item == EVERY_DIR || Path::new(item) == dir)
    }
}

/// By a broker's run-time settings, which are all that others know of it.
pub fn is_broker_cordoned(overrides: &Overrides) -> bool {
    overrides.get(CORDONED_DIRS).is_some_and(|dirs| dirs.trim() == EVERY_DIR)
}
