//! `meta.properties`, in the form that Kafka's tools read. Kafka's counterpart is `MetaProperties`.

use std::io;
use std::path::Path;

use super::identity::DirErrorKind;
use crate::log::partition_dir::optional;
use crate::runtime::Disk;
use crate::wire::{Str, Uuid};

pub(super) const META: &str = "meta.properties";
const FORMAT_KEY: &str = "millrace.format.version";
/// The version of everything in a log directory. Raise it when an older broker could misread the files.
pub(super) const FORMAT_VERSION: u32 = 2;

/// An id that a new node has yet to learn is written as an empty value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct MetaProperties {
    pub cluster_id: Option<Str>,
    pub node_id: Option<i32>,
    pub directory_id: Uuid,
}

impl MetaProperties {
    pub fn read(disk: &dyn Disk, dir: &Path) -> Result<Option<Self>, DirErrorKind> {
        optional(disk.read(&dir.join(META)))?
            .map(|bytes| Self::parse(&String::from_utf8_lossy(&bytes)))
            .transpose()
    }

    pub fn write(&self, disk: &dyn Disk, dir: &Path) -> io::Result<()> {
        let text = format!(
            "version=1\ncluster.id={}\nnode.id={}\ndirectory.id={}\n{FORMAT_KEY}={FORMAT_VERSION}\n",
            self.cluster_id.as_deref().unwrap_or_default(),
            self.node_id.map(|id| id.to_string()).unwrap_or_default(),
            self.directory_id,
        );
        disk.replace(&dir.join(META), text.as_bytes())
    }

    /// Raises an older directory's format version, before anything else in it changes. Its logs are converted
    /// as they are opened.
    pub fn upgrade(&self, disk: &dyn Disk, dir: &Path) -> io::Result<()> {
        let text = disk.read(&dir.join(META))?;
        let format = value(&String::from_utf8_lossy(&text), FORMAT_KEY);
        if matches!(format, Ok(Some(FORMAT_VERSION))) { Ok(()) } else { self.write(disk, dir) }
    }

    fn parse(text: &str) -> Result<Self, DirErrorKind> {
        let is_kafkas = value::<u32>(text, "version").is_ok() && value::<Str>(text, FORMAT_KEY).is_err();
        if is_kafkas {
            return Err(DirErrorKind::Kafka);
        }
        let format = value(text, FORMAT_KEY)?.ok_or(DirErrorKind::Malformed(FORMAT_KEY))?;
        if format > FORMAT_VERSION {
            return Err(DirErrorKind::NewerFormat(format));
        }
        Ok(Self {
            node_id: value(text, "node.id")?,
            cluster_id: value(text, "cluster.id")?,
            directory_id: value(text, "directory.id")?.ok_or(DirErrorKind::Malformed("directory.id"))?,
        })
    }
}

/// The key must be there, though its value may be empty.
fn value<T: std::str::FromStr>(text: &str, key: &'static str) -> Result<Option<T>, DirErrorKind> {
    let found = text.lines().filter_map(|line| line.split_once('=')).find(|(name, _)| name.trim() == key);
    match found.ok_or(DirErrorKind::Malformed(key))?.1.trim() {
        "" => Ok(None),
        value => value.parse().map(Some).map_err(|_| DirErrorKind::Malformed(key)),
    }
}
