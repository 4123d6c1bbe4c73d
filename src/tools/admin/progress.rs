//! Reports how far the moves have come, and how long the rest will take.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::text::{say, size, span};

const LINE_INTERVAL: Duration = Duration::from_secs(2);
/// How many lines the rate looks back over.
const WINDOW: usize = 15;

#[derive(Default)]
pub struct MoveProgress {
    /// The time and the bytes copied at each of the last lines.
    lines: VecDeque<(Instant, u64)>,
}

/// How much is done, of how much.
pub type Part<T> = (T, T);

impl MoveProgress {
    pub fn finish(moves: usize) {
        if moves > 0 {
            say(format_args!("{moves} of {moves} moves done"));
        }
    }

    /// A line to show, if one is due.
    pub fn line(
        &mut self,
        now: Instant,
        (moved, moves): Part<usize>,
        (copied, bytes): Part<u64>,
    ) -> Option<String> {
        if self.lines.back().is_some_and(|&(last, _)| now < last + LINE_INTERVAL) {
            return None;
        }
        let rate = self
            .lines
            .front()
            .map(|&(then, before)| copied.saturating_sub(before) as f64 / (now - then).as_secs_f64());
        if self.lines.len() == WINDOW {
            self.lines.pop_front();
        }
        self.lines.push_back((now, copied));
        let outlook = match rate {
            None => String::new(),
            Some(0.0) => ", no progress of late".into(),
            Some(rate) => {
                let left = (bytes.saturating_sub(copied) as f64 / rate).ceil();
                format!(", {}/s, about {} left", size(rate as u64), span(left as u64))
            }
        };
        Some(format!("{moved} of {moves} moves done, {} of {} copied{outlook}", size(copied), size(bytes)))
    }
}
