//! Java's properties format, as `java.util.Properties` reads it.

use std::str::Chars;

use crate::text::{NOT_TEXT, is_text};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Debug, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    pub value: String,
    /// The line that it starts on, from 1.
    pub line: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct PropertiesError {
    pub line: usize,
    pub problem: &'static str,
}

/// Takes decoded text. Bytes that were not text are an error anywhere but in a comment.
pub fn parse(text: &str) -> Result<Vec<Property>, PropertiesError> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = Vec::new();
    let checked = |(part, line)| {
        if is_text(part) { Ok(part) } else { Err(PropertiesError { line, problem: NOT_TEXT }) }
    };
    while let Some((first, line)) = lines.next() {
        if first.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        let mut part = checked((first, line))?;
        while let Some(start) = continued(part) {
            whole.push_str(start);
            part = lines.next().map_or(Ok(""), checked)?;
        }
        whole.push_str(part);
        if whole.is_empty() {
            continue;
        }
        let (key, value) = split(&whole);
        let plain = |text| {
            unescape(text)
                .ok_or(PropertiesError { line, problem: "\\u needs the four hex digits of a character" })
        };
        properties.push(Property { key: plain(key)?, value: plain(value)?, line });
    }
    Ok(properties)
}

/// The line without its last backslash, if that continues it.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    // In UTF-16, because two \u escapes may spell one character.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match c {
            '\\' => match chars.next()? {
                'u' => {
                    units.push(hex_unit(&mut chars)?);
                    continue;
                }
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                other => other,
            },
            other => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

fn hex_unit(chars: &mut Chars<'_>) -> Option<u16> {
    (0..4).try_fold(0, |unit, _| Some(unit << 4 | chars.next()?.to_digit(16)? as u16))
}
