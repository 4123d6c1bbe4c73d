//! The names of a log's files and directory. Kafka's counterpart is `LogFileUtils`.

use std::fmt;

use crate::wire::Str;

pub const PARTITION_METADATA: &str = "partition.metadata";
pub const LEADER_EPOCHS: &str = "leader-epoch-checkpoint";

/// A partition as its directory names it. A recreated topic has the same name, but another id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionName {
    pub topic: Str,
    pub index: i32,
}

impl PartitionName {
    pub(super) fn parse(directory: &str) -> Option<Self> {
        let (topic, index) = directory.rsplit_once('-')?;
        let name = Self { topic: topic.into(), index: index.parse().ok()? };
        (!topic.is_empty() && name.to_string() == directory).then_some(name)
    }
}

impl fmt::Display for PartitionName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

/// The files that are named after an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Log,
    Index,
    TimeIndex,
    TxnIndex,
    Snapshot,
    /// Compaction's output, while it is being written.
    Cleaned,
    CleanedIndex,
    CleanedTimeIndex,
    /// Compaction's output, complete and durable, before it takes the place of its sources.
    Swap,
    /// Empty. It is there while the log is being cut in or before this segment.
    Cut,
}

impl FileKind {
    pub const CLEANED: [Self; 3] = [Self::Cleaned, Self::CleanedIndex, Self::CleanedTimeIndex];
    const ALL: [Self; 10] = [
        Self::Log,
        Self::Index,
        Self::TimeIndex,
        Self::TxnIndex,
        Self::Snapshot,
        Self::Cleaned,
        Self::CleanedIndex,
        Self::CleanedTimeIndex,
        Self::Swap,
        Self::Cut,
    ];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Index => "index",
            Self::TimeIndex => "timeindex",
            Self::TxnIndex => "txnindex",
            Self::Snapshot => "snapshot",
            Self::Cleaned => "log.cleaned",
            Self::CleanedIndex => "index.cleaned",
            Self::CleanedTimeIndex => "timeindex.cleaned",
            Self::Swap => "log.swap",
            Self::Cut => "cut",
        }
    }

    pub fn file_name(self, offset: i64) -> String {
        format!("{offset:020}.{}", self.extension())
    }

    pub fn parse(file_name: &str) -> Option<(Self, i64)> {
        let (digits, extension) = file_name.split_once('.')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        let well_formed = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
        // The bound leaves room to add any offset that an index can hold.
        let offset = digits.parse().ok().filter(|&offset| well_formed && offset < i64::MAX / 2)?;
        Some((kind, offset))
    }
}
