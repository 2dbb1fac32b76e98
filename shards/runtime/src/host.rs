//! Checks of the host at start-up. Each error names its fix.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::sys::{check, context};
use crate::{BLOCK_BYTES, Sockets};

/// glommio refuses to start below this.
const MEMLOCK_MIN_BYTES: u64 = 512 * 1024;
/// A thread's five rings and glommio's registered buffers, rounded up.
const MEMLOCK_PER_THREAD_BYTES: u64 = 288 * 1024;
const MEMLOCK_FIX: &str = "raise it with `ulimit -l`, LimitMEMLOCK= in a systemd unit or \
    `docker run --ulimit memlock=-1`, or run fewer threads";
/// Where the open-file limit is raised.
pub const OPEN_FILES_FIX: &str =
    "with `ulimit -n`, LimitNOFILE= in a systemd unit or `docker run --ulimit nofile=1048576`";
/// The kernel lowers this to `net.core.somaxconn`.
const LISTEN_BACKLOG: libc::c_int = 65_535;

#[repr(align(4096))]
struct Block([u8; BLOCK_BYTES]);

static ZEROS: Block = Block([0; BLOCK_BYTES]);

/// What the host lacks. It is the payload of this module's errors that know their fix.
#[derive(Debug)]
pub struct Unfit {
    /// What was found.
    pub problem: String,
    /// What to change.
    pub fix: String,
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.fix)
    }
}

impl std::error::Error for Unfit {}

pub(crate) fn unfit(kind: ErrorKind, problem: String, fix: impl Into<String>) -> io::Error {
    io::Error::new(kind, Unfit { problem, fix: fix.into() })
}

/// Raises the process's limits, and checks that `threads` threads can run.
pub fn prepare(threads: usize) -> io::Result<()> {
    raise_open_file_limit()?;
    check_memlock(threads)?;
    check_io_uring()
}

/// Checks that io_uring is allowed, and recent enough for [`Sockets`].
pub fn check_io_uring() -> io::Result<()> {
    // Multishot receive has no probe, but came in Linux 6.0 with the ring's SINGLE_ISSUER flag.
    Sockets::new().map(drop)
}

/// Adds the likely cause and its fix to a failure to set up a ring.
pub(crate) fn explain_ring_error(error: io::Error) -> io::Error {
    let fix = match error.raw_os_error() {
        Some(libc::ENOSYS | libc::EPERM | libc::EACCES) => "io_uring is missing or blocked: use Linux 6.0 or newer \
            with `sysctl kernel.io_uring_disabled=0`, and in Docker a seccomp profile that allows io_uring_setup, \
            io_uring_enter and io_uring_register (or `--security-opt seccomp=unconfined`)"
            .to_owned(),
        Some(libc::EINVAL | libc::EOPNOTSUPP) => {
            "multishot receive and provided buffer rings need Linux 6.0 or newer: upgrade the kernel".to_owned()
        }
        Some(libc::ENOMEM) => format!("the memlock limit, which all of a user's processes share, is used up: {MEMLOCK_FIX}"),
        Some(libc::EMFILE) => "raise the open-file limit with `ulimit -n`".to_owned(),
        _ => return context(error, "cannot set up io_uring"),
    };
    unfit(error.kind(), format!("cannot set up io_uring: {error}"), fix)
}

/// Raises the soft memlock limit to the hard one, and checks that it is enough for `threads`.
/// Returns it in bytes, if there is one.
pub fn check_memlock(threads: usize) -> io::Result<Option<u64>> {
    let limit_bytes = raise_limit(libc::RLIMIT_MEMLOCK as _)?;
    // SAFETY: the call takes no arguments and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    // Root is normally not charged. Where it is, setting up a ring fails with the same advice.
    let charged_bytes =
        if is_root { 0 } else { MEMLOCK_PER_THREAD_BYTES.saturating_mul(threads as u64) };
    let needed_bytes = charged_bytes.max(MEMLOCK_MIN_BYTES);
    if limit_bytes < needed_bytes {
        let (limit_kib, needed_kib) = (limit_bytes / 1024, needed_bytes / 1024);
        let problem =
            format!("the memlock limit is {limit_kib} KiB, and io_uring needs {needed_kib} KiB");
        return Err(unfit(ErrorKind::OutOfMemory, problem, MEMLOCK_FIX));
    }
    Ok(Some(limit_bytes).filter(|&bytes| bytes != libc::RLIM_INFINITY))
}

/// Raises the soft limit on open files to the hard one, and returns it.
pub fn raise_open_file_limit() -> io::Result<u64> {
    raise_limit(libc::RLIMIT_NOFILE as _)
}

/// Returns the soft limit in force afterwards, which is the old one if a sandbox forbids the change.
fn raise_limit(resource: libc::c_int) -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writes.
    check(unsafe { libc::getrlimit(resource as _, &mut limit) })
        .map_err(|error| context(error, "cannot read a resource limit"))?;
    let raised = libc::rlimit { rlim_cur: limit.rlim_max, ..limit };
    // SAFETY: `raised` is valid for reads.
    let refused = unsafe { libc::setrlimit(resource as _, &raised) } < 0;
    Ok(if refused { limit.rlim_cur } else { raised.rlim_cur })
}

/// What a directory's files are kept on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// A file system with direct I/O.
    Disk,
    /// tmpfs: everything works, and nothing survives a reboot.
    Memory,
}

/// Checks that the existing directory `dir` takes direct writes.
pub fn check_direct_io(dir: &Path) -> io::Result<Medium> {
    with_probe(dir, probe_direct_io)
}

/// Times `count` synced direct writes of a block in `dir`, as a commit makes them. It stops early
/// once they have taken `patience`, but not before the first.
pub fn time_syncs(dir: &Path, count: usize, patience: Duration) -> io::Result<Vec<Duration>> {
    with_probe(dir, |path| {
        let file = open_direct(path)?;
        // An interrupt now leaves nothing behind.
        fs::remove_file(path)?;
        let offsets = (0..count).map(|block| (block * BLOCK_BYTES) as u64);
        // Like a journal's file it is written ahead, so that a sync has no metadata to write.
        offsets.clone().try_for_each(|offset| file.write_all_at(&ZEROS.0, offset))?;
        file.sync_all()?;

        let (mut times, deadline) = (Vec::new(), Instant::now() + patience);
        for offset in offsets {
            let began_at = Instant::now();
            file.write_all_at(&ZEROS.0, offset)?;
            file.sync_data()?;
            times.push(began_at.elapsed());
            if Instant::now() > deadline {
                break;
            }
        }
        Ok(times)
    })
}

/// Lends `probe` the name of a scratch file in `dir`, and explains its failure.
fn with_probe<T>(dir: &Path, probe: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(format!(".direct-io-probe-{}", std::process::id()));
    let result = probe(&path);
    // The file may never have been created, and a leftover does no harm.
    let _ = fs::remove_file(&path);
    result.map_err(|error| {
        let fix = match error.raw_os_error() {
            Some(libc::EINVAL | libc::EOPNOTSUPP) => {
                "its file system lacks direct I/O (O_DIRECT): choose a directory on ext4 or XFS"
            }
            Some(libc::ENOSPC | libc::EDQUOT) => "free some space or choose another directory",
            _ => "choose a directory that exists and that this user may write to",
        };
        unfit(error.kind(), format!("cannot write to {dir:?}: {error}"), fix)
    })
}

fn probe_direct_io(path: &Path) -> io::Result<Medium> {
    let file = File::create(path)?;
    // SAFETY: the structure holds only integers.
    let mut stats: libc::statfs = unsafe { std::mem::zeroed() };
    // SAFETY: the descriptor is open and `stats` is valid for writes.
    check(unsafe { libc::fstatfs(file.as_raw_fd(), &mut stats) })?;
    if i128::from(stats.f_type) == i128::from(libc::TMPFS_MAGIC) {
        return Ok(Medium::Memory);
    }
    open_direct(path)?.write_all_at(&ZEROS.0, 0)?;
    Ok(Medium::Disk)
}

fn open_direct(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).custom_flags(libc::O_DIRECT).open(path)
}

/// Listens on `address` with `SO_REUSEADDR`, so that a restart can bind at once, and without
/// `SO_REUSEPORT`, so that a second process cannot.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let bind = || {
        let listener = TcpListener::bind(address)?;
        // SAFETY: the descriptor is open. Listening again only changes the backlog.
        check(unsafe { libc::listen(listener.as_raw_fd(), LISTEN_BACKLOG) })?;
        Ok(listener)
    };
    bind().map_err(|error: io::Error| {
        let reason = match error.kind() {
            ErrorKind::AddrInUse => format!(
                "port {0} is in use; stop the process that holds it (`ss -ltnp sport = :{0}` names it) \
                 or listen on another port",
                address.port()
            ),
            ErrorKind::PermissionDenied => format!("{error}; use a port above 1023 or grant CAP_NET_BIND_SERVICE"),
            ErrorKind::AddrNotAvailable => format!("{error}; use an address of this host"),
            _ => error.to_string(),
        };
        io::Error::new(error.kind(), format!("cannot listen on {address}: {reason}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_that_cannot_start_names_the_fix() {
        for (errno, fix) in [
            (libc::EPERM, "kernel.io_uring_disabled"),
            (libc::ENOSYS, "seccomp"),
            (libc::EINVAL, "Linux 6.0"),
            (libc::ENOMEM, "ulimit -l"),
        ] {
            let message = explain_ring_error(io::Error::from_raw_os_error(errno)).to_string();
            assert!(message.contains(fix), "{message}");
        }
    }
}
