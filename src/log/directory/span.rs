//! How far a log reaches, read without opening it.

use std::io;
use std::sync::Arc;

use super::LogDir;
use crate::log::PartitionName;
use crate::log::home::Home;
use crate::log::names::Kind;
use crate::log::scan::Access;
use crate::log::segment::Segment;

/// The offsets of a log that has records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: i64,
    /// The last that is known, which may be well behind.
    pub high_watermark: i64,
    pub end: i64,
    pub last_epoch: i32,
}

impl LogDir {
    /// `None` if the log has no records. It changes nothing.
    pub fn span(self: &Arc<Self>, name: &PartitionName) -> io::Result<Option<Span>> {
        let marks =
            self.table().partitions.get(name).map(|it| (it.start, it.high_watermark, it.recovery_point));
        let Some((start, high_watermark, recovery_point)) = marks else { return Ok(None) };
        let home = Home::new(self.clone(), name.clone());
        for (_, base) in home.list()?.into_iter().rev().filter(|&(kind, _)| kind == Kind::Log) {
            let (segment, mut last) = (Segment::unread(&home, base, i64::MAX)?, None);
            let Ok((mut scanner, _)) = segment.scan_before(i64::MAX, Access::Blocking) else { continue };
            while let Some(header) = scanner.header_if_sound()? {
                scanner.advance(&header);
                last = Some(header);
            }
            if let Some(last) = last {
                // Damage may hide later records.
                let end = last.next_offset().max(recovery_point.unwrap_or(0));
                return Ok((start < end).then_some(Span {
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
