//! The indexes of a segment.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use bytes::Buf;

use super::output::{DumpOutput, fields};
use super::{Input, Stop, base_offset};
use crate::log::AbortedTxn;
use crate::wire::batch::BatchHeader;

/// If the segment is beside the index, each entry is checked against it.
pub fn dump_offsets(input: Input<'_>, out: &mut DumpOutput) -> Result<(), Stop> {
    let path = input.path;
    let segment =
        Some(path.with_extension("log")).filter(|path| path.is_file()).map(File::open).transpose()?;
    for_each_entry::<8>(input, |base_offset, mut entry| {
        let (offset, position) = (base_offset.saturating_add(entry.get_u32().into()), entry.get_u32());
        out.line("index", fields! { offset: offset, position: position })?;
        if segment.as_ref().is_some_and(|segment| !leads_to(segment, position, offset)) {
            out.problem(
                path,
                format_args!("no batch at byte {position} of the segment leads to offset {offset}"),
            );
        }
        Ok((offset, position.into()))
    })
}

pub fn dump_times(input: Input<'_>, out: &mut DumpOutput) -> Result<(), Stop> {
    for_each_entry::<12>(input, |base_offset, mut entry| {
        let (timestamp, offset) = (entry.get_i64(), base_offset.saturating_add(entry.get_u32().into()));
        out.line("timeindex", fields! { timestamp: timestamp, offset: offset })?;
        Ok((timestamp, offset))
    })
}

pub fn dump_aborts(input: Input<'_>, out: &mut DumpOutput) -> Result<(), Stop> {
    for_each_entry::<{ AbortedTxn::SIZE }>(input, |_, entry| {
        let abort = entry.first_chunk().and_then(AbortedTxn::decode);
        let abort = abort.ok_or_else(|| Stop::Input("an entry has an unknown version".into()))?;
        out.line("abort", fields! { abort => producer_id, first_offset, marker_offset, last_stable_offset })?;
        Ok((abort.marker_offset, 0))
    })
}

/// `visit` returns an entry's two columns, neither of which may fall.
fn for_each_entry<const SIZE: usize>(
    mut input: Input<'_>,
    mut visit: impl FnMut(i64, &[u8]) -> Result<(i64, i64), Stop>,
) -> Result<(), Stop> {
    let not_an_index = |reason| Stop::Input(format!("this is not an index: {reason}"));
    let base_offset = base_offset(input.path).ok_or_else(|| not_an_index("its name is not an offset"))?;
    if !input.size.is_multiple_of(SIZE as u64) {
        return Err(not_an_index("its size is not a whole number of entries"));
    }
    let mut previous = (i64::MIN, i64::MIN);
    for number in 0..input.size / SIZE as u64 {
        let mut entry = [0; SIZE];
        input.reader.read_exact(&mut entry)?;
        // Kafka gives an active segment's indexes their full size at once, in zeros.
        if entry == [0; SIZE] {
            continue;
        }
        let columns = visit(base_offset, &entry)?;
        if columns.0 < previous.0 || columns.1 < previous.1 {
            return Err(Stop::Input(format!("entry {number} is out of order")));
        }
        previous = columns;
    }
    Ok(())
}

fn leads_to(segment: &File, position: u32, offset: i64) -> bool {
    let mut header = [0; BatchHeader::SIZE];
    segment.read_exact_at(&mut header, position.into()).is_ok()
        && BatchHeader::parse(&header).is_ok_and(|header| header.base_offset <= offset)
}
