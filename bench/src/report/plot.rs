//! Latency by percentile, as SVG.
//!
//! Both axes are logarithmic, and count thousandths of a decade: of nanoseconds upwards, and of
//! `1 / (1 - quantile)` to the right, so that each further nine takes the same room.

use anyhow::{Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Report;
use super::format::{grouped, time};
use super::latency::Latency;
use super::summary::describe;

const DECADE: i32 = 1000;
const NINES_MAX: u32 = 6;
const CURVE_STEP: usize = 10;

const WIDTH: u32 = 1440;
const TITLE_HEIGHT: u32 = 110;
const CHART_HEIGHT: u32 = 640;
const LEGEND_ROW_HEIGHT: u32 = 36;
const LEFT: i32 = 130;
const RIGHT: i32 = WIDTH as i32 - 70;

const FONT: &str = "Helvetica, Arial, sans-serif";
const INK: RGBColor = RGBColor(0x1f, 0x29, 0x37);
const MUTED: RGBColor = RGBColor(0x6b, 0x72, 0x80);
const GRID: RGBColor = RGBColor(0xe5, 0xe7, 0xeb);
/// Okabe and Ito's colours, which stay apart for colour-blind readers, with grey for their yellow.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
    RGBColor(0x99, 0x99, 0x99),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Curve<'a> {
    report: &'a Report,
    latency: &'a Latency,
    line: ShapeStyle,
    points: Vec<(i32, i32)>,
}

/// Draws the end-to-end latency of each run that has one.
pub fn draw(reports: &[Report]) -> Result<String> {
    let curves: Vec<_> = reports
        .iter()
        .zip(COLOURS.iter().cycle())
        .filter_map(|(report, colour)| {
            let latency = report.end_to_end_latency.as_ref()?;
            Some(Curve { report, latency, line: colour.stroke_width(4), points: points(latency) })
        })
        .collect();
    ensure!(!curves.is_empty(), "no run has a latency to draw");

    let height = TITLE_HEIGHT + CHART_HEIGHT + LEGEND_ROW_HEIGHT * (curves.len() as u32 + 2);
    let mut svg = String::new();
    {
        let root = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        root.fill(&WHITE)?;
        let (title, rest) = root.split_vertically(TITLE_HEIGHT);
        let (chart, legend) = rest.split_vertically(CHART_HEIGHT);
        title.draw_text("End-to-end latency by percentile", &text(40, &INK), (LEFT, 48))?;
        title.draw_text(&common_settings(reports), &text(21, &MUTED), (LEFT, 88))?;
        draw_chart(&chart, &curves)?;
        draw_legend(&legend, &curves)?;
        root.present()?;
    }
    Ok(svg)
}

/// A curve ends where its samples do: a thousand of them say nothing about 99.99%.
fn points(latency: &Latency) -> Vec<(i32, i32)> {
    let end = position(latency.samples()).clamp(CURVE_STEP as i32, NINES_MAX as i32 * DECADE);
    let point = |x| (x, position(latency.at_ns(1.0 - 1.0 / value(x))));
    (0..=end).step_by(CURVE_STEP).map(point).collect()
}

fn position(value: u64) -> i32 {
    ((value.max(1) as f64).log10() * f64::from(DECADE)).round() as i32
}

fn value(position: i32) -> f64 {
    10_f64.powf(f64::from(position) / f64::from(DECADE))
}

fn draw_chart(area: &Area<'_>, curves: &[Curve<'_>]) -> Result<()> {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let nines = (points().map(|&(x, _)| x).fold(DECADE, i32::max) + DECADE - 1) / DECADE;
    let (low, high) =
        points().fold((i32::MAX, 0), |(low, high), &(_, y)| (low.min(y), high.max(y)));
    let x_ticks = (0..=nines).map(|nine| nine * DECADE).collect();
    let y_ticks = latency_ticks(low, high);
    let y_range = y_ticks[0]..y_ticks[y_ticks.len() - 1];

    let mut chart = ChartBuilder::on(area)
        .margin_top(20)
        .margin_right(WIDTH as i32 - RIGHT)
        .x_label_area_size(60)
        .y_label_area_size(LEFT)
        .build_cartesian_2d(
            (0..nines * DECADE).with_key_points(x_ticks),
            y_range.with_key_points(y_ticks),
        )?;
    chart
        .configure_mesh()
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .axis_style(TRANSPARENT)
        .set_all_tick_mark_size(8)
        .label_style((FONT, 23).into_font().color(&MUTED))
        .x_label_formatter(&|&x| percentile_label(x / DECADE))
        .y_label_formatter(&|&y| latency_label(y))
        .draw()?;
    for curve in curves {
        chart.draw_series(LineSeries::new(curve.points.iter().copied(), curve.line))?;
    }
    Ok(())
}

/// At least two round latencies that enclose a range: 1, 2, 5, 10..., or decades if it is wide.
fn latency_ticks(low: i32, high: i32) -> Vec<i32> {
    let steps: &[u64] = if high - low > 4 * DECADE { &[1] } else { &[1, 2, 5] };
    let round: Vec<_> = (0..=high / DECADE + 1)
        .flat_map(|decade| steps.iter().map(move |&step| decade * DECADE + position(step)))
        .collect();
    round[round.partition_point(|&y| y <= low) - 1..=round.partition_point(|&y| y <= high)].to_vec()
}

fn latency_label(y: i32) -> String {
    let time_ns = value(y % DECADE).round() * value(y - y % DECADE);
    time(time_ns).replace(".00 ", " ").replace(".0 ", " ")
}

fn percentile_label(nines: i32) -> String {
    let decimals = (nines - 2).max(0) as usize;
    format!("{:.decimals$}%", 100.0 - 100.0 / value(nines * DECADE))
}

fn draw_legend(area: &Area<'_>, curves: &[Curve<'_>]) -> Result<()> {
    let row_y = |row: usize| (row as i32 * 2 + 1) * LEGEND_ROW_HEIGHT as i32 / 2;
    let figures = |row: usize, cells: [String; 5], colour: &RGBColor| {
        let style = text(23, colour).pos(Pos::new(HPos::Right, VPos::Center));
        cells.iter().rev().zip((0..).step_by(120)).try_for_each(|(cell, from_right)| {
            area.draw_text(cell, &style, (RIGHT - from_right, row_y(row)))
        })
    };
    figures(0, ["received/s", "p50", "p99", "p99.9", "max"].map(String::from), &MUTED)?;
    for (curve, row) in curves.iter().zip(1..) {
        let y = row_y(row);
        area.draw(&PathElement::new([(LEFT, y), (LEFT + 36, y)], curve.line.stroke_width(6)))?;
        area.draw_text(&curve.report.label, &text(23, &INK), (LEFT + 50, y))?;
        let [p50, p99, p999, max] =
            [0.5, 0.99, 0.999, 1.0].map(|quantile| time(curve.latency.at_ns(quantile) as f64));
        figures(row, [grouped(curve.report.received_per_s), p50, p99, p999, max], &INK)?;
    }
    Ok(())
}

fn text(size: u32, colour: &RGBColor) -> TextStyle<'static> {
    (FONT, size).into_font().color(colour).pos(Pos::new(HPos::Left, VPos::Center))
}

/// The settings that shape latency and that every run shares.
fn common_settings(reports: &[Report]) -> String {
    let shared = describe(&reports[0].settings).into_iter().filter(|setting| {
        !matches!(setting.0, "topics" | "time")
            && reports.iter().all(|report| describe(&report.settings).contains(setting))
    });
    shared.map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join("  ·  ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let svg = draw(&[Report::example("<script>&", "", 5000, 1000)]).unwrap();
        assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
    }

    #[test]
    fn the_axes_reach_as_far_as_the_samples() {
        let svg = draw(&[Report::example("a", "", 1000, 3000)]).unwrap();
        let has = |label| svg.lines().any(|line| line == label);
        assert!(["0%", "90%", "99%", "99.9%", "2 µs", "5 ms"].into_iter().all(has), "{svg}");
        assert!(!has("99.99%") && !has("10 ms"));
    }

    #[test]
    fn one_sample_can_be_drawn_and_none_cannot() {
        assert!(draw(&[Report::example("a", "", 1, 1)]).is_ok());
        assert!(draw(&[Report::example("a", "", 0, 1)]).is_err());
    }
}
