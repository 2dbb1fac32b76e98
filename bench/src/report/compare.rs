//! Several runs side by side.

use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::CellAlignment;

use super::format::{grouped, table, time};
use super::latency::{Latency, PERCENTILES};
use super::summary::{counts, describe};
use super::{Report, plot};
use crate::args::CompareArgs;

/// Prints the table, warns of what makes the comparison unfair, and draws the curves.
pub fn compare(args: &CompareArgs) -> Result<()> {
    let reports: Vec<_> =
        args.files.iter().map(|path| Report::load(path)).collect::<Result<_>>()?;
    writeln!(io::stdout(), "{}", table(rows(&reports), CellAlignment::Right))
        .context("cannot print the comparison")?;
    for warning in warnings(&reports) {
        eprintln!("warning: {warning}");
    }
    let path = &args.svg;
    fs::write(path, plot::draw(&reports)?).with_context(|| format!("cannot write {path:?}"))?;
    eprintln!("drew {}", path.display());
    Ok(())
}

fn rows(reports: &[Report]) -> Vec<Vec<String>> {
    let plain = |name: &str, cell: &dyn Fn(&Report) -> String| {
        row(name, reports.iter().map(|report| (cell(report), String::new())))
    };
    let with_ratios =
        |name: &str, value: &dyn Fn(&Report) -> Option<u64>, show: fn(u64) -> String| {
            let base = value(&reports[0]).filter(|&base| base > 0);
            let cells = reports.iter().map(value).map(|value| {
                let ratio = value.zip(base).map(|(value, base)| ratio(value as f64 / base as f64));
                (value.map_or_else(|| "-".into(), show), ratio.unwrap_or_default())
            });
            row(name, cells)
        };
    let mut rows = vec![
        plain("", &|report| report.label.clone()),
        with_ratios("published/s", &|report| Some(report.published_per_s), grouped),
        with_ratios("received/s", &|report| Some(report.received_per_s), grouped),
        plain("generator busy", &|it| format!("{:.0}%", it.generator_busy_fraction * 100.0)),
    ];
    let mut percentiles = |title: &str, latency: fn(&Report) -> Option<&Latency>| {
        if reports.iter().any(|report| latency(report).is_some()) {
            rows.extend([vec![String::new()], vec![title.to_owned()]]);
            rows.extend(PERCENTILES.map(|(name, quantile)| {
                let value = |report: &Report| Some(latency(report)?.at_ns(quantile));
                with_ratios(&format!("  {name}"), &value, |time_ns| time(time_ns as f64))
            }));
        }
    };
    percentiles("end to end", |report| report.end_to_end_latency.as_ref());
    percentiles("acknowledgement", |report| report.acknowledgement_latency.as_ref());
    rows.push(vec![String::new()]);
    for (index, (name, _)) in counts(&reports[0].counts).into_iter().enumerate() {
        rows.push(plain(name, &|report| grouped(counts(&report.counts)[index].1)));
    }
    rows
}

/// Each run has a column for its value, and each but the first another for its ratio.
fn row(name: &str, cells: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let mut row = vec![name.to_owned()];
    for (index, (value, ratio)) in cells.enumerate() {
        row.push(value);
        row.extend((index > 0).then_some(ratio));
    }
    row
}

fn ratio(ratio: f64) -> String {
    let decimals = match ratio {
        10.0.. => 1,
        0.1.. => 2,
        _ => 4,
    };
    format!("×{ratio:.decimals$}")
}

fn warnings(reports: &[Report]) -> Vec<String> {
    let (first, mut warnings) = (&reports[0], Vec::new());
    for report in reports {
        let (label, base) = (&report.label, &first.label);
        for ((name, ours), (_, theirs)) in
            describe(&report.settings).into_iter().zip(describe(&first.settings))
        {
            if ours != theirs {
                warnings.push(format!("{name}: {label:?} has {ours}, but {base:?} has {theirs}"));
            }
        }
        if report.host != first.host {
            warnings.push(format!("{label:?} and {base:?} come from different hosts or versions"));
        }
        if report.setup.generator_cpus.len() != first.setup.generator_cpus.len() {
            warnings.push(format!("{label:?} and {base:?} had different numbers of threads"));
        }
        let own = report.failure().into_iter().chain(report.warnings());
        warnings.extend(own.map(|warning| format!("{label:?}: {warning}")));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_to_the_first_run() {
        let rows = rows(&[
            Report::example("a", "", 100, 10),
            Report::example("b", "", 200, 1),
            Report::example("silent", "", 0, 1),
        ]);
        let row = |name: &str| &rows.iter().find(|row| row[0].trim() == name).unwrap()[1..];
        assert_eq!(row("received/s"), ["10", "20", "×2.00", "0", "×0.0000"]);
        assert_eq!(row("max"), ["1.00 µs", "200 ns", "×0.20", "-", ""]);
    }

    #[test]
    fn only_settings_that_differ_are_warned_of() {
        let run = |label, options| Report::example(label, options, 1, 1);
        assert_eq!(
            warnings(&[run("a", ""), run("b", ""), run("c", "--size 100")]),
            [r#"payload: "c" has 100 bytes, but "a" has 64 bytes"#]
        );
    }
}
