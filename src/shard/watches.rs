//! Reads on the owning core.
//!
//! A read that gets to the end of its partition stays on as a watch. The partition then reports each
//! append together with its file region, so a waiting fetch is answered after one hop, not three.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::fetches::Reports;
use super::hosted::{Handle, Hosted, State, disk_of};
use super::{Ask, ByCore, Responder, Shard};
use crate::metadata::PartitionId;
use crate::partition::{ColdLookup, Lookup, Marks, Position, Reach, Reading, Replica, Report};
use crate::runtime::{CoreId, Work};
use crate::session::{Question, SessionKey, Ticket};

/// How many reports one read is good for. It bounds what a busy partition spends on a slow or absent reader.
const REPORTS_PER_READ: u8 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Watcher {
    pub core: CoreId,
    pub session: SessionKey,
}

pub(super) type Watches = FxHashMap<Watcher, Watching>;

pub(super) struct Watching {
    ticket: Ticket,
    /// Its offset moves past what has been reported.
    position: Position,
    max_bytes: usize,
    reports_left: u8,
    /// The marks and the leader's epoch as of the last report.
    reported: Option<(Marks, i32)>,
}

/// One fetch's reads from one core, in the order of its answer.
pub struct Watch {
    pub watcher: Watcher,
    pub questions: Vec<Question>,
    pub max_bytes: usize,
}

impl Ask for Watch {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        let mut outbox = Outbox::new(shard, self.max_bytes);
        for Question { ticket, partition, position, max_bytes } in self.questions {
            let max_bytes = max_bytes.min(self.max_bytes);
            let mut watching =
                Watching { ticket, position, max_bytes, reports_left: REPORTS_PER_READ, reported: None };
            match shard.hosted(partition) {
                Ok(handle) => {
                    let Hosted { state, watches, .. } = &mut *handle.borrow_mut();
                    if outbox.serve(state, self.watcher, &mut watching) {
                        watches.insert(self.watcher, watching);
                    } else {
                        watches.remove(&self.watcher);
                    }
                }
                Err(code) => outbox.add(self.watcher, ticket, Report::Failed(code)),
            }
        }
        outbox.send();
    }
}

pub struct Unwatch {
    pub watcher: Watcher,
    pub partitions: Vec<PartitionId>,
}

impl Ask for Unwatch {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, _: Responder<()>) {
        for handle in self.partitions.into_iter().filter_map(|partition| shard.hosted(partition).ok()) {
            handle.borrow_mut().watches.remove(&self.watcher);
        }
    }
}

impl Shard {
    /// Tells these partitions' watchers what has changed, with one message to each core.
    pub(super) fn report<'a>(self: &Rc<Self>, handles: impl IntoIterator<Item = &'a Handle>) {
        let mut outbox = Outbox::new(self, usize::MAX);
        for handle in handles {
            let Hosted { state, watches, .. } = &mut *handle.borrow_mut();
            watches.retain(|&watcher, watching| outbox.serve(state, watcher, watching));
        }
        outbox.send();
    }
}

struct Outbox<'a> {
    shard: &'a Rc<Shard>,
    reports: ByCore<(SessionKey, Ticket, Report)>,
    /// Once a fetch's size limit is used up, further reads would be wasted.
    room: usize,
}

impl<'a> Outbox<'a> {
    fn new(shard: &'a Rc<Shard>, max_bytes: usize) -> Self {
        Self { shard, reports: ByCore::default(), room: max_bytes.max(1) }
    }

    /// Reports whatever is new to a watcher. Returns whether the watch goes on.
    fn serve(&mut self, state: &mut State, watcher: Watcher, watching: &mut Watching) -> bool {
        if let State::Opening = state {
            return true;
        }
        let report = match state.replica() {
            Err(code) => Report::Failed(code),
            Ok(replica) => match watching.look(replica, self.room > 0, self.shard.runtime.unix_ms()) {
                None => return true,
                Some(Lookup::Done(report)) => report,
                Some(Lookup::Cold(lookup)) => {
                    self.report_later(lookup, disk_of(replica), watcher, watching.ticket);
                    return false;
                }
            },
        };
        let goes_on = report.is_watched();
        self.add(watcher, watching.ticket, report);
        goes_on
    }

    fn add(&mut self, watcher: Watcher, ticket: Ticket, report: Report) {
        if let Report::Read(Reading { records: Some(run), .. }) = &report {
            self.room = self.room.saturating_sub(run.region.len);
        }
        self.reports.push(watcher.core, (watcher.session, ticket, report));
    }

    fn report_later(&self, lookup: ColdLookup, disk: Work, watcher: Watcher, ticket: Ticket) {
        let (shard, looked_up) = (self.shard.clone(), self.shard.runtime.offload(disk, move || lookup.run()));
        self.shard.spawn(async move {
            let report =
                looked_up.await.unwrap_or_else(|error| Report::Failed(super::storage::read_failed(&error)));
            shard.tell(watcher.core, Reports(vec![(watcher.session, ticket, report)]));
        });
    }

    fn send(self) {
        for (core, reports) in self.reports {
            self.shard.tell(core, Reports(reports));
        }
    }
}

impl Watching {
    /// `None` if nothing has changed since the last report.
    fn look(&mut self, replica: &Replica, has_room: bool, now_ms: i64) -> Option<Lookup> {
        let (marks, epoch) = (replica.marks(), replica.leader_epoch());
        match self.reported.replace((marks, epoch)) {
            Some(before) if before == (marks, epoch) => return None,
            // What was reported may have been deleted, or be for a leader that the reader does not know.
            Some((before, led)) if (before.log_start, led) != (marks.log_start, epoch) => {
                return Some(Lookup::Done(Report::Outdated));
            }
            Some(_) => {}
            None => {
                if let Err(report) = replica.check_position(self.position) {
                    return Some(Lookup::Done(report));
                }
            }
        }
        let offset = self.position.offset;
        if !has_room && (marks.log_start..marks.high_watermark).contains(&offset) {
            return Some(Lookup::Done(Report::Read(Reading { marks, records: None, reach: Reach::Behind })));
        }
        self.position.offset = offset.max(marks.high_watermark);
        self.reports_left -= 1;
        let at_end = if self.reports_left > 0 { Reach::Watched } else { Reach::Lapsed };
        Some(replica.read(offset, self.max_bytes, at_end, now_ms))
    }
}
