//! Small wrappers over system calls that the standard library lacks.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

/// Turns the C convention of -1 and `errno` into a `Result`.
pub(crate) fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Says what was being attempted, and keeps the error's kind.
pub(crate) fn context(error: io::Error, attempt: impl Display) -> io::Error {
    io::Error::new(error.kind(), format!("{attempt}: {error}"))
}

/// Whether entering a ring has failed only for the moment.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::EBUSY | libc::ENOMEM))
}

/// Opens a non-blocking eventfd.
pub(crate) fn eventfd() -> io::Result<File> {
    // SAFETY: the call takes no pointers.
    let fd = check(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })
        .map_err(|error| context(error, "cannot create an eventfd"))?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// Blocks until a descriptor is readable or a signal arrives.
pub(crate) fn wait_readable<const N: usize>(fds: [Option<RawFd>; N]) {
    let mut fds =
        fds.map(|fd| libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 });
    // SAFETY: the array holds `N` entries and outlives the call. A failure is an early wake-up.
    unsafe { libc::poll(fds.as_mut_ptr(), N as libc::nfds_t, -1) };
}

/// A descriptor that turns readable at a deadline. Unlike a `poll` timeout, it has no timer slack.
#[derive(Debug)]
pub(crate) struct Alarm {
    fd: OwnedFd,
    deadline: Option<Instant>,
}

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = check(unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) })
            .map_err(|error| context(error, "cannot create a timerfd"))?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { fd: unsafe { OwnedFd::from_raw_fd(fd) }, deadline: None })
    }

    /// Returns the descriptor, readable from `deadline` on and not before.
    pub(crate) fn set(&mut self, deadline: Instant) -> RawFd {
        if self.deadline.replace(deadline) != Some(deadline) {
            // A delay of zero would disarm the timer.
            let delay =
                deadline.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
            let setting = libc::itimerspec {
                it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
                it_value: libc::timespec {
                    tv_sec: delay.as_secs() as _,
                    tv_nsec: delay.subsec_nanos() as _,
                },
            };
            // SAFETY: `setting` outlives the call, and the old value may be null.
            check(unsafe {
                libc::timerfd_settime(self.fd.as_raw_fd(), 0, &setting, std::ptr::null_mut())
            })
            .expect("the timer and the delay are valid");
        }
        self.fd.as_raw_fd()
    }
}

/// Sets the name that `ps` and `top` show, cut to the 15 bytes that the kernel keeps.
pub(crate) fn name_current_thread(name: &str) {
    let mut terminated = [0; 16];
    terminated[..15].iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    // SAFETY: the kernel reads at most 16 bytes, and the buffer has that many.
    unsafe { libc::prctl(libc::PR_SET_NAME, terminated.as_ptr()) };
}
