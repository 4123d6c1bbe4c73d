//! Draws the figures.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Row, Table, Widget, Wrap};

use super::figures::{CoreRow, NodeFigures};
use crate::text::{grouped, printable, size, span, time};

const TEXT_WIDTH: u16 = 110;
/// A table's borders and head.
const FRAME: u16 = 3;
const HEADING: u16 = 2;
const MAX_ROWS: usize = 12;
const BAR: usize = 30;

pub fn draw(frame: &mut Frame<'_>, figures: &Result<NodeFigures, String>, footer: &str) {
    let [body, foot] = Layout::vertical([Fill(1), Length(1)]).areas(frame.area());
    match figures {
        Ok(figures) => render(figures, body, frame.buffer_mut()),
        Err(problem) => {
            frame.render_widget(Paragraph::new(printable(problem)).red().wrap(Wrap { trim: true }), body)
        }
    }
    frame.render_widget(footer.dim(), foot);
}

pub fn to_text(figures: &NodeFigures, footer: &str) -> String {
    let height = HEADING + wanted_heights(figures).iter().sum::<u16>();
    let mut buffer = Buffer::empty(Rect::new(0, 0, TEXT_WIDTH, height));
    render(figures, buffer.area, &mut buffer);
    let lines = buffer
        .content
        .chunks(TEXT_WIDTH.into())
        .map(|cells| cells.iter().map(|cell| cell.symbol()).collect::<String>());
    lines.chain([footer.into()]).map(|line| line.trim_end().to_owned() + "\n").collect()
}

fn tall(rows: usize) -> u16 {
    FRAME.saturating_add(rows.try_into().unwrap_or(u16::MAX))
}

/// The heights of the cores, the requests, and the topics beside the groups.
fn wanted_heights(figures: &NodeFigures) -> [u16; 3] {
    let listed = figures.topics.len().max(figures.groups.len());
    [figures.cores.len().min(1024), figures.requests.len().min(MAX_ROWS), listed.min(MAX_ROWS)].map(tall)
}

/// Cuts the tallest tables first, so that none pushes another off the screen.
fn fit(mut heights: [u16; 3], room: u16) -> [u16; 3] {
    for _ in room..heights.iter().sum() {
        heights.iter_mut().max().into_iter().for_each(|tallest| *tallest -= 1);
    }
    heights
}

fn render(figures: &NodeFigures, area: Rect, buffer: &mut Buffer) {
    let [for_cores, for_requests, _] = fit(wanted_heights(figures), area.height.saturating_sub(HEADING));
    let heights = [Length(HEADING), Length(for_cores), Length(for_requests), Fill(1)];
    let [head, cores_area, requests_area, rest] = Layout::vertical(heights).areas(area);
    let [topics_area, groups_area] = Layout::horizontal([Fill(1), Fill(1)]).areas(rest);
    heading(figures).render(head, buffer);
    cores(&figures.cores, cores_area.height).render(cores_area, buffer);

    let requests = figures.requests.iter().map(|row| {
        [row.api.clone(), whole(row.rate)]
            .into_iter()
            .chain(row.latencies.map(|seconds| time((seconds * 1e9) as u64)))
            .collect()
    });
    table("Requests", &["API", "A second", "p50", "p99", "p99.9", "Max"], 12, requests)
        .render(requests_area, buffer);
    let rate = |bytes: f64| size(bytes as u64) + "/s";
    let topics = figures
        .topics
        .iter()
        .map(|row| vec![row.name.clone(), whole(row.records_in), rate(row.bytes_in), rate(row.bytes_out)]);
    table("Busiest topics", &["Topic", "Records/s", "In", "Out"], 9, topics.take(rest.height.into()))
        .render(topics_area, buffer);
    let groups = figures.groups.iter().map(|row| {
        vec![format!("{} on {}", row.name, row.topic), whole(row.records), span(row.seconds as u64)]
    });
    table("Lagging groups", &["Group", "Records", "Age"], 11, groups.take(rest.height.into()))
        .render(groups_area, buffer);
}

fn heading(figures: &NodeFigures) -> Paragraph<'static> {
    let NodeFigures { node, cluster, backend, idle, under_replicated, .. } = figures;
    let identity = Line::from_iter([
        printable(&format!("Millrace node {node}")).bold(),
        printable(&format!("   cluster {cluster}   {backend}")).dim(),
    ]);
    let ratios = ["Idle ", "   broker ", "   controller "].into_iter().zip(idle);
    let mut health =
        Line::from_iter(ratios.flat_map(|(name, ratio)| [name.into(), ratio.map_or("-".into(), percent)]));
    if *under_replicated > 0.0 {
        health.push_span(format!("   {} under-replicated", whole(*under_replicated)).red());
    }
    Paragraph::new(vec![identity, health])
}

/// If they do not all fit, the least idle come first.
fn cores(cores: &[CoreRow], height: u16) -> Table<'static> {
    let mut cores: Vec<_> = cores.iter().enumerate().collect();
    if tall(cores.len()) > height {
        cores.sort_by(|(_, a), (_, b)| a.idle.total_cmp(&b.idle));
    }
    let rows = cores.into_iter().map(|(number, core)| {
        let busy = (((1.0 - core.idle) * BAR as f64).ceil() as usize).min(BAR);
        let bar = Line::from_iter([
            format!("{number:<4} ").into(),
            "■".repeat(busy).fg(colour(core.idle)),
            "·".repeat(BAR - busy).dim(),
        ]);
        let counts = [core.partitions, core.connections, core.messages_sent, core.messages_received]
            .map(|count| whole(count).into());
        Row::new(
            [bar]
                .into_iter()
                .chain([percent(core.idle)].into_iter().chain(counts).map(Span::into_right_aligned_line)),
        )
    });
    framed("Cores", &["Core", "Idle", "Partitions", "Connections", "To cores/s", "From cores/s"], 12, rows)
}

fn table(
    title: &'static str,
    head: &[&'static str],
    width: u16,
    rows: impl Iterator<Item = Vec<String>>,
) -> Table<'static> {
    framed(title, head, width, rows.map(|cells| row(cells.iter().map(|cell| printable(cell)))))
}

/// The first column takes the room that the others leave.
fn framed(
    title: &'static str,
    head: &[&'static str],
    width: u16,
    rows: impl Iterator<Item = Row<'static>>,
) -> Table<'static> {
    let widths: Vec<Constraint> =
        (0..head.len()).map(|column| if column == 0 { Fill(1) } else { Length(width) }).collect();
    let block =
        Block::bordered().border_style(Style::new().dark_gray()).title(format!(" {title} ").cyan().bold());
    Table::new(rows, widths).header(row(head.iter().map(|&name| name.into())).bold()).block(block)
}

fn row(cells: impl Iterator<Item = String>) -> Row<'static> {
    Row::new(
        cells
            .map(Line::from)
            .enumerate()
            .map(|(column, cell)| if column == 0 { cell } else { cell.right_aligned() }),
    )
}

fn percent(idle: f64) -> Span<'static> {
    format!("{:.1}%", idle * 100.0).fg(colour(idle))
}

fn colour(idle: f64) -> Color {
    match idle {
        0.3.. => Color::Green,
        0.1.. => Color::Yellow,
        _ => Color::Red,
    }
}

fn whole(number: f64) -> String {
    grouped(number.round() as u64)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::cli::top::figures::MetricsPage;
    use crate::client::MetricSample;

    #[test]
    fn a_short_terminal_shows_some_of_each_table() {
        assert_eq!(fit([5, 15, 6], 21), [5, 10, 6]);
        assert_eq!(fit([67, 15, 15], 21), [7, 7, 7]);
        assert_eq!(fit([5, 4, 3], 21), [5, 4, 3]);
        assert_eq!(fit([5, 4, 3], 0), [0, 0, 0]);
    }

    #[test]
    fn rates_come_from_two_readings_and_any_size_or_name_can_be_drawn() {
        let start = Instant::now();
        let reading = |second: u64| {
            let page = format!(
                "millrace_node{{node_id=\"7\"}} 1\nmillrace_core_idle_ratio{{core=\"0\"}} 1\n\
                 millrace_core_busy_seconds_total{{core=\"0\"}} {}\nmillrace_core_idle_seconds_total{{core=\"0\"}} {second}\n\
                 kafka_server_brokertopicmetrics_messagesin_total{{topic=\"a\x1b[2J\"}} {}",
                3 * second,
                1500 * second,
            );
            MetricsPage::new(
                start + Duration::from_secs(second),
                page.lines().filter_map(MetricSample::parse).collect(),
            )
            .unwrap()
        };
        let figures = NodeFigures::between(Some(&reading(1)), &reading(3));
        let text = to_text(&figures, "");
        assert!(["node 7", "25.0%", "1,500", r"a\u{1b}[2J"].iter().all(|part| text.contains(part)), "{text}");
        for (width, height) in [(0, 0), (1, 1), (20, 5), (300, 100)] {
            let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
            render(&figures, buffer.area, &mut buffer);
        }
    }
}
