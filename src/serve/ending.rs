//! Ending the whole process once a part of it has failed, whatever else is stuck.
//!
//! The other threads would wait for a dead one for ever, while the port still took clients. To end
//! at any moment is safe, since whatever was acknowledged is on disk.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::panic::{self, PanicHookInfo};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{process, thread};

use super::logging::{self, LogFormat};

/// How long the last words may take. Standard error may be a pipe that nobody reads.
const LAST_WORDS_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
enum Exit {
    Abort,
    Failure,
}

/// A thread that ends the process if the one that has failed does not get that far.
#[derive(Debug)]
pub struct Backstop(mpsc::Sender<Exit>);

impl Backstop {
    /// From now on a panic on any thread, or in any task, is reported and aborts the process.
    ///
    /// The thread starts now, because a failure may be for want of threads.
    pub fn start(format: LogFormat) -> io::Result<Self> {
        let (exits, exit) = mpsc::channel();
        thread::Builder::new().name("backstop".into()).spawn(move || {
            let exit = exit.recv().expect("the hook keeps its sender");
            thread::sleep(LAST_WORDS_TIME);
            match exit {
                Exit::Abort => process::abort(),
                Exit::Failure => process::exit(1),
            }
        })?;
        let backstop = Self(exits.clone());
        panic::set_hook(Box::new(move |panic| {
            let _ = exits.send(Exit::Abort);
            report(panic, format);
            process::abort();
        }));
        Ok(backstop)
    }

    /// The caller is about to report an error and exit, with shards that may still be running.
    pub fn expect_failure(&self) {
        let _ = self.0.send(Exit::Failure);
    }
}

/// Goes round the log, which may be turned off, and drops lines when it is behind.
fn report(panic: &PanicHookInfo<'_>, format: LogFormat) {
    let say = |text: &str| io::stderr().write_all(logging::error_line(format, text).as_bytes());
    let thread = thread::current();
    let name = thread.name().unwrap_or("a thread");
    let place = panic.location().map(|it| format!(" at {it}")).unwrap_or_default();
    let cause = panic.payload_as_str().unwrap_or("no cause given");
    let _ = say(&format!(
        "{name} has panicked{place}: {cause}; this is a bug, and the broker stops; whatever was \
         acknowledged is on disk, so start it again"
    ));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        let _ = backtrace.to_string().lines().try_for_each(say);
    }
}

/// For the tests, in a debug build only: panics if `directory` has a file `panic-THREAD`.
pub fn drill(directory: &Path) {
    if cfg!(debug_assertions)
        && let Some(name) = thread::current().name()
        && directory.join(format!("panic-{name}")).exists()
    {
        panic!("this is a drill");
    }
}
