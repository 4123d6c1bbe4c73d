//! Saving the records past the recovery point, when damage below it has ended the walk over their segment.
//!
//! They may have been synced and acknowledged. They are copied to a segment of their own, which is then
//! checked like any other. The damaged file stays as it is.

use std::io;
use std::ops::Range;

use tracing::warn;

use super::LogLoader;
use crate::log::files::copy_bytes;
use crate::log::names::FileKind;
use crate::log::scan::{ReadMode, ScanError, Scanner};
use crate::log::segment::{MAX_RELATIVE, Segment};

/// A sound batch beyond the damage.
#[derive(Clone, Copy)]
struct SalvageStart {
    offset: i64,
    position: u64,
}

impl LogLoader<'_> {
    /// Returns the base offset of the new segment, if there is anything to save below `next`.
    pub(super) fn salvage(&self, damaged: &Segment, file_size: u64, next: i64) -> io::Result<Option<i64>> {
        let Some(SalvageStart { offset, position }) =
            find_salvage_start(damaged, file_size, self.keep_below..next)?
        else {
            return Ok(None);
        };
        let (home, unfinished) = (self.home, self.home.file(FileKind::Cleaned, offset));
        let copy = home.disk().create(&unfinished)?;
        if let Err(error) = copy_bytes(&*damaged.file, position..file_size, &*copy, 0) {
            return home.remove(FileKind::Cleaned, offset).and(Err(error));
        }
        home.sync(&*copy)?;
        home.disk().rename(&unfinished, &home.file(FileKind::Log, offset))?;
        home.sync_names()?;
        warn!(file = ?home.file(FileKind::Log, offset), "copied the records beyond the damage to a new segment");
        Ok(Some(offset))
    }
}

/// The sound batch after the fault from which the offsets in `wanted` go on.
fn find_salvage_start(
    damaged: &Segment,
    file_size: u64,
    wanted: Range<i64>,
) -> io::Result<Option<SalvageStart>> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let plausible = damaged.base..=damaged.base + MAX_RELATIVE;
    let mut scanner = Scanner::new(&*damaged.file, damaged.size, file_size, ReadMode::Blocking);
    let mut found: Option<SalvageStart> = None;
    while scanner.position() < file_size {
        let Some(header) = scanner.header_if_valid()?.filter(|it| plausible.contains(&it.base_offset)) else {
            scanner.skip_byte();
            continue;
        };
        match scanner.batch(&header).map(drop) {
            Err(ScanError::Io(error)) => return Err(error),
            Err(ScanError::Corrupt { .. }) => scanner.skip_byte(),
            Ok(()) => {
                // No CRC covers a base offset, so one is not believed at the fault, or if a later one is lower.
                let here = SalvageStart { offset: header.base_offset, position: scanner.position() };
                let is_wanted = here.position > damaged.size && wanted.contains(&here.offset);
                found = found.filter(|it| it.offset < here.offset).or(is_wanted.then_some(here));
                if found.is_some_and(|it| it.offset == wanted.start) {
                    break;
                }
                scanner.advance(&header);
            }
        }
    }
    Ok(found)
}
