//! Which denials get a line in the log.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: usize = 50;

/// Each distinct denial is logged once in a window, so that a client that retries hides no other.
#[derive(Default)]
pub struct DenialLog {
    window_start: Option<Instant>,
    logged: Vec<u64>,
    omitted: u64,
}

impl DenialLog {
    /// `None` if the denial is not to be logged. Otherwise, how many were omitted since the last line.
    pub fn admit(&mut self, denial: impl Hash, now: Instant) -> Option<u64> {
        if self.window_start.is_none_or(|start| now >= start + WINDOW) {
            self.window_start = Some(now);
            self.logged.clear();
        }
        let digest = (self.logged.len() < LINES_PER_WINDOW).then(|| FxBuildHasher.hash_one(denial));
        let Some(digest) = digest.filter(|digest| !self.logged.contains(digest)) else {
            self.omitted += 1;
            return None;
        };
        self.logged.push(digest);
        Some(std::mem::take(&mut self.omitted))
    }
}
