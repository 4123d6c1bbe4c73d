//! `millrace produce`. Kafka's counterpart is `ConsoleProducer`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;

use serde_json::json;

use super::connect::{Connect, boolean, pair};
use super::output::{to_json, unless_closed};
use super::{Failure, Outcome};
use crate::client::{BatchWriter, KeyAndValue, partition_of};
use crate::config::quote;
use crate::wire::Str;
use crate::wire::batch::Compression;

/// The most input in one batch, with each record's overhead. Brokers accept ten times as much by default.
const BATCH_BYTES: usize = 100 << 10;
/// The most input that is read at once, and so in one request.
const READ_BYTES: usize = 1 << 20;
const RECORD_OVERHEAD: usize = 12;
const MAX_LINE: u64 = 64 << 20;

/// Writes each line of standard input as a record, and exits with 0 once all are acknowledged.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// It is made if the cluster makes topics on first use
    #[arg(long, value_name = "NAME")]
    topic: Str,
    /// [default: by the key as Java does, or each in turn]
    #[arg(long, value_name = "N")]
    partition: Option<u32>,
    /// parse.key=true, or key.separator=TEXT [default: a tab]
    #[arg(long = "reader-property", value_name = "KEY=VALUE", value_parser = pair)]
    properties: Vec<(String, String)>,
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC", value_parser = codec)]
    compression_codec: Option<Compression>,
    /// 1 or all [default: all]
    #[arg(long, value_name = "ACKS", value_parser = acks)]
    request_required_acks: Option<i16>,
    /// Prints each record's partition and offset as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

pub fn run(arguments: Arguments) -> Outcome {
    let mut client = arguments.connect.load()?;
    let separator = arguments.separator()?;
    let compression =
        client.setting(arguments.compression_codec, "compression.type", codec)?.unwrap_or_default();
    let acks = client.setting(arguments.request_required_acks, "acks", acks)?.unwrap_or(-1);
    client.run(async move |cluster| {
        let mut writer = BatchWriter::new(cluster, arguments.topic.clone(), true).await?;
        writer.acks = acks;
        writer.compression = compression;
        writer.enable_idempotence().await?;
        if let Some(partition) = arguments.partition.filter(|&index| index as usize >= writer.partitions()) {
            return Err(format!("{} has no partition {partition}", arguments.topic).into());
        }
        let mut input = io::BufReader::with_capacity(READ_BYTES, io::stdin());
        let mut text = Vec::new();
        let mut written = 0;
        let mut turn = cluster.runtime.random() as u32 as usize;
        loop {
            let lines = read_lines(&mut input, &mut text)?;
            if lines.is_empty() {
                break;
            }
            let records: Vec<_> = lines.iter().map_while(|line| split(line, separator.as_deref())).collect();
            let mut unwritten = &records[..];
            while !unwritten.is_empty() {
                unwritten = &unwritten[arguments.write(&mut writer, unwritten, turn).await?..];
                turn += 1;
            }
            written += records.len();
            if records.len() < lines.len() {
                let line = written + 1;
                let separator = quote(separator.as_deref().unwrap_or_default());
                return Err(format!(
                    "line {line} has no {separator} after its key; the lines before it are written"
                )
                .into());
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Arguments {
    /// `None` if lines have no keys.
    fn separator(&self) -> Result<Option<String>, String> {
        let mut has_keys = false;
        let mut separator = "\t";
        for (key, value) in &self.properties {
            match key.as_str() {
                "parse.key" => has_keys = boolean(key, value)?,
                "key.separator" if !value.is_empty() => separator = value,
                _ => {
                    return Err(format!(
                        "{} is not allowed; use parse.key=true or key.separator=TEXT",
                        quote(&format!("{key}={value}"))
                    ));
                }
            }
        }
        Ok(has_keys.then(|| separator.into()))
    }

    /// Writes the first of `records`, until one partition's batch is full. Returns how many that is.
    async fn write(
        &self,
        writer: &mut BatchWriter,
        records: &[KeyAndValue<'_>],
        turn: usize,
    ) -> Result<usize, Failure> {
        let mut batches = BTreeMap::<i32, (usize, Vec<_>)>::new();
        // Each record's partition, and its place in that partition's batch.
        let mut places = Vec::new();
        let count = writer.partitions().max(1);
        for &(key, value) in records {
            let by_key = || key.map_or((turn % count) as i32, |key| partition_of(key, count));
            let partition = self.partition.map_or_else(by_key, |index| index as i32);
            let (bytes, batch) = batches.entry(partition).or_default();
            *bytes += key.map_or(0, <[u8]>::len) + value.len() + RECORD_OVERHEAD;
            if *bytes > BATCH_BYTES && !batch.is_empty() {
                break;
            }
            places.push((partition, batch.len() as i64));
            batch.push((key, value));
        }
        let base_offsets =
            writer.write_all(batches.iter().map(|(&index, (_, batch))| (index, &batch[..]))).await?;
        let lines = places.iter().filter(|_| self.json).map(|(partition, place)| {
            let offset = base_offsets[partition].saturating_add(*place);
            to_json(&json!({ "topic": *self.topic, "partition": partition, "offset": offset })) + "\n"
        });
        unless_closed(io::stdout().write_all(lines.collect::<String>().as_bytes()))?;
        Ok(places.len())
    }
}

/// Waits for one line, and takes those that have come with it. Nothing else runs meanwhile, so it may block.
fn read_lines<'a>(input: &mut io::BufReader<io::Stdin>, text: &'a mut Vec<u8>) -> io::Result<Vec<&'a [u8]>> {
    text.clear();
    let mut lines = Vec::new();
    while lines.is_empty()
        || (text.len() + lines.len() * RECORD_OVERHEAD < READ_BYTES && input.buffer().contains(&b'\n'))
    {
        let start = text.len();
        match input.take(MAX_LINE).read_until(b'\n', text)? as u64 {
            0 => break,
            MAX_LINE => return Err(io::Error::other("a line is over 64 MiB")),
            _ => lines.push(start..text.len()),
        }
    }
    let without_end =
        |line: &'a [u8]| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let text = &*text;
    Ok(lines.into_iter().map(|line| without_end(&text[line])).collect())
}

fn split<'a>(line: &'a [u8], separator: Option<&str>) -> Option<KeyAndValue<'a>> {
    let Some(separator) = separator else { return Some((None, line)) };
    let at = line.windows(separator.len()).position(|window| window == separator.as_bytes())?;
    Some((Some(&line[..at]), &line[at + separator.len()..]))
}

fn codec(name: &str) -> Result<Compression, String> {
    let found = Compression::ALL.into_iter().find(|codec| codec.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("{} is not allowed; use none, gzip, snappy, lz4 or zstd", quote(name)))
}

fn acks(text: &str) -> Result<i16, String> {
    match text {
        "1" => Ok(1),
        "all" | "-1" => Ok(-1),
        _ => Err(format!("{} is not allowed; use 1 or all", quote(text))),
    }
}
