//! How far a log has been compacted.
//!
//! The file is in the partition's own directory, so it moves and goes with it. It is written after the
//! work that it describes is durable, and is made durable itself: the next pass may remove markers below it,
//! and then it alone says that a producer snapshot's transactions there are gone.

use std::io;

use crate::log::home::{PartitionDir, optional};

const FILE_NAME: &str = "cleaner-checkpoint";
const VERSION: &str = "0";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CleanerCheckpoint {
    /// Before this offset, no key occurs twice.
    pub first_dirty: i64,
    /// When all the tombstones before `first_dirty` will have passed their horizons.
    pub tombstones_due_ms: Option<i64>,
}

impl CleanerCheckpoint {
    /// `None` if the file is missing or damaged.
    pub fn read(home: &PartitionDir) -> io::Result<Option<Self>> {
        let bytes = optional(home.disk().read(&home.path.join(FILE_NAME)))?;
        Ok(bytes.and_then(|bytes| Self::parse(str::from_utf8(&bytes).ok()?)))
    }

    pub fn write(&self, home: &PartitionDir) -> io::Result<()> {
        let text = format!("{VERSION}\n{} {}\n", self.first_dirty, self.tombstones_due_ms.unwrap_or(-1));
        let _inside = home.pin()?;
        let path = home.path.join(FILE_NAME);
        let temporary = path.with_added_extension("tmp");
        home.sync(&*home.disk().write(&temporary, text.as_bytes())?)?;
        home.disk().rename(&temporary, &path)?;
        home.sync_names()
    }

    /// Durably, for a file that claims more than its log holds, and would soon seem right.
    pub fn remove(home: &PartitionDir) -> io::Result<()> {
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
