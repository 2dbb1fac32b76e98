//! `trifurca doctor`: tries what the broker needs of this host, and says what to change.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use trifurca_runtime::Descriptors;
use trifurca_runtime::host::{self, Medium, Unfit};

use crate::config::Arguments;
use crate::space::Space;
use crate::units::rounded_bytes;

/// The first with multishot receive.
const OLDEST_KERNEL: (u32, u32) = (6, 0);
/// Each connection takes one.
const AMPLE_FILES: u64 = 65_536;
/// An SSD takes well under this, and a spinning disk more.
const SLOW_SYNC: Duration = Duration::from_millis(5);
const SYNCS: usize = 200;
const SYNCING_TIME: Duration = Duration::from_secs(2);

/// The flags of `serve` that are shown in the help. The others are taken too.
const SHOWN_FLAGS: [&str; 6] = ["config", "data_dir", "disk_reserve", "shards", "cpus", "json"];

#[derive(Debug, clap::Args)]
#[command(
    mut_args = |flag| { let is_shown = SHOWN_FLAGS.contains(&flag.get_id().as_str()); flag.hide(!is_shown) },
    after_help = "It takes the flags, variables and config file of `trifurca serve`, and exits \
        with 1 if the host cannot run the broker."
)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    serve: Arguments,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Debug, Serialize)]
struct Finding {
    verdict: Verdict,
    found: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// The broker would run, but badly.
    Warning,
    /// The broker would not start.
    Failure,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let options = self.serve.settings()?.options;
        let shards = options.placement()?.shards;
        let data_dir = std::path::absolute(&options.data_dir)?;
        // The broker would create what is missing, on the file system of what is there.
        let place = data_dir.ancestors().find(|it| it.exists()).unwrap_or(&data_dir);

        let mut checks = Vec::new();
        let mut add = |name, result: io::Result<Finding>| {
            checks.push(Check { name, finding: result.unwrap_or_else(Finding::failure) })
        };
        add("kernel", Ok(kernel(&rustix::system::uname().release().to_string_lossy())));
        // These raise the limits, as the broker does before it sets up a ring.
        add("memlock", memlock(shards));
        add("open_files", Descriptors::claim(shards.into()).map(open_files));
        add("io_uring", host::check_io_uring().map(|()| Finding::ok("allowed, and recent enough")));
        let medium = host::check_direct_io(place);
        let is_disk = matches!(medium, Ok(Medium::Disk));
        add("direct_io", medium.map(|medium| direct_io(medium, place)));
        if is_disk {
            add("sync_latency", host::time_syncs(place, SYNCS, SYNCING_TIME).map(sync_latency));
        }
        add("disk_space", Space::of(place, options.disk_reserve).map(disk_space));

        let is_fit = checks.iter().all(|check| check.finding.verdict != Verdict::Failure);
        let mut out = io::stdout().lock();
        if self.json {
            writeln!(out, "{}", json!({"ok": is_fit, "checks": checks}))?;
        } else {
            checks.iter().try_for_each(|check| check.print(&mut out))?;
        }
        Ok(if is_fit { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Check {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = match self.finding.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "WARNING",
            Verdict::Failure => "FAILURE",
        };
        writeln!(out, "{verdict:9}{:14}{}", self.name, self.finding.found)?;
        self.finding.fix.iter().try_for_each(|fix| writeln!(out, "{:23}fix: {fix}", ""))
    }
}

impl Finding {
    fn ok(found: impl Into<String>) -> Self {
        Self { verdict: Verdict::Ok, found: found.into(), fix: None }
    }

    fn warn_if(self, is_poor: bool, fix: &str) -> Self {
        if is_poor {
            Self { verdict: Verdict::Warning, fix: Some(fix.into()), ..self }
        } else {
            self
        }
    }

    fn failure(error: io::Error) -> Self {
        let (found, fix) = match error.downcast() {
            Ok(Unfit { problem, fix }) => (problem, Some(fix)),
            Err(error) => (error.to_string(), None),
        };
        Self { verdict: Verdict::Failure, found, fix }
    }
}

/// An old one only earns a warning, since a vendor may have brought its io_uring up to date.
fn kernel(release: &str) -> Finding {
    let mut numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse().ok());
    let is_old = numbers.next().zip(numbers.next()).is_none_or(|version| version < OLDEST_KERNEL);
    Finding::ok(format!("Linux {release}")).warn_if(is_old, "upgrade to Linux 6.0 or newer")
}

fn memlock(shards: u16) -> io::Result<Finding> {
    let limit = host::check_memlock(shards.into())?.map_or("unlimited".into(), rounded_bytes);
    let plural = if shards == 1 { "" } else { "s" };
    Ok(Finding::ok(format!("{limit}, enough for {shards} shard{plural}")))
}

fn open_files(descriptors: Descriptors) -> Finding {
    let (limit, connections) = (descriptors.limit(), descriptors.connections());
    Finding::ok(format!("{limit}, enough for at least {connections} connections"))
        .warn_if(limit < AMPLE_FILES, &format!("raise the limit {}", host::OPEN_FILES_FIX))
}

fn direct_io(medium: Medium, place: &Path) -> Finding {
    let found = match medium {
        Medium::Disk => format!("O_DIRECT works in {place:?}"),
        Medium::Memory => format!("{place:?} is in memory (tmpfs), so nothing survives a reboot"),
    };
    Finding::ok(found).warn_if(medium == Medium::Memory, "choose a directory on ext4 or XFS")
}

fn sync_latency(mut times: Vec<Duration>) -> Finding {
    times.sort_unstable();
    let (count, median, longest) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
    let found =
        format!("median {median:.1?}, longest {longest:.1?}, of {count} synced 4 KiB writes");
    Finding::ok(found).warn_if(
        median > SLOW_SYNC,
        "put the data directory on an SSD, since each durable acknowledgement waits for a sync",
    )
}

fn disk_space(space: Space) -> Finding {
    let [free, reserve] = [space.free_bytes, space.reserve_bytes].map(rounded_bytes);
    Finding::ok(format!("{free} free, and publishers pause below {reserve}"))
        .warn_if(space.low, "free some space, or lower --disk-reserve")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_judged_by_its_first_two_numbers() {
        let verdicts =
            ["6.0.0", "10.1-rc2", "5.15.0-91-generic", "odd"].map(|it| kernel(it).verdict);
        assert_eq!(verdicts, [Verdict::Ok, Verdict::Ok, Verdict::Warning, Verdict::Warning]);
    }

    #[test]
    fn a_disk_is_slow_by_its_median() {
        let verdict = |ms: [u64; 3]| sync_latency(ms.map(Duration::from_millis).into()).verdict;
        assert_eq!([verdict([90, 1, 2]), verdict([9, 1, 8])], [Verdict::Ok, Verdict::Warning]);
    }
}
