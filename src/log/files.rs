//! Copying and removing files. All of it blocks.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;

use super::LogDir;
use super::partition_dir::optional;
use crate::runtime::{Disk, File};

const BUFFER: u64 = 1 << 20;

/// Writes `range` of one file to another, at `position`.
pub fn copy_bytes(from: &dyn File, range: Range<u64>, to: &dyn File, position: u64) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER.min(range.end.saturating_sub(range.start)) as usize];
    for start in range.clone().step_by(BUFFER as usize) {
        let part = &mut buffer[..BUFFER.min(range.end - start) as usize];
        from.read_at(start, part)?;
        to.write_at(position + start - range.start, &[IoSlice::new(part)])?;
    }
    Ok(())
}

/// Makes a synced file in `target` of all that another holds from `position` on.
pub fn copy_file(target: &LogDir, from: &Path, position: u64, to: &Path) -> io::Result<()> {
    let from = target.disk().open(from)?;
    let to = target.disk().create(to)?;
    copy_bytes(&*from, position..from.size()?, &*to, 0)?;
    target.check_sync(to.sync())
}

/// Removes a directory and its files, if it is there. Anything nested is somebody else's, and is not
/// followed.
pub fn remove_flat(disk: &dyn Disk, directory: &Path) -> io::Result<()> {
    for entry in optional(disk.list(directory))?.unwrap_or_default() {
        let path = directory.join(&entry.name);
        let removed = disk.remove_file(&path);
        optional(removed.or_else(|error| if entry.is_dir { disk.remove_dir(&path) } else { Err(error) }))?;
    }
    optional(disk.remove_dir(directory)).map(drop)
}
