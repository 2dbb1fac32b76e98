//! The result of a run, its file, and the ways to show it.

mod compare;
pub mod format;
mod latency;
mod plot;
mod summary;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::compare::compare;
use self::format::grouped;
use self::latency::Latency;
pub use self::summary::summary;
use crate::args::parse_label;
use crate::broker::BrokerFacts;
use crate::load::{Counts, Tally};
use crate::settings::Settings;

/// Goes up when a field changes its meaning or goes away.
const FORMAT_VERSION: u64 = 1;
const FILE_BYTES_MAX: u64 = 16 * 1024 * 1024;
/// A generator that is busier than this may have been slower than the broker.
const BUSY_FRACTION_MAX: f64 = 0.9;

/// Everything about one run. Its JSON form is the result file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    format_version: u64,
    label: String,
    finished_at: String,
    settings: Settings,
    /// As asked of the broker.
    durability: String,
    setup: Setup,
    host: Host,
    published_per_s: u64,
    received_per_s: u64,
    /// The share of the measured time that the busiest thread had work.
    generator_busy_fraction: f64,
    counts: Counts,
    end_to_end_latency: Option<Latency>,
    acknowledgement_latency: Option<Latency>,
}

/// Where the two ends ran. The URLs hold no login.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub publish_url: String,
    pub consume_url: String,
    pub generator_cpus: Vec<usize>,
    pub temporary_broker: Option<BrokerFacts>,
}

/// The generator's machine and version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Host {
    cpu_model: Option<String>,
    cpus: usize,
    architecture: String,
    kernel: String,
    generator_version: String,
}

impl Host {
    fn this() -> Self {
        let cpu_info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpu_info.lines().find_map(|it| it.strip_prefix("model name")?.split_once(':'));
        Self {
            cpu_model: model.map(|(_, name)| name.trim().to_owned()),
            cpus: cpu_info.lines().filter(|line| line.starts_with("processor")).count(),
            architecture: std::env::consts::ARCH.into(),
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            generator_version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}

impl Report {
    pub fn new(label: String, settings: Settings, setup: Setup, tally: Tally) -> Self {
        let rate = |count: u64, time_ns: u64| (count as f64 * 1e9 / time_ns.max(1) as f64).round();
        let duration_ns = settings.duration_ms * 1_000_000;
        let (published_per_s, received_per_s) = match settings.messages {
            Some(_) => (
                rate(tally.counts.published, tally.publishing_ns),
                rate(tally.counts.received, tally.receiving_ns),
            ),
            None => (
                rate(tally.measured_published, duration_ns),
                rate(tally.measured_received, duration_ns),
            ),
        };
        Self {
            format_version: FORMAT_VERSION,
            label,
            finished_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            durability: settings.durability(),
            settings,
            setup,
            host: Host::this(),
            published_per_s: published_per_s as u64,
            received_per_s: received_per_s as u64,
            generator_busy_fraction: (tally.busy_fraction * 1e3).round() / 1e3,
            counts: tally.counts,
            end_to_end_latency: Latency::new(tally.end_to_end.finish()),
            acknowledgement_latency: Latency::new(tally.acknowledgement.finish()),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is text")
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        fs::write(path, self.to_json() + "\n").with_context(|| format!("cannot write {path:?}"))
    }

    fn load(path: &Path) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX).read_to_string(&mut text))
            .map_err(Error::new)
            .and_then(|_| Self::from_json(&text))
            .with_context(|| format!("cannot read the result file {path:?}"))
    }

    fn from_json(text: &str) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(text).context("it is not JSON")?;
        let version = json["format_version"].as_u64().context("it has no format_version")?;
        ensure!(
            version == FORMAT_VERSION,
            "it has format version {version}, and this program reads version {FORMAT_VERSION}"
        );
        let report: Self = serde_json::from_value(json)?;
        parse_label(&report.label).map_err(Error::msg)?;
        Ok(report)
    }

    /// Why the run must not pass for a good one.
    pub fn failure(&self) -> Option<String> {
        let Counts { acknowledged, received, lost, .. } = self.counts;
        if self.settings.consumers == 0 {
            return (acknowledged == 0).then(|| "no message was acknowledged".into());
        }
        if received == 0 {
            return Some("no message was received".into());
        }
        (lost > 0 && self.settings.guarantees_delivery()).then(|| {
            format!("{} deliveries were lost in a mode that guarantees them", grouped(lost))
        })
    }

    /// What a reader should know before trusting the figures.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.counts.unsent > 0 {
            let unsent = grouped(self.counts.unsent);
            warnings.push(match self.settings.messages {
                Some(_) => format!("--duration was over with {unsent} messages still to send"),
                None => format!(
                    "the rate was not kept up: {unsent} messages were due but never sent, and have \
                     no latency"
                ),
            });
        }
        if self.generator_busy_fraction > BUSY_FRACTION_MAX {
            warnings.push("the generator was hardly ever idle, so it may be the limit".into());
        }
        if let Some(broker) = &self.setup.temporary_broker {
            if broker.in_memory {
                warnings
                    .push("the broker's data was on tmpfs; choose a disk with --temp-dir".into());
            }
            if broker.cpus.iter().any(|cpu| self.setup.generator_cpus.contains(cpu)) {
                warnings.push("the broker and the generator shared a CPU".into());
            }
        }
        warnings
    }
}

#[cfg(test)]
impl Report {
    /// Ten seconds in which `count` messages took 1, 2, 3... times `step_ns`.
    fn example(label: &str, options: &str, count: u64, step_ns: u64) -> Self {
        let mut tally = Tally { measured_received: count, ..Tally::default() };
        tally.counts.received = count;
        (1..=count).for_each(|step| tally.end_to_end.record(step * step_ns));
        Self::new(label.into(), Settings::parse(options).unwrap(), Setup::default(), tally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_survives_its_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for options in [
            "--rate 5k",
            "--protocol kafka --consume-protocol amqp --durable",
            "--consume-protocol kafka,mqtt",
        ] {
            let report = Report::example("a", options, 1000, 1234);
            report.save(file.path()).unwrap();
            assert_eq!(Report::load(file.path()).unwrap(), report);
        }
    }

    #[test]
    fn each_side_of_a_counted_run_is_timed_by_itself() {
        let counts = Counts { published: 1000, received: 1000, ..Counts::default() };
        let (publishing_ns, receiving_ns) = (2_000_000_000, 250_000_000);
        let tally = Tally { counts, publishing_ns, receiving_ns, ..Tally::default() };
        let settings = Settings::parse("--messages 1k").unwrap();
        let report = Report::new("a".into(), settings, Setup::default(), tally);
        assert_eq!((report.published_per_s, report.received_per_s), (500, 4000));
    }

    #[test]
    fn a_foreign_or_damaged_file_is_refused() {
        let json = Report::example("a", "", 10, 1).to_json();
        for (from, to, reason) in [
            ("\"format_version\": 1", "\"format_version\": 2", "format version 2"),
            ("\"HISTEwAA", "\"HISTE///", "histogram is damaged"),
            ("\"label\": \"a\"", "\"label\": \"\\u001b[2J\"", "printable"),
        ] {
            let error = Report::from_json(&json.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn silence_fails_any_run_and_loss_only_a_guaranteed_one() {
        let fails = |options, received| {
            let mut report = Report::example("a", options, received, 1);
            report.counts.lost = 1;
            report.failure().is_some()
        };
        assert_eq!([fails("", 0), fails("", 5), fails("--qos 1", 5)], [true, false, true]);
    }

    #[test]
    fn without_consumers_a_run_needs_only_acknowledgements() {
        let mut report = Report::example("a", "--protocol kafka --consumers 0", 0, 1);
        assert!(report.failure().is_some());
        report.counts.acknowledged = 1;
        assert_eq!(report.failure(), None);
    }
}
