//! `trifurca repair`: keeps what is intact, says what is lost, and checks the result.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};
use serde_json::{Value, json};
use trifurca_engine::offline::{ADMIN, Consequence, Examination, Options, Report};
use trifurca_storage::Draft;

use super::findings::{self, Tense};
use super::{Directory, PlainDisk, hide_others, unless_closed};
use crate::cli::{Exit, output};
use crate::config::Arguments;

const REPORT_TEXT: &str = "report.txt";
const REPORT_JSON: &str = "report.json";
const PASSWORD: &str = "admin.password";

#[derive(Debug, clap::Args)]
#[command(
    mut_args = hide_others,
    after_help = "`trifurca check` shows beforehand what it would lose and change. The damaged \
        files are kept. If it is interrupted, run it again."
)]
pub struct Repair {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Give a queue, stream or namespace whose definition is lost its true name; may be repeated
    #[arg(long, value_name = "recovered-ID=NAME", value_parser = parse_name)]
    name: Vec<(String, String)>,
    /// Lock no user: you know that none was changed or deleted in what the catalog has lost
    #[arg(long)]
    keep_users: bool,
    /// Do not start to ask for logins: you know that the broker has never had a user
    #[arg(long)]
    never_had_users: bool,
    #[command(flatten)]
    serve: Arguments,
}

fn parse_name(text: &str) -> Result<(String, String), &'static str> {
    let (stand_in, name) = text.split_once('=').ok_or("write it as recovered-123=orders")?;
    Ok((stand_in.into(), name.into()))
}

impl Repair {
    pub fn run(self) -> Result<ExitCode> {
        let Self { json, name, keep_users, never_had_users, serve } = self;
        let path = serve.settings()?.options.data_dir;
        become_owner(&path).with_context(|| format!("cannot act as the owner of {path:?}"))?;
        let mut directory = lock(&path)?;
        let draft =
            match Draft::unfinished(&mut directory.disk).map_err(|it| directory.explain(it))? {
                Some(draft) => {
                    output::note("finishing the repair that was interrupted");
                    draft
                }
                None => {
                    let password = trifurca_logins::generate_password();
                    let admin_secret = Some(trifurca_logins::hash_password(password.as_bytes()));
                    let names = name.into_iter().collect();
                    let options =
                        Options { names, keep_users, never_had_users, admin_secret, now_ms: 0 };
                    let examination = directory.examine("checking", &options)?;
                    if examination.report.is_intact() {
                        return nothing_to_do(&examination.report, &path, json);
                    }
                    commit(&mut directory, examination, &password)?
                }
            };
        let again = "the repair is not finished; run `trifurca repair` again";
        draft.finish(&mut directory.disk).context(again)?;

        let saved = path.join(draft.directory()).join(if json { REPORT_JSON } else { REPORT_TEXT });
        let saved = fs::read_to_string(&saved).with_context(|| format!("cannot read {saved:?}"))?;
        unless_closed(if json {
            output::json(&serde_json::from_str::<Value>(&saved)?)
        } else {
            output::line(saved.trim_end())
        })?;
        let after = directory.examine("verifying", &Options::default())?.report;
        if let Some(damage) = after.damage.first() {
            return Err(Exit::Damaged.error(format!(
                "{path:?} is damaged even after the repair, so the disk may be failing: {damage}"
            )));
        }
        let totals = findings::totals(&after.totals);
        output::note(format_args!("{path:?} is repaired, and the broker can start ({totals})"));
        Ok(ExitCode::SUCCESS)
    }
}

/// Root would leave files that the broker's user cannot open, and follow that user's links anywhere.
fn become_owner(path: &Path) -> rustix::io::Result<()> {
    let Some(owner) = fs::metadata(path).ok().filter(|it| geteuid().is_root() && it.uid() != 0)
    else {
        return Ok(());
    };
    set_thread_groups(&[])?;
    set_thread_gid(Gid::from_raw(owner.gid()))?;
    set_thread_uid(Uid::from_raw(owner.uid()))
}

/// Unlike a check, it makes the lock if a copy has none. That waits until the format is known.
fn lock(path: &Path) -> Result<Directory> {
    let open = || Directory::open(path, PlainDisk::writable, File::try_lock);
    match open()? {
        Directory { lock: None, disk, .. } => {
            disk.save("lock", "").map_err(Into::into).and_then(|()| open())
        }
        directory => Ok(directory),
    }
}

fn nothing_to_do(report: &Report, path: &Path, is_json: bool) -> Result<ExitCode> {
    if is_json {
        output::json(&findings::as_json(report))?;
    } else {
        output::line(format!("{path:?} is intact, and nothing was changed"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes the new files and the report. Once this has succeeded, the repair is certain.
fn commit(directory: &mut Directory, examination: Examination, password: &str) -> Result<Draft> {
    if let obstacles @ [_, ..] = &examination.report.obstacles[..] {
        return Err(Exit::Conflict.error(format!("nothing was changed: {}", obstacles.join("; "))));
    }
    let mut draft = Draft::begin(&mut directory.disk).map_err(|it| directory.explain(it))?;
    let report = examination.repair(&mut directory.disk, &mut draft, fastrand::u64(..));
    let written =
        report.map_err(anyhow::Error::from).and_then(|it| save(directory, &draft, &it, password));
    if let Err(error) = written {
        // The disk may be full, and the drafts are of no use. Any that stay do no harm.
        let _ = draft.abandon(&mut directory.disk);
        return Err(error.context("the repair has failed, and nothing was changed"));
    }
    draft
        .commit(&mut directory.disk)
        .context("the repair has failed; run `trifurca repair` again")?;
    Ok(draft)
}

fn save(directory: &Directory, draft: &Draft, report: &Report, password: &str) -> Result<()> {
    let own = |name: &str| format!("{}/{name}", draft.directory());
    let has_admin =
        report.consequences.iter().any(|it| matches!(it, Consequence::AdminCreated { .. }));
    let password_file = has_admin.then(|| own(PASSWORD));
    let kept: Vec<_> = draft.kept().map(|file| file.to_string()).collect();

    let mut text = findings::as_text(report, Tense::Has);
    text += &findings::section("The originals are kept, until you delete them, as", kept.iter());
    if let Some(file) = &password_file {
        directory.disk.save(file, &format!("{password}\n"))?;
        text += &format!("The password of {ADMIN:?} is in {file}.\n");
    }
    text += &format!("This report is {}.\n", own(REPORT_TEXT));
    let mut all = findings::as_json(report);
    all["repair"] =
        json!({"directory": draft.directory(), "kept": kept, "password_file": password_file});
    directory.disk.save(&own(REPORT_JSON), &format!("{all}\n"))?;
    Ok(directory.disk.save(&own(REPORT_TEXT), &text)?)
}
