//! `millrace dump-log`, on files that Apache Kafka 4.4 wrote and on damaged copies of them.
//!
//! In the fixtures, `events-0` holds a batch of two records in each codec, and then a transaction.
//! `__consumer_offsets-0` holds a classic group and a group of the newer protocol, each with one commit.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bytes::{Bytes, BytesMut};
use kafka_protocol::records::{RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions};
use tempfile::TempDir;

const SEGMENT: &str = "00000000000000000000.log";
const INDEX: &str = "00000000000000000000.index";
const SNAPSHOT: &str = "00000000000000000013.snapshot";
/// Where the second batch of the segment begins.
const SECOND_BATCH: usize = 108;

fn fixture(directory: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/kafka-4.4").join(directory)
}

/// A copy of `events-0`, with one file edited.
fn events_with(name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(fixture("events-0")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let mut bytes = fs::read(copy.path().join(name)).unwrap_or_default();
    edit(&mut bytes);
    fs::write(copy.path().join(name), bytes).unwrap();
    copy
}

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
    command.arg("dump-log");
    command
}

struct Dump {
    text: String,
    problems: String,
}

impl Dump {
    /// Also checks that the exit status agrees with standard error.
    fn of(options: &[&str], path: impl AsRef<OsStr>) -> Self {
        let output = command().args(options).arg(path).output().unwrap();
        let [text, problems] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(i32::from(!problems.is_empty())), "{problems}");
        Self { text, problems }
    }

    fn count(&self, kind: &str) -> usize {
        self.text.lines().filter(|line| line.split(' ').next() == Some(kind)).count()
    }

    #[track_caller]
    fn shows(&self, expected: &str) -> &Self {
        assert!(self.text.contains(expected), "{expected} is not in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn reports(&self, expected: &str) -> &Self {
        assert!(self.problems.contains(expected), "{expected} is not in:\n{}", self.problems);
        self
    }
}

#[test]
fn reads_every_kind_of_file_and_every_codec() {
    let dump = Dump::of(&[], fixture("events-0"));
    assert_eq!(dump.problems, "");
    let counts = ["file", "batch", "record", "index", "timeindex", "producer"].map(|kind| dump.count(kind));
    assert_eq!(counts, [5, 7, 13, 5, 5, 6]);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        dump.shows(&format!(
            r#"key="{codec}" value="written with {codec}" headers=[{{key="trace" value="7"}}]"#
        ));
    }
    dump.shows("\nrecord offset=1 timestamp=1700000000001 key=\"gone\" value=null\n")
        .shows(r#" type="commit""#)
        .shows("\nindex offset=3 position=108\n")
        .shows("\ntimeindex timestamp=1700000000003 offset=3\n")
        .shows("\nproducer producer_id=4 epoch=0 last_sequence=1 last_offset=9 ");
}

#[test]
fn decodes_kafkas_offsets_topic_in_both_group_protocols() {
    Dump::of(&[], fixture("__consumer_offsets-0"))
        .shows(r#"type="offset_commit" key={group="classic-group" topic="events" partition=0} value={offset=12 "#)
        .shows(r#"value={protocol_type="consumer" generation=1 protocol="range" "#)
        .shows(r#"type="consumer_group" key={group="consumer-group"} value={epoch=2 "#);
}

#[test]
fn records_can_be_left_out() {
    let dump = Dump::of(&["--no-records"], fixture("events-0").join(SEGMENT));
    assert_eq!((dump.count("batch"), dump.count("record")), (6, 0));
}

#[test]
fn no_byte_of_a_record_reaches_the_terminal_as_a_control_character() {
    let copy = events_with(SEGMENT, |bytes| {
        let mut set = RecordBatchDecoder::decode(&mut Bytes::from(bytes.clone())).unwrap();
        set.records[0].key = Some("\x1b[2J\n\"\\\u{9b}\u{202e}é".into());
        set.records[0].value = Some(Bytes::from_static(b"\xff\x1b"));
        let (mut batch, options) =
            (BytesMut::new(), RecordEncodeOptions { version: 2, compression: set.compression });
        RecordBatchEncoder::encode(&mut batch, &set.records, &options).unwrap();
        *bytes = batch.into();
    });
    let (segment, key) = (copy.path().join(SEGMENT), r#""\u001b[2J\n\"\\\u009b\u202eé""#);
    Dump::of(&[], &segment).shows(&format!("key={key} value=0xff1b "));
    let json = Dump::of(&["--json"], &segment);
    let head = r#"{"kind":"record","offset":0,"timestamp":1700000000000"#;
    let tail = r#""value":{"hex":"ff1b"},"headers":[{"key":"trace","value":"7"}]}"#;
    assert_eq!(json.text.lines().nth(2).unwrap(), format!(r#"{head},"key":{key},{tail}"#));
}

#[test]
fn a_bad_crc_is_reported_and_the_rest_is_still_read() {
    let copy = events_with(SEGMENT, |bytes| bytes[SECOND_BATCH + 70] ^= 1);
    let dump = Dump::of(&[], copy.path());
    dump.reports("at byte 108, the batch's CRC does not match").shows("crc_valid=false");
    assert_eq!(dump.count("batch"), 7);
}

#[test]
fn a_torn_or_zero_filled_tail_is_reported_with_its_size() {
    let torn = events_with(SEGMENT, |bytes| bytes.truncate(SECOND_BATCH + 100));
    Dump::of(&[], torn.path().join(SEGMENT))
        .reports("the last 100 bytes cannot be read")
        .shows("record offset=1 ");
    let zeros = events_with(SEGMENT, |bytes| bytes.extend([0; 4096]));
    Dump::of(&[], zeros.path()).reports("the last 4096 bytes cannot be read");
}

#[test]
fn offsets_that_go_backwards_are_reported() {
    let copy = events_with(SEGMENT, |bytes| bytes.extend_from_within(..SECOND_BATCH));
    Dump::of(&[], copy.path()).reports("at byte 712, the offsets go backwards");
}

#[test]
fn offsets_that_reach_into_the_next_segment_are_reported() {
    let followed_by = |base: i64| Dump::of(&[], events_with(&format!("{base:020}.log"), |_| {}).path());
    assert_eq!(followed_by(12).problems, "");
    followed_by(11).reports("its last batch reaches into the next segment, which begins at 11");
}

#[test]
fn indexes_and_snapshots_are_checked() {
    let after = |name, edit: fn(&mut Vec<u8>)| Dump::of(&[], events_with(name, edit).path());
    after(INDEX, |bytes| bytes[7] += 1).reports("no batch at byte 109");
    after(INDEX, |bytes| bytes.rotate_left(8)).reports("entry 4 is out of order");
    after(INDEX, |bytes| bytes.push(0)).reports("not an index");
    after(SNAPSHOT, |bytes| bytes[20] ^= 1).reports("CRC does not match");

    let preallocated = after(INDEX, |bytes| bytes.extend([0; 800]));
    assert_eq!((preallocated.count("index"), preallocated.problems.as_str()), (5, ""));
}

#[test]
fn what_is_not_a_segment_says_so() {
    for contents in ["", "short", &"Some notes, and no batch.\n".repeat(9)] {
        let copy = events_with("notes", |bytes| *bytes = contents.into());
        Dump::of(&[], copy.path().join("notes")).reports("this is not a log segment");
        assert_eq!(Dump::of(&[], copy.path()).problems, "", "in a directory, a stray file is passed over");
    }
    let empty = TempDir::new().unwrap();
    Dump::of(&[], empty.path()).reports("there is no log segment");
    Dump::of(&[], empty.path().join("missing\x1b.log")).reports(r#"missing\u{1b}.log": No such file"#);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command().arg(fixture("")).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
