//! Making records durable as soon as possible, for acknowledgements that wait for it: through the journal, or by
//! a sync of the log's own segments.

use std::io;
use std::sync::Arc;

use smallvec::SmallVec;

use super::partition_dir::PartitionDir;
use super::segment::Segment;
use super::{DurableOffset, Log};
use crate::runtime::File;

/// Where a log ended at some moment.
#[derive(Debug, Clone, Copy)]
pub(super) struct TailPosition {
    offset: i64,
    base: i64,
    position: u64,
}

impl TailPosition {
    pub fn of(active: &Segment) -> Self {
        Self { offset: active.end, base: active.base, position: active.size }
    }
}

pub(super) struct SyncState {
    /// Where the durable records end, if its offset is the durable offset. After a recovery it may not be.
    durable_end: TailPosition,
    /// The era and the segment of the last entry in the journal.
    pub journaled: Option<(u64, i64)>,
    /// Whether the last sync went through the journal, and no flush has ended since.
    pub is_journaled: bool,
    /// The files of segments that a flush is deleting before they were durable. Until it has, recovery would cut the
    /// log where they are torn.
    pub deleted: Vec<Arc<dyn File>>,
}

impl SyncState {
    pub fn new(active: &Segment) -> Self {
        Self {
            durable_end: TailPosition::of(active),
            journaled: None,
            is_journaled: false,
            deleted: Vec::new(),
        }
    }
}

/// How far a sync that is under way makes its log durable.
pub struct SyncPoint {
    partition_dir: Arc<PartitionDir>,
    end: TailPosition,
    is_journaled: bool,
}

/// A job that syncs the records alone. Recovery can rebuild the indexes and snapshots, so the recovery point stays
/// where it is.
pub struct DataSync {
    point: SyncPoint,
    files: SmallVec<[Arc<dyn File>; 2]>,
    durable_name: Option<i64>,
}

impl DataSync {
    /// Blocks. Pass both parts to [`Log::synced`].
    pub fn run(self) -> (SyncPoint, io::Result<()>) {
        let outcome = self.sync_all();
        (self.point, outcome)
    }

    fn sync_all(&self) -> io::Result<()> {
        let partition_dir = &self.point.partition_dir;
        let _pinned = partition_dir.pin()?;
        self.files.iter().try_for_each(|file| partition_dir.sync(&**file))?;
        // Only the first sync of each segment has a name to make durable.
        if self.durable_name != Some(self.point.end.base) {
            partition_dir.sync_names()?;
        }
        if self.durable_name.is_none() { partition_dir.sync_identity() } else { Ok(()) }
    }
}

impl Log {
    pub fn is_durable(&self) -> bool {
        self.durable.0 >= self.active.end
    }

    /// What it takes to make everything so far durable without the journal. `None` if it already is.
    pub fn sync(&self) -> Option<DataSync> {
        let files = self.unsynced().map(|(segment, _)| &segment.file).chain(&self.syncs.deleted);
        (!self.is_durable()).then(|| DataSync {
            point: SyncPoint { is_journaled: false, ..self.sync_point() },
            files: files.cloned().collect(),
            durable_name: self.durable_name,
        })
    }

    /// Makes everything so far durable. Blocks.
    pub fn sync_now(&mut self) -> io::Result<()> {
        self.sync().map(DataSync::run).map_or(Ok(()), |(point, outcome)| self.synced(point, outcome))
    }

    /// Takes the outcome of a sync, or of a write to the journal.
    pub fn synced(&mut self, point: SyncPoint, outcome: io::Result<()>) -> io::Result<()> {
        if !self.is_same_generation(&point.partition_dir) {
            return Ok(());
        }
        outcome.and_then(|()| self.dir().check())?;
        self.advance_durable(point.end);
        self.durable_name = self.durable_name.max((!point.is_journaled).then_some(point.end.base));
        self.syncs.is_journaled = point.is_journaled;
        self.assert_offsets();
        Ok(())
    }

    pub(super) fn advance_durable(&mut self, end: TailPosition) {
        if end.offset >= self.durable.0 {
            self.durable = DurableOffset(end.offset);
            self.syncs.durable_end = end;
        }
    }

    pub(super) fn sync_point(&self) -> SyncPoint {
        SyncPoint {
            partition_dir: self.partition_dir.clone(),
            end: TailPosition::of(&self.active),
            is_journaled: true,
        }
    }

    /// The segments with records that are not durable, each with a position before which it has none.
    pub(super) fn unsynced(&self) -> impl Iterator<Item = (&Segment, u64)> {
        let TailPosition { offset, base, position } = self.syncs.durable_end;
        let is_known = move |segment: &Segment| offset == self.durable.0 && base == segment.base;
        self.segments_from(self.durable.0)
            .map(move |segment| (segment, if is_known(segment) { position } else { 0 }))
    }
}
