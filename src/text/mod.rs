//! Text for people at a terminal.

mod decode;
mod units;

use std::fmt::Display;
use std::io::{self, Write};

pub use self::decode::{NOT_TEXT, NotText, check_text, decode, is_text};
pub use self::units::{counted, grouped, rounded, size, span, time, time_or_dash};

/// A line on standard error. Unlike `eprintln!`, it does not panic when nobody reads.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Names and errors come from files and brokers, and must not steer the terminal.
pub fn printable(line: &str) -> String {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        if is_steering(character) { shown.extend(character.escape_debug()) } else { shown.push(character) }
    }
    shown
}

/// Control characters, and those that reverse the text after them.
pub fn is_steering(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A line for each row, with two spaces between the columns.
pub fn aligned(rows: &[Vec<String>], is_set_right: impl Fn(usize) -> bool) -> Vec<String> {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    // One long name must not push all the other rows off the screen.
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count().min(256)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let cell = |(column, (text, &width)): (usize, (&String, &usize))| {
        if is_set_right(column) { format!("{text:>width$}") } else { format!("{text:<width$}") }
    };
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_shows_what_would_steer_the_terminal_and_stays_aligned() {
        let rows = [["a\x1b[2J", "1"], ["é\u{202e}\n", "100"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(aligned(&rows, |column| column == 1), [r"a\u{1b}[2J     1", r"é\u{202e}\n  100"]);
    }
}
