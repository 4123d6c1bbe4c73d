//! Fuzzes `dump-log` on every kind of file.

use std::path::Path;

use super::internal::Contents;
use super::output::{DumpOutput, Style};
use super::{Input, dump};
use crate::coordinator::{group, transaction};
use crate::fuzz::Parser;
use crate::partition::fuzz::snapshot;
use crate::quorum;
use crate::wire::batch::fuzz::records::from_records;
use crate::wire::batch::fuzz::{STORED, seal};

/// A byte that picks one of [`FORMS`], then the file.
pub const FILE: Parser = Parser { check, seeds };

struct Form {
    extension: &'static str,
    contents: Contents,
    to_file: fn(&[u8]) -> Vec<u8>,
    seeds: fn() -> Vec<Vec<u8>>,
}

const FORMS: [Form; 8] = [
    Form { extension: "log", contents: Contents::Opaque, to_file: seal, seeds: STORED.seeds },
    internal(Contents::Offsets, group::fuzz::LOG),
    internal(Contents::Transactions, transaction::fuzz::LOG),
    internal(Contents::Metadata, quorum::fuzz::RECORDS),
    Form { to_file: snapshot::seal, ..plain("snapshot", snapshot::SNAPSHOT.seeds) },
    plain("index", || vec![(0..16).collect()]),
    plain("timeindex", || vec![(0..24).collect()]),
    plain("txnindex", || vec![[0, 0].into_iter().chain(0..32).collect()]),
];

const fn internal(contents: Contents, parser: Parser) -> Form {
    Form { extension: "log", contents, to_file: from_records, seeds: parser.seeds }
}

const fn plain(extension: &'static str, seeds: fn() -> Vec<Vec<u8>>) -> Form {
    Form { extension, contents: Contents::Opaque, to_file: <[u8]>::to_vec, seeds }
}

fn check(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let Some(form) = FORMS.get(usize::from(choice)) else { return false };
    let file = (form.to_file)(input);
    let (json, is_valid) = print(form, &file, Style::Json);
    for line in json.lines() {
        serde_json::from_str::<serde::de::IgnoredAny>(line).expect("each line is JSON");
    }
    assert_eq!(print(form, &file, Style::Text).0.lines().count(), json.lines().count());
    is_valid
}

/// The output, and whether the file is sound.
fn print(form: &Form, file: &[u8], style: Style) -> (String, bool) {
    let (mut lines, mut problems) = (Vec::new(), Vec::new());
    let mut out = DumpOutput::new(style, &mut lines, &mut problems);
    let path = Path::new("/dev/null/5").with_extension(form.extension);
    let input = Input {
        path: &path,
        size: file.len() as u64,
        contents: form.contents,
        next_base: None,
        reader: Box::new(file),
    };
    let is_read = dump(input, true, &mut out).is_ok();
    drop(out);
    let lines = String::from_utf8(lines).unwrap();
    assert!(!lines.contains(|it: char| it.is_control() && it != '\n'));
    (lines, is_read && problems.is_empty())
}

fn seeds() -> Vec<Vec<u8>> {
    let of =
        |(choice, form): (u8, &Form)| (form.seeds)().into_iter().map(move |it| [vec![choice], it].concat());
    (0..).zip(&FORMS).flat_map(of).collect()
}
