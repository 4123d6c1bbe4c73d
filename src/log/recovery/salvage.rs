//! Salvages the records above the recovery point, when corruption below it has ended the scan of their
//! segment.
//!
//! Those records may have been synced and acknowledged. They are copied to a segment of their own, which is
//! then checked like any other. The corrupt file stays as it is.

use std::io;
use std::ops::Range;

use tracing::warn;

use super::LogLoader;
use crate::log::files::copy_bytes;
use crate::log::names::FileKind;
use crate::log::scan::{ReadMode, ScanError, Scanner};
use crate::log::segment::{MAX_RELATIVE, Segment};

/// A valid batch beyond the corruption.
#[derive(Clone, Copy)]
struct SalvageStart {
    offset: i64,
    position: u64,
}

impl LogLoader<'_> {
    /// Returns the base offset of the new segment, if there is anything to save below `next`.
    pub(super) fn salvage(&self, corrupt: &Segment, file_size: u64, next: i64) -> io::Result<Option<i64>> {
        let Some(SalvageStart { offset, position }) =
            find_salvage_start(corrupt, file_size, self.keep_below..next)?
        else {
            return Ok(None);
        };
        let partition_dir = self.partition_dir;
        let unfinished = self.partition_dir.file(FileKind::Cleaned, offset);
        let copy = partition_dir.disk().create(&unfinished)?;
        if let Err(error) = copy_bytes(&*corrupt.file, position..file_size, &*copy, 0) {
            return partition_dir.remove(FileKind::Cleaned, offset).and(Err(error));
        }
        partition_dir.sync(&*copy)?;
        partition_dir.disk().rename(&unfinished, &partition_dir.file(FileKind::Log, offset))?;
        partition_dir.sync_names()?;
        warn!(file = ?partition_dir.file(FileKind::Log, offset), "copied the records beyond the damage to a new segment");
        Ok(Some(offset))
    }
}

/// Finds the valid batch after the corruption from which the offsets in `wanted` go on.
fn find_salvage_start(
    corrupt: &Segment,
    file_size: u64,
    wanted: Range<i64>,
) -> io::Result<Option<SalvageStart>> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let plausible = corrupt.base..=corrupt.base + MAX_RELATIVE;
    let mut scanner = Scanner::new(&*corrupt.file, corrupt.size, file_size, ReadMode::Blocking);
    let mut found: Option<SalvageStart> = None;
    while scanner.position() < file_size {
        let Some(header) =
            scanner.header_if_valid()?.filter(|header| plausible.contains(&header.base_offset))
        else {
            scanner.skip_byte();
            continue;
        };
        match scanner.batch(&header).map(drop) {
            Err(ScanError::Io(error)) => return Err(error),
            Err(ScanError::Corrupt { .. }) => scanner.skip_byte(),
            Ok(()) => {
                // No CRC covers a base offset. So the batch at which the scan failed is not trusted, and nor
                // is one that a lower offset follows.
                let here = SalvageStart { offset: header.base_offset, position: scanner.position() };
                let is_wanted = here.position > corrupt.size && wanted.contains(&here.offset);
                found = found.filter(|start| start.offset < here.offset).or(is_wanted.then_some(here));
                if found.is_some_and(|start| start.offset == wanted.start) {
                    break;
                }
                scanner.advance(&header);
            }
        }
    }
    Ok(found)
}
