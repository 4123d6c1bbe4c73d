//! The list of a node's log directories. Every directory keeps a copy of the list.
//!
//! A disk that is not mounted looks like a new one. Formatting it would start its partitions again from
//! offset zero, so a listed directory without `meta.properties` is not used.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::identity::DirErrorKind;
use super::meta::MetaProperties;
use super::{LogDir, is_out_of_space, metadata_log};
use crate::log::partition_dir::optional;
use crate::runtime::Disk;

const FILE: &str = "millrace.directories";
/// Starts the line that says where the metadata log was last kept.
const METADATA_KEY: &[u8] = b"metadata.log.dir=";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct DirectoryList {
    /// The authoritative copy, so that an operator has only one file to change.
    file: PathBuf,
    paths: Vec<PathBuf>,
    pub metadata_dir: Option<PathBuf>,
}

impl DirectoryList {
    /// Reads the copy in `metadata_dir` or, if that directory is empty, the first other copy.
    pub fn read(disk: &dyn Disk, paths: &[PathBuf], metadata_dir: &Path) -> io::Result<Self> {
        let is_formatted = |path: &&Path| MetaProperties::read(disk, path).is_ok_and(|meta| meta.is_some());
        let others = paths.iter().map(PathBuf::as_path).filter(|&path| path != metadata_dir);
        let others: Vec<_> = others.filter(is_formatted).collect();
        let copy = others.iter().find_map(|path| Self::read_copy(disk, path).ok()?);
        Ok(match (Self::read_copy(disk, metadata_dir)?, copy, others.first()) {
            (Some(own), ..) => own,
            (None, copy, _) if is_formatted(&metadata_dir) => {
                Self { metadata_dir: copy.and_then(|copy| copy.metadata_dir), ..Self::default() }
            }
            (None, Some(copy), _) => copy,
            // Format 1 kept the only copy beside the metadata log, so that is the directory that is missing.
            (None, None, Some(other)) if !others.iter().any(|path| metadata_log::is_in(disk, path)) => {
                Self { file: other.join(FILE), paths: vec![metadata_dir.into()], metadata_dir: None }
            }
            (None, None, _) => Self::default(),
        })
    }

    fn read_copy(disk: &dyn Disk, dir: &Path) -> io::Result<Option<Self>> {
        let file = dir.join(FILE);
        Ok(optional(disk.read(&file))?.map(|bytes| Self::parse(file, &bytes)))
    }

    fn parse(file: PathBuf, bytes: &[u8]) -> Self {
        let mut directory_list = Self { file, ..Self::default() };
        for line in bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match line.strip_prefix(METADATA_KEY) {
                Some(path) => directory_list.metadata_dir = Some(OsStr::from_bytes(path).into()),
                None => directory_list.paths.push(OsStr::from_bytes(line).into()),
            }
        }
        directory_list
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.paths.iter().any(|listed| listed == path)
    }

    /// Why a listed directory that is empty is not used.
    pub fn unexpectedly_empty(&self) -> DirErrorKind {
        DirErrorKind::UnexpectedlyEmpty(self.file.clone())
    }

    /// Brings the copy in `dir` up to date. A full disk must not keep a node down, so its copy is left for a
    /// later start.
    pub fn write(dir: &LogDir, paths: &[PathBuf], metadata_dir: &Path) -> io::Result<()> {
        let line = |key: &[u8], path: &Path| [key, path.as_os_str().as_bytes(), b"\n"].concat();
        let lines = paths.iter().map(|path| line(b"", path)).chain([line(METADATA_KEY, metadata_dir)]);
        let bytes: Vec<u8> = lines.flatten().collect();
        if optional(dir.disk.read(&dir.path.join(FILE)))?.is_some_and(|found| found == bytes) {
            return Ok(());
        }
        match dir.replace(FILE, &bytes) {
            Err(error) if is_out_of_space(&error) => {
                warn!(directory = ?dir.path, "cannot update {FILE} until a start finds room: {error}");
                Ok(())
            }
            written => written,
        }
    }
}
