//! A broker that lasts for one run.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use anyhow::{Context, Error, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use trifurca_runtime::host::{Medium, check_direct_io};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(10);
const FIRST_LINE_BYTES_MAX: u64 = 4096;
const LOG_FILE: &str = "broker.log";
const LOG_LINES_SHOWN: usize = 5;

/// What a reader of the result needs to know about the broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrokerFacts {
    /// It had a shard on each.
    pub cpus: Vec<usize>,
    pub directory: String,
    /// The directory was on tmpfs, where a sync costs nothing.
    pub in_memory: bool,
}

/// This executable's `serve` command. Dropping this stops it and removes its directory.
pub struct TemporaryBroker {
    process: Process,
    address: SocketAddr,
    facts: BrokerFacts,
}

struct Process {
    child: Child,
    directory: TempDir,
}

impl TemporaryBroker {
    /// Returns once the broker is listening. Its directory is made in `parent`.
    pub fn start(cpus: &[usize], parent: Option<&Path>) -> Result<Self> {
        let parent = parent.map_or_else(default_parent, Path::to_owned);
        let in_memory =
            check_direct_io(&parent).context("choose another --temp-dir")? == Medium::Memory;
        let directory = tempfile::Builder::new()
            .prefix("trifurca-bench-")
            .tempdir_in(&parent)
            .with_context(|| format!("cannot make a directory in {parent:?}"))?;
        let facts = BrokerFacts {
            cpus: cpus.to_vec(),
            directory: directory.path().display().to_string(),
            in_memory,
        };
        // Those settings are meant for the user's own broker.
        let is_setting = |name: &OsString| name.as_encoded_bytes().starts_with(b"TRIFURCA_");
        let mut child = Command::new(env::current_exe()?)
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| !is_setting(name)))
            .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
            .arg(directory.path().join("data"))
            .args(["--shards", &cpus.len().to_string(), "--cpus", &cpu_list(cpus)])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(directory.path().join(LOG_FILE))?)
            .spawn()
            .context("cannot start a temporary broker")?;
        let stdout = child.stdout.take().expect("stdout is piped");
        let process = Process { child, directory };
        let address = announced_address(stdout).map_err(|error| process.explain(error))?;
        Ok(Self { process, address, facts })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn facts(&self) -> &BrokerFacts {
        &self.facts
    }

    /// Adds the end of the broker's log, which is about to be removed, to an error.
    pub fn explain(&self, error: Error) -> Error {
        self.process.explain(error)
    }
}

impl Process {
    fn explain(&self, error: Error) -> Error {
        let log = fs::read_to_string(self.directory.path().join(LOG_FILE)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n  ");
        if tail.is_empty() {
            return error;
        }
        anyhow::anyhow!("{error:#}\nthe broker's log ends:\n  {tail}")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The child has not been waited for, so its id is still its own even if it has exited.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let deadline = Instant::now() + STOP_TIMEOUT;
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() >= deadline {
                eprintln!("warning: the temporary broker ignored SIGTERM and was killed");
                let _ = self.child.kill().and_then(|()| self.child.wait());
                return;
            }
            thread::sleep(STOP_POLL);
        }
    }
}

fn default_parent() -> PathBuf {
    [env::temp_dir(), "/var/tmp".into()]
        .into_iter()
        .find(|directory| matches!(check_direct_io(directory), Ok(Medium::Disk)))
        .unwrap_or_else(env::temp_dir)
}

fn announced_address(stdout: ChildStdout) -> Result<SocketAddr> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut stdout, mut line) = (BufReader::new(stdout), String::new());
        let _ = stdout.by_ref().take(FIRST_LINE_BYTES_MAX).read_line(&mut line);
        let _ = sender.send(line);
        // A full or closed pipe would get in the broker's way.
        let _ = io::copy(&mut stdout, &mut io::sink());
    });
    let line = receiver.recv_timeout(START_TIMEOUT).unwrap_or_default();
    line.strip_prefix("listening on ")
        .and_then(|rest| rest.split([' ', ',', '\n']).next()?.parse().ok())
        .context("the temporary broker did not start listening")
}

/// CPUs as `--cpus` takes them.
pub fn cpu_list(cpus: &[usize]) -> String {
    cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

impl fmt::Display for BrokerFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let medium = if self.in_memory { "tmpfs" } else { "disk" };
        let cpus = cpu_list(&self.cpus);
        write!(f, "a temporary broker on CPU {cpus}, in {:?} ({medium})", self.directory)
    }
}
