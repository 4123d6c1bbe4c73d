//! Text for people at a terminal.

mod decode;
mod units;

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};

pub use self::decode::{NOT_TEXT, NotText, check_text, decode, is_text};
pub use self::units::{counted, grouped, rounded, size, span, time, time_or_dash};

/// A longer cell is wrapped, so that it does not push the later columns of every row off the screen. Any topic's
/// name fits.
const WIDEST_COLUMN: u16 = 258;

/// A line on standard error. Unlike `eprintln!`, it does not panic when nobody reads.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Escapes control characters. Names and errors come from files and brokers, and must not control the terminal.
pub fn printable(line: &str) -> String {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        if is_terminal_control(character) {
            shown.extend(character.escape_debug())
        } else {
            shown.push(character)
        }
    }
    shown
}

/// Control characters, and those that reverse the text after them.
pub fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A line for each row, with two spaces between the columns.
pub fn aligned(rows: &[Vec<String>], is_set_right: impl Fn(usize) -> bool) -> Vec<String> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    let columns = table.column_count();
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_set_right(index) {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
        if index + 1 < columns {
            column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDEST_COLUMN)));
        }
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_escapes_control_characters_and_stays_aligned() {
        let rows = [["a\x1b[2J", "1"], ["é\u{202e}\n", "100"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(aligned(&rows, |column| column == 1), [r"a\u{1b}[2J     1", r"é\u{202e}\n  100"]);
    }

    #[test]
    fn a_wide_character_takes_two_columns() {
        let rows = [["注文", "x"], ["abc", "y"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(aligned(&rows, |_| false), ["注文  x", "abc   y"]);
    }

    #[test]
    fn one_long_name_does_not_widen_its_column_without_limit() {
        let rows = [vec!["a".repeat(300), "x".into()], vec!["b".into(), "y".into()]];
        assert_eq!(aligned(&rows, |_| false).last().unwrap().len(), usize::from(WIDEST_COLUMN) + 1);
    }
}
