//! A report for the terminal.

use super::content::Section;
use crate::text::{aligned, printable};

pub fn render(sections: &[Section]) -> String {
    let mut lines = Vec::new();
    for section in sections {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(section.title.clone());
        lines.extend(section.facts.iter().map(|(label, fact)| format!("  {label:<11} {fact}")));
        for table in &section.tables {
            lines.push(String::new());
            lines.extend(aligned(table, |column| column > 0).iter().map(|line| format!("  {line}")));
        }
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}
