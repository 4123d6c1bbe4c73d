//! Lines of named values, as text or JSON. No byte of a file reaches the terminal as a control character.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::Stop;
use crate::metadata::Replicas;
use crate::wire::{Str, Uuid};

pub type Fields = Vec<(&'static str, Value)>;

/// Makes [`Fields`], from `name: value` pairs or from `source => its, fields`.
macro_rules! fields {
    ($source:expr => $($name:ident),*) => { fields! { $($name: $source.$name),* } };
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.into())),*] };
}
pub(super) use fields;

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Bool(bool),
    Number(i128),
    Text(String),
    /// Bytes that are not UTF-8.
    Binary(Vec<u8>),
    List(Vec<Value>),
    Object(Fields),
}

impl Value {
    pub fn objects<T>(items: impl IntoIterator<Item = T>, fields: impl Fn(T) -> Fields) -> Self {
        Self::List(items.into_iter().map(fields).map(Self::Object).collect())
    }
}

macro_rules! conversions {
    ($($($source:ty),+ => $convert:expr;)*) => {$($(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                let convert: fn($source) -> Self = $convert;
                convert(source)
            }
        }
    )+)*};
}

conversions! {
    bool => Value::Bool;
    i16, u16, i32, u32, i64, u64 => |number| Value::Number(number.into());
    &str, String, Str, Uuid => |text| Value::Text(text.to_string());
    &[u8] => |bytes| str::from_utf8(bytes).map_or_else(|_| Value::Binary(bytes.to_vec()), Value::from);
    Replicas => |ids| Value::List(ids.iter().copied().map(Value::from).collect());
    Vec<Uuid> => |ids| Value::List(ids.into_iter().map(Value::from).collect());
    Vec<i32> => |numbers| Value::List(numbers.into_iter().map(Value::from).collect());
    Fields => Value::Object;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Text,
    Json,
}

pub struct DumpOutput<'a> {
    style: Style,
    stdout: BufWriter<&'a mut dyn Write>,
    stderr: &'a mut dyn Write,
    had_problems: bool,
}

impl<'a> DumpOutput<'a> {
    pub fn new(style: Style, stdout: &'a mut dyn Write, stderr: &'a mut dyn Write) -> Self {
        Self { style, stdout: BufWriter::new(stdout), stderr, had_problems: false }
    }

    pub fn line(&mut self, kind: &'static str, mut fields: Fields) -> Result<(), Stop> {
        match self.style {
            Style::Text => writeln!(self.stdout, "{kind} {}", Styled(&fields, self.style)),
            Style::Json => {
                fields.insert(0, ("kind", kind.into()));
                writeln!(self.stdout, "{{{}}}", Styled(&fields, self.style))
            }
        }
        .map_err(Stop::DumpOutput)
    }

    /// Reports on standard error, after the lines that led up to it.
    pub fn problem(&mut self, path: &Path, problem: impl Display) {
        self.had_problems = true;
        self.note(path, problem);
    }

    /// Like a problem, but leaves the exit code alone.
    pub fn note(&mut self, path: &Path, text: impl Display) {
        // A failed flush comes up again with the next, and a failed report has nowhere to go.
        let _ = self.flush();
        let _ = writeln!(self.stderr, "millrace: {path:?}: {text}");
    }

    pub fn had_problems(&self) -> bool {
        self.had_problems
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

struct Styled<'a, T>(&'a T, Style);

impl Display for Styled<'_, Fields> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(fields, style) = self;
        fields.iter().enumerate().try_for_each(|(index, (name, value))| {
            let (first, value) = (index == 0, Styled(value, style));
            match style {
                Style::Text => write!(f, "{}{name}={value}", if first { "" } else { " " }),
                Style::Json => write!(f, "{}\"{name}\":{value}", if first { "" } else { "," }),
            }
        })
    }
}

impl Display for Styled<'_, Value> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(value, style) = self;
        match value {
            Value::Null => f.write_str("null"),
            Value::Bool(flag) => flag.fmt(f),
            Value::Number(number) => number.fmt(f),
            Value::Text(text) => write_quoted(f, text),
            Value::Binary(bytes) => {
                let (open, close) = if style == Style::Json { ("{\"hex\":\"", "\"}") } else { ("0x", "") };
                f.write_str(open)?;
                let (words, rest) = bytes.as_chunks();
                words.iter().try_for_each(|&word| write!(f, "{:032x}", u128::from_be_bytes(word)))?;
                rest.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str(close)
            }
            Value::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{}", if index == 0 { "" } else { "," }, Styled(item, style))?;
                }
                f.write_char(']')
            }
            Value::Object(fields) => write!(f, "{{{}}}", Styled(fields, style)),
        }
    }
}

/// A JSON string, with more escaped than JSON asks for: all that could move a cursor or reorder a line.
fn write_quoted(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('"')?;
    let needs_escape = |character: char| matches!(character, '"' | '\\' | '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Whole runs at a time, since a call for each character took half of a dump's time.
    let mut written = 0;
    for (position, character) in text.char_indices().filter(|&(_, character)| needs_escape(character)) {
        f.write_str(&text[written..position])?;
        written = position + character.len_utf8();
        match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '\n' => f.write_str("\\n"),
            _ => write!(f, "\\u{:04x}", u32::from(character)),
        }?;
    }
    f.write_str(&text[written..])?;
    f.write_char('"')
}
