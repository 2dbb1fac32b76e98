//! `backup`: fetching a copy of a running broker.

mod directory;

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use ureq::http::Method;

use self::directory::Draft;
use super::Exit;
use super::client::Client;
use super::output::{self, progress_bar};
use crate::units::rounded_bytes;

const BUFFER_BYTES: usize = 256 * 1024;

#[derive(Debug, Args)]
pub struct Backup {
    /// The directory to create, or - for a tar archive on standard output
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

impl Backup {
    pub fn run(self, client: &Client) -> Result<()> {
        if self.to == Path::new("-") {
            return write_archive(client);
        }
        let is_interrupted = catch_signals().context("cannot catch Ctrl-C")?;
        let mut draft = Draft::create(&self.to)?;
        let mut download = Download::start(client, is_interrupted)?;
        let unpacked = draft.unpack(&mut download);
        let bytes = download.finish(unpacked)?;
        draft.finish()?;
        let done = json!({ "directory": self.to.to_string_lossy(), "bytes": bytes });
        client.report(&done, |_| format!("copied {} to {:?}", rounded_bytes(bytes), self.to))
    }
}

fn write_archive(client: &Client) -> Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        return Err(
            Exit::Usage.error("an archive is not for a terminal; send it to a file or pipe")
        );
    }
    let mut download = Download::start(client, Arc::default())?;
    let written = copy(&mut download, &mut stdout).and_then(|()| stdout.flush());
    let bytes = download.finish(written.context("cannot write to standard output"))?;
    output::note(format_args!("copied {}", rounded_bytes(bytes)));
    Ok(())
}

/// The first signal only sets the flag, so that what is half done gets removed.
fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_interrupted.clone())?;
        flag::register(signal, is_interrupted.clone())?;
    }
    Ok(is_interrupted)
}

fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    io::copy(&mut io::BufReader::with_capacity(BUFFER_BYTES, from), to).map(drop)
}

/// The archive as it arrives. It shows progress, and remembers why it has ended early.
struct Download {
    body: Box<dyn Read>,
    len: u64,
    bar: ProgressBar,
    is_interrupted: Arc<AtomicBool>,
    failure: Option<anyhow::Error>,
}

impl Download {
    fn start(client: &Client, is_interrupted: Arc<AtomicBool>) -> Result<Self> {
        let (len, body) = client.download(Method::POST, "backup")?;
        let template = "{prefix} {bar:20.cyan/dim} {bytes} of {total_bytes}  {bytes_per_sec}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = progress_bar("copying", len).with_style(style.progress_chars("━╸─"));
        Ok(Self { body: Box::new(body), len, bar, is_interrupted, failure: None })
    }

    /// Takes the `result` of whoever has read it, and returns its length if all has arrived.
    fn finish(mut self, result: Result<()>) -> Result<u64> {
        let result = result.and_then(|()| Ok(copy(&mut self, &mut io::sink())?));
        self.failure.map_or(result, Err).map(|()| self.len)
    }

    fn fail(&mut self, failure: anyhow::Error) -> io::Error {
        self.failure.get_or_insert(failure);
        io::Error::other("the download has failed")
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_interrupted.load(Ordering::Relaxed) {
            return Err(self.fail(anyhow!("the backup was interrupted")));
        }
        let count = self.body.read(buffer).map_err(|error| {
            let [done, all] = [self.bar.position(), self.len].map(rounded_bytes);
            self.fail(Exit::Unreachable.error(format_args!(
                "the backup has ended after {done} of {all}: {error}; see the broker's log"
            )))
        })?;
        self.bar.inc(count as u64);
        Ok(count)
    }
}
