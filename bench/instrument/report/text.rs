//! A report for the terminal.

use super::content::{Section, Table};

pub fn render(sections: &[Section]) -> String {
    let mut lines = Vec::new();
    for section in sections {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(section.title.clone());
        lines.extend(section.facts.iter().map(|(label, fact)| format!("  {label:<11} {fact}")));
        for table in &section.tables {
            lines.push(String::new());
            lines.extend(aligned(table));
        }
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

/// The first column is set to the left, and the others to the right.
fn aligned(table: &Table) -> impl Iterator<Item = String> {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = move |(column, text): (usize, &String)| match (column, width(column)) {
        (0, width) => format!("  {text:<width$}"),
        (_, width) => format!("  {text:>width$}"),
    };
    table.iter().map(move |row| row.iter().enumerate().map(cell).collect())
}

/// Names and errors come from files and brokers, and must not steer the terminal.
fn printable(line: &str) -> String {
    let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
    line.chars().map(shown).collect()
}
