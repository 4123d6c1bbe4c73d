//! Reads a log's range of offsets and its last leader epoch, without opening the log.

use std::io;
use std::sync::Arc;

use super::LogDir;
use crate::log::PartitionName;
use crate::log::names::FileKind;
use crate::log::partition_dir::PartitionDir;
use crate::log::scan::ReadMode;
use crate::log::segment::Segment;

/// The offsets of a log that has records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogRange {
    pub start: i64,
    /// The last known high watermark, which may be well behind the true one.
    pub high_watermark: i64,
    pub end: i64,
    pub last_epoch: i32,
}

impl LogDir {
    /// `None` if the log has no records. It changes nothing.
    pub fn read_log_range(self: &Arc<Self>, name: &PartitionName) -> io::Result<Option<LogRange>> {
        let marks = self
            .table()
            .partitions
            .get(name)
            .map(|entry| (entry.start, entry.high_watermark, entry.recovery_point));
        let Some((start, high_watermark, recovery_point)) = marks else { return Ok(None) };
        let partition_dir = PartitionDir::new(self.clone(), name.clone());
        for (_, base) in partition_dir.list()?.into_iter().rev().filter(|&(kind, _)| kind == FileKind::Log) {
            let segment = Segment::unread(&partition_dir, base, i64::MAX)?;
            let mut last = None;
            let Ok((mut scanner, _)) = segment.scan_before(i64::MAX, ReadMode::Blocking) else { continue };
            while let Some(header) = scanner.header_if_valid()? {
                scanner.advance(&header);
                last = Some(header);
            }
            if let Some(last) = last {
                // Corruption may hide later records.
                let end = last.next_offset().max(recovery_point.unwrap_or(0));
                return Ok((start < end).then_some(LogRange {
                    start,
                    high_watermark,
                    end,
                    last_epoch: last.leader_epoch,
                }));
            }
        }
        if recovery_point > Some(start) { Err(io::ErrorKind::InvalidData.into()) } else { Ok(None) }
    }
}
