//! What a command prints: tables for people, or the same as JSON.

use std::error::Error;
use std::io::{self, Write};

use serde_json::{Map, Value, json};

use crate::text::{aligned, is_terminal_control, printable, size};

pub struct Table {
    /// Its key in JSON.
    name: &'static str,
    /// A column whose name ends in `bytes` is shown with a unit.
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

impl Table {
    /// Each row is an array.
    pub fn new(
        name: &'static str,
        columns: &'static [&'static str],
        rows: impl IntoIterator<Item = Value>,
    ) -> Self {
        let cells = |row| if let Value::Array(cells) = row { cells } else { vec![row] };
        Self { name, columns, rows: rows.into_iter().map(cells).collect() }
    }

    fn to_json(&self) -> Value {
        let object = |row: &Vec<Value>| {
            Map::from_iter(self.columns.iter().map(|&name| name.into()).zip(row.iter().cloned()))
        };
        self.rows.iter().map(object).collect()
    }

    fn to_text(&self) -> String {
        let head = self.columns.iter().map(|name| name.to_uppercase().replace('_', "-")).collect();
        let rows = self
            .rows
            .iter()
            .map(|row| row.iter().zip(self.columns).map(|(cell, name)| show(cell, name)).collect());
        let is_number = |column| self.rows.iter().any(|row| row.get(column).is_some_and(Value::is_number));
        let numbers: Vec<_> = (0..self.columns.len()).map(is_number).collect();
        aligned(&[head].into_iter().chain(rows).collect::<Vec<_>>(), |column| numbers[column]).join("\n")
            + "\n"
    }
}

fn show(cell: &Value, column: &str) -> String {
    match cell {
        Value::Null => "-".into(),
        Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(|item| show(item, "")).collect::<Vec<_>>().join(","),
        _ => cell.as_u64().filter(|_| column.ends_with("bytes")).map_or_else(|| cell.to_string(), size),
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct Output {
    /// Prints JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn tables(self, tables: &[Table]) -> io::Result<()> {
        self.report(tables, &[], json!({}))
    }

    /// Says what has been done.
    pub fn done(self, message: &str) -> io::Result<()> {
        self.report(&[], &[message.into()], json!({ "result": message }))
    }

    /// The tables, and then `lines` for people or `fields` for programs.
    pub fn report(self, tables: &[Table], lines: &[String], mut fields: Value) -> io::Result<()> {
        if self.json {
            tables.iter().for_each(|table| fields[table.name] = table.to_json());
            return writeln!(io::stdout(), "{}", to_json(&fields));
        }
        let shown =
            tables.iter().filter(|table| !table.rows.is_empty() || (tables.len() == 1 && lines.is_empty()));
        let lines = (!lines.is_empty()).then(|| lines.iter().map(|line| printable(line) + "\n").collect());
        io::stdout()
            .write_all(shown.map(Table::to_text).chain(lines).collect::<Vec<_>>().join("\n").as_bytes())
    }
}

/// JSON on one line. It also escapes the characters that JSON allows and a terminal would act on.
pub fn to_json(value: &Value) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    // JSON has escaped those below a space.
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    let mut safe = String::new();
    for character in text.chars() {
        if is_terminal_control(character) {
            safe += &format!("\\u{:04x}", character as u32)
        } else {
            safe.push(character)
        }
    }
    safe
}

pub fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// For a command whose exit code is its answer, or whose work must go on, when nobody reads.
pub fn unless_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}
