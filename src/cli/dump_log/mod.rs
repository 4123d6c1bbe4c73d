//! `millrace dump-log`: prints and checks the files of a log. It only reads, so the broker may be running.
//!
//! Kafka's counterpart is `DumpLogSegments`.

mod consumer;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod index;
mod internal;
mod output;
mod segment;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::internal::Contents;
use self::output::{DumpOutput, Style, fields};
use crate::log::LOCK_FILE;
use crate::log::journal::JOURNAL;
use crate::partition::producers::snapshot;
use crate::runtime::OsDisk;

/// Prints and checks log segments, indexes and producer snapshots.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Files, or directories to search for them
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// Prints one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Checks the records, but prints only their batches
    #[arg(long)]
    no_records: bool,
}

/// Why a file was not read to its end.
enum Stop {
    /// Something is wrong with this file. The others are still read.
    Input(String),
    DumpOutput(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Input(error.to_string())
    }
}

pub fn run(args: &Arguments) -> ExitCode {
    let (mut stdout, mut stderr) = (io::stdout().lock(), io::stderr());
    let mut out =
        DumpOutput::new(if args.json { Style::Json } else { Style::Text }, &mut stdout, &mut stderr);
    let written =
        args.paths.iter().try_for_each(|path| dump_argument(path, args, &mut out)).and_then(|()| out.flush());
    if let Err(error) = written
        && error.kind() != ErrorKind::BrokenPipe
    {
        out.problem(Path::new("standard output"), error);
    }
    if out.had_problems() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Fails only if the output does.
fn dump_argument(path: &Path, args: &Arguments, out: &mut DumpOutput) -> io::Result<()> {
    let files = if path.is_dir() { find_log_files(path, out) } else { vec![path.to_owned()] };
    if files.is_empty() {
        out.problem(path, "there is no log segment, index or snapshot in this directory");
    }
    note_journals(&files, out);
    for (index, file) in files.iter().enumerate() {
        match dump_file(file, next_base(file, &files[index + 1..]), args, out) {
            Ok(()) => {}
            Err(Stop::Input(problem)) => out.problem(file, problem),
            Err(Stop::DumpOutput(error)) => return Err(error),
        }
    }
    Ok(())
}

/// Says where a broker has crashed and left a journal, whose records the segments may lack.
fn note_journals(files: &[PathBuf], out: &mut DumpOutput) {
    let partitions: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
    let log_dirs: BTreeSet<_> =
        partitions.iter().filter_map(|partition| partition.join("..").canonicalize().ok()).collect();
    for dir in log_dirs {
        if dir.join(JOURNAL).exists() && !OsDisk::is_locked(&dir.join(LOCK_FILE)) {
            let text = "if the machine lost power, the newest records may be only here until the broker starts again";
            out.note(&dir.join(JOURNAL), text);
        }
    }
}

/// The base offset of the first segment among `later` files that is in the same log as `file`. A running broker
/// may have compacted that one into `file` since they were listed.
fn next_base(file: &Path, later: &[PathBuf]) -> Option<i64> {
    let mut siblings = later.iter().take_while(|other| other.parent() == file.parent());
    base_offset(siblings.find(|other| Kind::of(other) == Some(Kind::Segment) && other.exists())?)
}

/// Every file under `root` that is named as a log's files are, in order of name.
fn find_log_files(root: &Path, out: &mut DumpOutput) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        match fs::read_dir(&directory).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(error) => out.problem(&directory, error),
            Ok(entries) => {
                for entry in entries.iter().filter(|entry| entry.file_name() != "lost+found") {
                    let path = entry.path();
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        directories.push(path);
                    } else if Kind::of(&path).is_some() && base_offset(&path).is_some() {
                        files.push(path);
                    }
                }
            }
        }
    }
    files.sort();
    files
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Segment,
    OffsetIndex,
    TimeIndex,
    TxnIndex,
    Snapshot,
}

impl Kind {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "log" => Some(Self::Segment),
            "index" => Some(Self::OffsetIndex),
            "timeindex" => Some(Self::TimeIndex),
            "txnindex" => Some(Self::TxnIndex),
            "snapshot" => Some(Self::Snapshot),
            _ => None,
        }
    }
}

/// The offset in a file's name.
fn base_offset(path: &Path) -> Option<i64> {
    path.file_stem()?.to_str()?.parse().ok().filter(|&offset| offset >= 0)
}

/// A file, up to the size that it had when it was opened.
struct Input<'a> {
    path: &'a Path,
    size: u64,
    contents: Contents,
    /// Where the next segment begins, if that is known.
    next_base: Option<i64>,
    reader: Box<dyn Read + 'a>,
}

fn dump_file(
    path: &Path,
    next_base: Option<i64>,
    args: &Arguments,
    out: &mut DumpOutput,
) -> Result<(), Stop> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Stop::Input("this is not a regular file".into()));
    }
    let reader = Box::new(BufReader::new(File::open(path)?));
    dump(
        Input { path, size: metadata.len(), contents: Contents::of_segment(path), next_base, reader },
        !args.no_records,
        out,
    )
}

fn dump(input: Input<'_>, print_records: bool, out: &mut DumpOutput) -> Result<(), Stop> {
    let path = input.path;
    out.line("file", fields! { path: path.as_os_str().as_encoded_bytes(), size: input.size })?;
    match Kind::of(path) {
        Some(Kind::OffsetIndex) => index::dump_offsets(input, out),
        Some(Kind::TimeIndex) => index::dump_times(input, out),
        Some(Kind::TxnIndex) => index::dump_aborts(input, out),
        Some(Kind::Snapshot) => dump_snapshot(input, out),
        None if input.size == 0 => Err(Stop::Input("this is not a log segment: it is empty".into())),
        // A copy of a segment may have any name.
        Some(Kind::Segment) | None => segment::dump(input, print_records, out),
    }
}

fn dump_snapshot(input: Input<'_>, out: &mut DumpOutput) -> Result<(), Stop> {
    let mut bytes = Vec::new();
    input.reader.take(input.size).read_to_end(&mut bytes)?;
    let mut entries = snapshot::entries(&bytes)
        .map_err(|error| Stop::Input(format!("this is not a producer snapshot: {error}")))?;
    entries.try_for_each(|entry| {
        let producer = fields! {
            entry => producer_id, epoch, last_sequence, last_offset, offset_delta, timestamp, coordinator_epoch,
            transaction_first_offset
        };
        out.line("producer", producer)
    })
}
