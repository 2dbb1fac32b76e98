//! `trifurca check` and `trifurca repair`, which work on a data directory while no broker does.

mod disk;
mod findings;
mod repair;

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trifurca_engine::offline::{self, Examination, Options, Report};
use trifurca_storage::Error;

pub use self::disk::PlainDisk;
use self::findings::Tense;
pub use self::repair::Repair;
use crate::cli::{Exit, output};
use crate::clock;
use crate::config::Arguments;
use crate::serve::patiently;

/// The flags that are shown in the help. The others of `serve` are taken too.
const SHOWN_FLAGS: [&str; 6] =
    ["config", "data_dir", "json", "name", "keep_users", "never_had_users"];

/// A data directory has at least one of these.
const OWN_NAMES: [&str; 4] = [offline::FORMAT_FILE, "catalog", "lanes", "streams"];

#[derive(Debug, clap::Args)]
#[command(
    mut_args = hide_others,
    after_help = "It finds the directory as `trifurca serve` does, and writes nothing.\n\nExit \
        status: 0 intact, 8 damaged, 3 no data directory, 5 in use, 9 of another format, 1 failure"
)]
pub struct Check {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    serve: Arguments,
}

fn hide_others(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "data_dir" => flag.help("The data directory"),
        id if SHOWN_FLAGS.contains(&id) => flag,
        _ => flag.hide(true),
    }
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let path = self.serve.settings()?.options.data_dir;
        let report = examine(&path)?;
        let totals = findings::totals(&report.totals);
        let verdict = if report.is_intact() {
            format!("{path:?} is intact ({totals})")
        } else {
            format!(
                "{path:?} is damaged. Restore it from a backup, or run `trifurca repair` to keep \
                 what is intact ({totals})"
            )
        };
        let printed = if self.json {
            output::json(&findings::as_json(&report))
        } else {
            output::line(findings::as_text(&report, Tense::Would) + &verdict)
        };
        unless_closed(printed)?;
        Ok(if report.is_intact() { ExitCode::SUCCESS } else { Exit::Damaged.into() })
    }
}

/// Checks the data directory at `path`, with progress on a terminal.
pub fn examine(path: &Path) -> Result<Report> {
    let mut directory = Directory::open(path, PlainDisk::read_only, File::try_lock_shared)?;
    Ok(directory.examine("checking", &Options::default())?.report)
}

/// A data directory of this format, on which no broker can start while this lives.
struct Directory {
    path: PathBuf,
    disk: PlainDisk,
    lock: Option<File>,
}

impl Directory {
    fn open(
        path: &Path,
        disk: fn(&Path) -> PlainDisk,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let cannot = || format!("cannot read the data directory {path:?}");
        let exist: Vec<_> = OWN_NAMES
            .iter()
            .map(|name| path.join(name).try_exists())
            .collect::<Result<_, _>>()
            .with_context(cannot)?;
        if !exist.contains(&true) {
            return Err(Exit::NotFound
                .error(format!("{path:?} is no data directory; name one with --data-dir")));
        }
        let file = match File::open(path.join("lock")) {
            // A copy may have none, and a broker would have made it.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(file.with_context(cannot)?),
        };
        let attempt = || file.iter().try_for_each(|file| lock(file).map_err(io::Error::from));
        match patiently(ErrorKind::WouldBlock, attempt) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Exit::Conflict.error(format!(
                    "the data directory {path:?} is in use by a broker, a check or a repair; stop \
                     that first, or work on a backup"
                )));
            }
            result => result.with_context(cannot)?,
        }
        let mut directory = Self { path: path.into(), disk: disk(path), lock: file };
        offline::check_format(&mut directory.disk).map_err(|error| directory.explain(error))?;
        Ok(directory)
    }

    fn examine(&mut self, doing: &'static str, options: &Options) -> Result<Examination> {
        let template = "{prefix} {bar:20.cyan/dim} {bytes} of {total_bytes}  {bytes_per_sec}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        self.disk.progress = ProgressBar::new(self.disk.stored_bytes(Path::new("")))
            .with_style(style.progress_chars("━╸─"))
            .with_prefix(doing)
            .with_finish(ProgressFinish::AndClear);
        let now_ms = clock::now_ms();
        let examination = offline::examine(&mut self.disk, &Options { now_ms, ..options.clone() });
        self.disk.progress = ProgressBar::hidden();
        examination.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> anyhow::Error {
        let exit = match error {
            Error::UnknownFormat { .. } | Error::NoFormat { .. } => Exit::OtherFormat,
            Error::UnfinishedRepair | Error::UnfinishedBackup | Error::Damaged { .. } => {
                Exit::Damaged
            }
            _ => Exit::Other,
        };
        exit.error(format!("in the data directory {:?}: {error}", self.path))
    }
}

/// A reader that has had enough, as with `| head`, must not turn the verdict into success.
fn unless_closed(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<output::StdoutClosed>() { Ok(()) } else { Err(error) })
}
