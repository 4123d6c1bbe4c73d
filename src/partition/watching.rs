//! A reader's place in a partition, kept so that it can be told of whatever follows.

use super::{Lookup, Marks, Position, Reach, Reader, Reading, Replica, Report};

/// How many reports one read is good for. It bounds what a busy partition spends on a slow or absent reader.
const REPORTS_PER_READ: u8 = 16;

pub struct Watching {
    pub reader: Reader,
    /// Its offset moves past what has been reported.
    position: Position,
    max_bytes: usize,
    reports_left: u8,
    reported: Option<View>,
}

/// What a reader can see of a replica.
#[derive(Clone, Copy, PartialEq, Eq)]
struct View {
    marks: Marks,
    end: i64,
    leader_epoch: i32,
}

impl View {
    /// If not, what was reported may have been deleted, or be from a leader that the reader does not know.
    fn extends(self, before: Self) -> bool {
        (self.marks.log_start, self.leader_epoch) == (before.marks.log_start, before.leader_epoch)
            && self.end >= before.end
    }
}

impl Watching {
    pub fn new(reader: Reader, position: Position, max_bytes: usize) -> Self {
        Self { reader, position, max_bytes, reports_left: REPORTS_PER_READ, reported: None }
    }

    pub fn has_reported(&self) -> bool {
        self.reported.is_some()
    }

    /// Makes the next look tell the reader to ask again.
    pub fn defer(&mut self) {
        self.reported = Some(View { marks: Marks::UNKNOWN, end: -1, leader_epoch: -1 });
    }

    pub fn has_records_in(&self, replica: &Replica) -> bool {
        (replica.marks().log_start..replica.end_for(self.reader)).contains(&self.position.offset)
    }

    /// `None` if nothing has changed since the last report.
    pub fn look(&mut self, replica: &Replica, has_room: bool, now_ms: i64) -> Option<Lookup> {
        let (marks, end) = (replica.marks(), replica.end_for(self.reader));
        let view = View { marks, end, leader_epoch: replica.leader_epoch() };
        match self.reported.replace(view) {
            Some(before) if before == view => return None,
            Some(before) if !view.extends(before) => return Some(Lookup::Done(Report::Outdated)),
            Some(_) if replica.withholds_from(self.reader) => return Some(Lookup::Done(Report::Outdated)),
            // A follower asks again after any records, to say that it has them.
            Some(before) if self.reader.is_follower() && end > before.end => self.reports_left = 1,
            Some(_) => {}
            None => {
                if let Err(report) = replica.check_position(self.reader, self.position) {
                    return Some(Lookup::Done(report));
                }
            }
        }
        if !has_room && self.has_records_in(replica) {
            return Some(Lookup::Done(Report::Read(Reading {
                marks,
                end,
                records: None,
                aborted: Vec::new(),
                reach: Reach::Behind,
            })));
        }
        let from = self.position;
        self.position.offset = from.offset.max(end);
        self.reports_left -= 1;
        let at_end = if self.reports_left > 0 { Reach::Watched } else { Reach::Lapsed };
        Some(match self.reader {
            Reader::Follower(_) => replica.read_to_copy(from, self.max_bytes, at_end, now_ms),
            consumer => replica.read(consumer, from.offset, self.max_bytes, at_end, now_ms),
        })
    }
}
