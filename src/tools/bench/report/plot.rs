//! Draws lines on two axes, as SVG.

use std::error::Error;
use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::{
    ChartBuilder, Color, IntoDrawingArea, LineSeries, RGBColor, SVGBackend, TRANSPARENT,
};

use crate::text::{grouped, time};

const SIZE: (u32, u32) = (960, 340);
/// Okabe and Ito's, which stay apart for colour-blind readers.
const COLOURS: [(u8, u8, u8); 6] =
    [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233)];
/// A line with no more points than this has each one marked.
const FEW_POINTS: usize = 25;

pub struct Plot {
    pub title: String,
    pub x: (Scale, &'static str),
    pub y: Scale,
    pub lines: Vec<PlotLine>,
}

pub struct PlotLine {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// From zero.
    Linear,
    Logarithmic,
    /// Nanoseconds, on a logarithmic axis.
    Time,
    /// Quantiles, with each further nine as far from the last.
    Nines,
}

/// Its values are already scaled.
struct Axis {
    scale: Scale,
    range: Range<f64>,
}

pub fn colour(line: usize) -> (u8, u8, u8) {
    COLOURS[line % COLOURS.len()]
}

impl Plot {
    pub fn to_svg(&self) -> Result<String, Box<dyn Error>> {
        let mut svg = String::new();
        self.draw(&mut svg)?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let scaled = |&(x, y): &(f64, f64)| (self.x.0.apply(x), self.y.apply(y));
        let points = || self.lines.iter().flat_map(|line| &line.points).map(scaled);
        let x = Axis::over(self.x.0, points().map(|point| point.0));
        let y = Axis::over(self.y, points().map(|point| point.1));
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut frame = ChartBuilder::on(&area);
        frame.margin(12).margin_right(40).x_label_area_size(46).y_label_area_size(76);
        let mut chart = frame.build_cartesian_2d(x, y)?;
        let mut mesh = chart.configure_mesh();
        mesh.light_line_style(TRANSPARENT).bold_line_style(RGBColor(225, 229, 235));
        mesh.label_style(("sans-serif", 16)).x_desc(self.x.1).draw()?;
        for (index, line) in self.lines.iter().enumerate() {
            let (red, green, blue) = colour(index);
            let style = RGBColor(red, green, blue).filled().stroke_width(2);
            let marks = if line.points.len() <= FEW_POINTS { 2 } else { 0 };
            chart.draw_series(LineSeries::new(line.points.iter().map(scaled), style).point_size(marks))?;
        }
        Ok(area.present()?)
    }
}

impl Scale {
    fn apply(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Logarithmic | Self::Time => value.max(1.0).log10(),
            Self::Nines => -(1.0 - value).log10(),
        }
    }
}

impl Axis {
    fn over(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) =
            values.fold((f64::MAX, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
        let range = match scale {
            Scale::Linear => 0.0..(high * 1.03).max(1.0),
            Scale::Nines => 0.0..high.max(1.0),
            Scale::Logarithmic | Scale::Time => low.min(high).floor()..high.floor() + 1.0,
        };
        Self { scale, range }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        let Range { start, end } = self.range;
        let steps: &[f64] =
            if self.scale != Scale::Nines && end - start <= 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = (start as i32..=end as i32)
            .flat_map(|decade| steps.iter().map(move |step| f64::from(decade) + step.log10()));
        match self.scale {
            Scale::Linear => RangedCoordf64::from(self.range()).key_points(12),
            _ => decades.filter(|&point| point <= end).collect(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, &value: &f64) -> String {
        let whole = || 10f64.powf(value).round() as u64;
        match self.scale {
            Scale::Linear if self.range.end < 12.0 => format!("{}", (value * 10.0).round() / 10.0),
            Scale::Linear => grouped(value.round() as u64),
            Scale::Logarithmic => grouped(whole()),
            Scale::Time => time(whole()).replace(".00 ", " ").replace(".0 ", " "),
            Scale::Nines => {
                format!("{:.*}%", (value as usize).saturating_sub(2), 100.0 - 100.0 / whole() as f64)
            }
        }
    }
}
