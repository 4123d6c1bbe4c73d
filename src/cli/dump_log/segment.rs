//! A segment's batches and their records.

use std::io::Read;

use super::internal::Contents;
use super::output::{DumpOutput, Fields, Value, fields};
use super::{Input, Stop};
use crate::wire::batch::{BatchError, BatchHeader, BatchView, Outline, RecordEntry};

/// Of a record that decompresses to more, or has more headers, only the sizes are printed.
const MAX_PRINTED_BYTES: usize = 16 << 20;
const MAX_PRINTED_HEADERS: usize = 10_000;

pub fn dump(mut input: Input<'_>, print_records: bool, out: &mut DumpOutput) -> Result<(), Stop> {
    let (mut position, mut next_offset) = (0, 0);
    let mut body = Vec::new();
    while position < input.size {
        let header = read_batch(&mut input, position, &mut body)?;
        let batch = BatchView { header, body: &body };
        let crc = batch.check_crc();
        out.line("batch", describe(&header, position, crc.is_ok()))?;
        let records = dump_records(batch, print_records.then_some(input.contents), out)?;
        if let Err(error) = crc.and(records) {
            out.problem(input.path, format_args!("at byte {position}, {error}"));
        }
        if header.base_offset < next_offset {
            out.problem(input.path, format_args!("at byte {position}, the offsets go backwards"));
        }
        position += header.size() as u64;
        next_offset = header.next_offset();
    }
    if let Some(base) = input.next_base.filter(|&base| base < next_offset) {
        out.problem(
            input.path,
            format_args!("its last batch reaches into the next segment, which begins at {base}"),
        );
    }
    Ok(())
}

fn read_batch(input: &mut Input<'_>, position: u64, body: &mut Vec<u8>) -> Result<BatchHeader, Stop> {
    let left = input.size - position;
    let unreadable = |error| format!("at byte {position}, {error}, so the last {left} bytes cannot be read");
    let mut bytes = [0; BatchHeader::SIZE];
    let bytes = &mut bytes[..left.min(BatchHeader::SIZE as u64) as usize];
    input.reader.read_exact(bytes)?;
    let header = BatchHeader::parse(bytes).map_err(|error| match position {
        0 => {
            Stop::Input(format!("this is not a log segment: it does not start with a record batch ({error})"))
        }
        _ => Stop::Input(unreadable(error)),
    })?;
    if header.size() as u64 > left {
        return Err(Stop::Input(unreadable(BatchError::Truncated)));
    }
    body.resize(header.size() - BatchHeader::SIZE, 0);
    input.reader.read_exact(body)?;
    Ok(header)
}

fn describe(header: &BatchHeader, position: u64, crc_valid: bool) -> Fields {
    fields! {
        base_offset: header.base_offset,
        last_offset: header.last_offset(),
        count: header.record_count,
        position: position,
        size: header.size() as u64,
        leader_epoch: header.leader_epoch,
        compression: header.compression().to_string(),
        timestamp_type: format!("{:?}", header.timestamp_type()),
        max_timestamp: header.max_timestamp,
        producer_id: header.producer_id,
        producer_epoch: header.producer_epoch,
        base_sequence: header.base_sequence,
        transactional: header.is_transactional(),
        control: header.is_control(),
        delete_horizon: header.delete_horizon(),
        crc: header.crc,
        crc_valid: crc_valid,
    }
}

/// Reads every record, and prints them if their `contents` are given. The inner result is the batch's own.
fn dump_records(
    batch: BatchView<'_>,
    contents: Option<Contents>,
    out: &mut DumpOutput,
) -> Result<Result<(), BatchError>, Stop> {
    let mut records = batch.records().holding(if contents.is_some() { MAX_PRINTED_BYTES } else { 0 });
    loop {
        let (record, contents) = match (records.next_entry(), contents) {
            (Ok(Some(RecordEntry::Whole(record))), Some(contents))
                if record.headers().nth(MAX_PRINTED_HEADERS).is_none() =>
            {
                (record, contents)
            }
            (Ok(Some(entry)), _) => {
                match entry.outline() {
                    Ok(outline) if contents.is_some() => out.line("record", describe_sizes(outline))?,
                    Ok(_) => {}
                    Err(error) => return Ok(Err(error)),
                }
                continue;
            }
            (end, _) => return Ok(end.map(drop)),
        };
        let mut line = fields! { record => offset, timestamp };
        let decoded = contents.decode(&batch.header, &record);
        line.extend(decoded.unwrap_or_else(|| fields! { record => key, value }));
        if record.headers().next().is_some() {
            line.push((
                "headers",
                Value::objects(record.headers(), |header| fields! { header => key, value }),
            ));
        }
        out.line("record", line)?;
    }
}

fn describe_sizes(Outline { offset, timestamp, key_size, value_size }: Outline) -> Fields {
    let [key_size, value_size] = [key_size, value_size].map(|size| size.map(|size| size as u64));
    fields! { offset: offset, timestamp: timestamp, key_size: key_size, value_size: value_size }
}
