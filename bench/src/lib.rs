//! Trifurca's load generator for MQTT, AMQP 0-9-1 and Kafka brokers.
//!
//! [`Args`] become `settings`. `protocol` opens the connections that they call for, `load` drives
//! them from pinned threads, and `report` prints, saves and compares what was measured. `echo`
//! stands in for a broker, to show what the machine and the generator allow.

mod args;
mod broker;
mod echo;
mod link;
mod load;
mod placement;
mod protocol;
mod report;
mod settings;
mod target;
mod tls;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub use crate::args::Args;
use crate::args::{Command, RunArgs};
use crate::broker::TemporaryBroker;
use crate::load::Load;
use crate::placement::Placement;
use crate::protocol::Site;
use crate::report::Report;
use crate::settings::Settings;
use crate::target::{Target, Targets};

/// What shells report for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Runs a benchmark, compares earlier ones, or serves as a bare relay.
///
/// The exit code is a failure if nothing arrived, or if a mode that guarantees delivery lost a
/// message. Without `--url`, the current executable must have Trifurca's `serve` command.
pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Some(Command::Compare(args)) => report::compare(&args).map(|()| ExitCode::SUCCESS),
        Some(Command::Echo(args)) => echo::serve(&args).map(|never| match never {}),
        None => benchmark(&args.run),
    }
}

fn benchmark(args: &RunArgs) -> Result<ExitCode> {
    let targets = Targets::named_by(args)?;
    let settings = Settings::new(args, targets.as_ref())?;
    let placement = Placement::new(args, &trifurca_runtime::allowed_cpus()?)?;
    let run_id = args.id.clone().unwrap_or_else(|| format!("{:08x}", fastrand::u32(..)));
    let output =
        args.output.clone().unwrap_or_else(|| format!("trifurca-bench-{run_id}.json").into());
    check_output(&output)?;
    trifurca_runtime::host::prepare(placement.generator.len())?;

    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone()).context("cannot catch signals")?;
    }
    let report = measure(args, settings, targets, &placement, run_id, &interrupted);
    if interrupted.load(Ordering::Relaxed) {
        eprintln!("interrupted; no result was saved");
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let report = report?;

    let saved = report.save(&output);
    let text = if args.json { report.to_json() } else { report::summary(&report) };
    writeln!(io::stdout(), "{text}").context("cannot print the result")?;
    for warning in report.warnings() {
        eprintln!("warning: {warning}");
    }
    saved?;
    eprintln!("saved {}", output.display());
    Ok(report.failure().map_or(ExitCode::SUCCESS, |failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    }))
}

/// Whichever way this returns, the site is cleaned up and then a temporary broker is stopped.
fn measure(
    args: &RunArgs,
    settings: Settings,
    targets: Option<Targets>,
    placement: &Placement,
    run_id: String,
    interrupted: &Arc<AtomicBool>,
) -> Result<Report> {
    let (broker, targets) = match targets {
        Some(targets) => (None, targets),
        None => {
            let broker = TemporaryBroker::start(&placement.broker, args.temp_dir.as_deref())?;
            eprintln!("started {}", broker.facts());
            let at = |protocol| Target::at(protocol, broker.address());
            let targets = Targets {
                publish: at(settings.publish.protocol()),
                consume: settings.consume.iter().map(|it| at(it.protocol())).collect(),
                connector: None,
            };
            (Some(broker), targets)
        }
    };
    let (timeout, pauses) = (args.timeout, args.pause);
    let mut site = Site::new(&settings, &targets, &run_id, timeout, args.keep || broker.is_some());
    let spins = !args.no_spin && !placement.overlaps();
    let load = Load { settings: &settings, placement, timeout, pauses, spins, interrupted };
    let totals = site.connect(interrupted).and_then(|clients| load.drive(clients));
    drop(site);
    let totals = match &broker {
        Some(broker) => totals.map_err(|error| broker.explain(error))?,
        None => totals?,
    };
    let setup = report::Setup {
        publish_url: targets.publish.to_string(),
        consume_url: targets.consume.iter().map(Target::to_string).collect::<Vec<_>>().join(", "),
        generator_cpus: placement.generator.clone(),
        temporary_broker: broker.map(|broker| broker.facts().clone()),
    };
    Ok(Report::new(args.label.clone().unwrap_or(run_id), settings, setup, totals))
}

/// Catches a mistyped path before the run rather than after it.
fn check_output(output: &Path) -> Result<()> {
    let directory = PathBuf::from(".").join(output.parent().unwrap_or(output));
    ensure!(
        directory.is_dir() && !output.is_dir(),
        "--output {output:?} is not a file in a directory that exists"
    );
    Ok(())
}
