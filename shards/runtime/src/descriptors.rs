//! Sharing the open-file limit between connections and the process's own files.
//!
//! The kernel hands out the lowest free descriptor. So if no connection may keep a number from the
//! reserve, the reserve is there for files, and nothing has to be counted or shared by threads.
//!
//! | Numbers | Are for |
//! |---|---|
//! | The lowest | Anything |
//! | The reserve | Files, and a connection for the moment between its accept and its move |
//! | The highest | Surplus connections, which are moved there to be answered |

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::disk::OPEN_FILES_MAX;
use crate::host;
use crate::sys::check;

/// What a thread holds for life: its rings, eventfds and timers.
const PER_THREAD: u64 = 13;
/// The standard streams, the listeners and the like.
const PER_PROCESS: u64 = 32;
/// What a thread has open beside its cache: a directory, or files that have left the cache in use.
const PASSING_PER_THREAD: u64 = 4;
const PASSING_PER_PROCESS: u64 = 16;
/// With room for fewer connections than this, it is better not to start.
const CONNECTIONS_MIN: u64 = 16;

const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A burst of connections can hold the reserve for a moment. A longer wait is logged.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// The budget of descriptors.
#[derive(Clone, Copy, Debug)]
pub struct Descriptors {
    limit: u64,
    threads: u64,
}

impl Descriptors {
    /// Raises the open-file limit as far as it goes, and divides it for `threads` with disks.
    pub fn claim(threads: usize) -> io::Result<Self> {
        Self::divide(host::raise_open_file_limit()?, threads as u64)
    }

    fn divide(limit: u64, threads: u64) -> io::Result<Self> {
        let is_enough = |&limit: &u64| Self { limit, threads }.connections() >= CONNECTIONS_MIN;
        if is_enough(&limit) {
            return Ok(Self { limit, threads });
        }
        let needed = (0..u64::BITS).map(|power| 1 << power).find(is_enough).unwrap_or(u64::MAX);
        let problem = format!("the open-file limit is {limit}, which leaves no room for clients");
        let fix = format!("raise it to {needed} or more {}", host::OPEN_FILES_FIX);
        Err(host::unfit(ErrorKind::QuotaExceeded, problem, fix))
    }

    /// The open-file limit.
    pub fn limit(self) -> u64 {
        self.limit
    }

    /// How many files each thread's [`Disk`](crate::Disk) may keep open.
    pub fn open_files(self) -> usize {
        (self.limit / 8 / self.threads).clamp(4, OPEN_FILES_MAX as u64) as usize
    }

    /// How many connections there is room for at the least. Files may have low numbers too.
    pub fn connections(self) -> u64 {
        let own = PER_PROCESS + self.threads * (PER_THREAD + self.open_files() as u64);
        self.first_reserved().saturating_sub(own)
    }

    /// Whether a connection is over the budget.
    pub fn is_surplus(self, stream: &TcpStream) -> bool {
        stream.as_raw_fd() as u64 >= self.first_reserved()
    }

    /// Moves a surplus connection out of the reserve, or closes it if there is no other place.
    pub fn set_aside(self, stream: TcpStream) -> Option<TcpStream> {
        let first = RawFd::try_from(self.first_surplus()).ok()?;
        // SAFETY: the descriptor is open, and the call takes no pointers.
        let moved = check(unsafe { libc::fcntl(stream.as_raw_fd(), libc::F_DUPFD_CLOEXEC, first) });
        // SAFETY: the descriptor is new, so nothing else owns it.
        moved.ok().map(|fd| unsafe { TcpStream::from_raw_fd(fd) })
    }

    fn first_surplus(self) -> u64 {
        self.limit.saturating_sub((self.limit / 32).clamp(8, 256))
    }

    fn first_reserved(self) -> u64 {
        let per_thread = self.open_files() as u64 + PASSING_PER_THREAD;
        self.first_surplus().saturating_sub(PASSING_PER_PROCESS + self.threads * per_thread)
    }
}

/// The wait of an operation on `path` that has found no descriptor, in the process or in the host.
///
/// Such an operation has done nothing yet, so it is safe to try again.
pub(crate) struct Wait<'a> {
    path: &'a Path,
    /// `None` once it has been logged.
    began_at: Option<Instant>,
}

impl<'a> Wait<'a> {
    pub(crate) fn to_open(path: &'a Path) -> Self {
        Self { path, began_at: Some(Instant::now()) }
    }

    /// Calls `attempt` until it has had its descriptors, and blocks the thread meanwhile.
    pub(crate) fn blocking<T>(mut self, attempt: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt(self.path) {
                Err(error) if self.goes_on(&error) => std::thread::sleep(RETRY_INTERVAL),
                result => return result,
            }
        }
    }

    /// Likewise, on an executor.
    pub(crate) async fn run<T>(
        mut self,
        attempt: impl AsyncFn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt(self.path).await {
                Err(error) if self.goes_on(&error) => glommio::timer::sleep(RETRY_INTERVAL).await,
                result => return result,
            }
        }
    }

    fn goes_on(&mut self, error: &io::Error) -> bool {
        let fix = match error.raw_os_error() {
            Some(libc::EMFILE) => "raise the open-file limit",
            Some(libc::ENFILE) => "raise `sysctl fs.file-max`",
            _ => return false,
        };
        if self.began_at.take_if(|at| at.elapsed() > QUIET_WAIT).is_some() {
            tracing::warn!("waiting to open {:?}: {error}; {fix}", self.path);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_refusal_names_a_limit_that_is_enough() {
        for threads in [1, 2, 8, 64, 256] {
            let message = Descriptors::divide(64, threads).unwrap_err().to_string();
            let named = message.split("raise it to ").nth(1).unwrap().split(' ').next().unwrap();
            assert!(Descriptors::divide(named.parse().unwrap(), threads).is_ok(), "{message}");
        }
    }

    #[test]
    fn an_ample_limit_is_nearly_all_for_connections() {
        let budget = Descriptors::divide(65_536, 8).unwrap();
        assert_eq!((budget.open_files(), budget.connections()), (OPEN_FILES_MAX, 63_048));
    }

    #[test]
    fn only_a_lack_of_descriptors_is_waited_out() {
        let (errors, tries) = ([libc::EMFILE, libc::ENFILE, libc::EIO], Cell::new(0));
        let result = Wait::to_open(Path::new("file")).blocking(|_| {
            Err::<(), _>(io::Error::from_raw_os_error(errors[tries.replace(tries.get() + 1)]))
        });
        assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::EIO));
    }
}
