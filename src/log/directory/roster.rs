//! The list of directories that a node has formatted, kept beside its metadata log.
//!
//! A disk that is not mounted looks like a new one. Formatting it would start its partitions again from
//! offset zero, so a directory on this list that has lost its identity counts as failed instead.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::log::home::optional;
use crate::runtime::Disk;

pub struct Roster {
    file: PathBuf,
    lines: Vec<u8>,
}

impl Roster {
    pub fn read(disk: &dyn Disk, metadata_dir: &Path) -> io::Result<Self> {
        let file = metadata_dir.join("millrace.directories");
        Ok(Self { lines: optional(disk.read(&file))?.unwrap_or_default(), file })
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.lines.split(|&byte| byte == b'\n').any(|line| line == path.as_os_str().as_bytes())
    }

    /// Why a listed directory that is empty is not used.
    pub fn emptied(&self) -> io::Error {
        io::Error::other(format!(
            "it was in use before and is now empty; mount its disk or, if that was replaced, remove its line from {:?}",
            self.file
        ))
    }

    pub fn write<'a>(self, disk: &dyn Disk, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        let lines: Vec<u8> =
            paths.flat_map(|path| path.as_os_str().as_bytes().iter().chain(b"\n")).copied().collect();
        if lines == self.lines { Ok(()) } else { disk.replace(&self.file, &lines) }
    }
}
