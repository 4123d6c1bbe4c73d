//! A report as one page, with no script and nothing to fetch.

use std::error::Error;
use std::fmt::{self, Write};

use super::content::{INVALID, ReportTable, Section};
use super::plot::{Plot, colour};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n",
    include_str!("style.css"),
    "</style>\n"
);

pub fn render(name: &str, sections: &[Section], plots: &[Plot]) -> Result<String, Box<dyn Error>> {
    let mut page =
        format!("{HEAD}<title>millrace bench: {}</title>\n<h1>millrace bench</h1>\n", escaped(name));
    sections.iter().try_for_each(|content| section(&mut page, content))?;
    page += "<h2>Plots</h2>\n";
    for plot in plots.iter().filter(|plot| !plot.lines.is_empty()) {
        writeln!(page, "<figure><figcaption>{}</figcaption><ul>", escaped(&plot.title))?;
        for (index, line) in plot.lines.iter().enumerate() {
            let (red, green, blue) = colour(index);
            writeln!(
                page,
                "<li><span style=\"background: rgb({red} {green} {blue})\"></span>{}</li>",
                escaped(&line.name)
            )?;
        }
        writeln!(page, "</ul>{}</figure>", plot.to_svg()?)?;
    }
    Ok(page + "</html>\n")
}

fn section(page: &mut String, section: &Section) -> fmt::Result {
    writeln!(page, "<h2>{}</h2>\n<dl>", escaped(&section.title))?;
    for (label, fact) in &section.facts {
        let class = if *label == INVALID { " class=\"invalid\"" } else { "" };
        writeln!(page, "<dt{class}>{label}</dt><dd>{}</dd>", escaped(fact))?;
    }
    writeln!(page, "</dl>")?;
    section.tables.iter().try_for_each(|rows| table(page, rows))
}

fn table(page: &mut String, table: &ReportTable) -> fmt::Result {
    writeln!(page, "<div class=\"table\"><table>")?;
    for (index, row) in table.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell))).collect();
        writeln!(page, "<tr>{cells}</tr>")?;
    }
    writeln!(page, "</table></div>")
}

/// For text between tags. No attribute holds a user's text.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
