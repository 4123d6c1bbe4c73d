//! How far a log has been compacted.
//!
//! The file is in the partition's own directory, so it moves and goes with it. It is not synced: it is
//! written only after the work that it describes is durable, and losing it only repeats that work.

use std::io;

use crate::log::home::{Home, optional};

const FILE_NAME: &str = "cleaner-checkpoint";
const VERSION: &str = "0";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// Before this offset, no key occurs twice.
    pub first_dirty: i64,
    /// When all the tombstones before `first_dirty` will have passed their horizons.
    pub tombstones_due_ms: Option<i64>,
}

impl Checkpoint {
    /// `None` if the file is missing or damaged.
    pub fn read(home: &Home) -> io::Result<Option<Self>> {
        let bytes = optional(home.disk().read(&home.path.join(FILE_NAME)))?;
        Ok(bytes.and_then(|bytes| Self::parse(str::from_utf8(&bytes).ok()?)))
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        let text = format!("{VERSION}\n{} {}\n", self.first_dirty, self.tombstones_due_ms.unwrap_or(-1));
        let _inside = home.enter()?;
        home.disk().write(&home.path.join(FILE_NAME), text.as_bytes()).map(drop)
    }

    /// Durably, for a file that claims more than its log holds, and would soon seem right.
    pub fn remove(home: &Home) -> io::Result<()> {
        home.disk().remove_file(&home.path.join(FILE_NAME))?;
        home.sync_names()
    }

    fn parse(text: &str) -> Option<Self> {
        let (VERSION, line) = text.strip_suffix('\n')?.split_once('\n')? else { return None };
        let (first_dirty, due) = line.split_once(' ')?;
        let due: i64 = due.parse().ok()?;
        Some(Self { first_dirty: first_dirty.parse().ok()?, tombstones_due_ms: (due >= 0).then_some(due) })
    }
}
