//! Threads that each own a glommio executor.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};

use crate::sys::{self, context};
use crate::{host, pin_current_thread};

/// glommio can park with tasks runnable when this timer fires. Loops bound their own work instead.
const PREEMPT_TIMER: Duration = Duration::from_secs(24 * 60 * 60);
/// glommio's minimum; larger buffers come from the heap. It is charged to memlock three times over,
/// as whole huge pages if it lies in one, and glommio does without registering it if that fails.
const IO_MEMORY_BYTES: usize = 64 * 1024;
const RING_ENTRIES: usize = 64;

/// Runs futures on the thread that [`spawn`] gave it to.
#[derive(Debug)]
pub struct Executor(LocalExecutor);

impl Executor {
    fn new(name: &str, cpu: Option<usize>) -> io::Result<Self> {
        // glommio starts a thread for blocking calls, which takes its name from this one.
        sys::name_current_thread("blocking-io");
        let executor = LocalExecutorBuilder::new(Placement::Unbound)
            .preempt_timer(PREEMPT_TIMER)
            .io_memory(IO_MEMORY_BYTES)
            .ring_depth(RING_ENTRIES)
            .make()
            .map_err(|error| host::explain_ring_error(error.into()))?;
        sys::name_current_thread(name);
        // Pinning comes last so that glommio's thread for blocking calls is free to use other cores.
        if let Some(cpu) = cpu {
            pin_current_thread(&[cpu])?;
        }
        Ok(Self(executor))
    }

    /// Runs `future` to completion. May be called any number of times, but not from inside itself.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.run(future)
    }
}

/// A thread started by [`spawn`]. Dropping this leaves it running.
#[derive(Debug)]
pub struct Thread<T>(JoinHandle<Option<T>>);

impl<T> Thread<T> {
    /// Whether the thread has returned or panicked.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Waits for the thread's result, or for the payload of its panic.
    pub fn join(self) -> std::thread::Result<T> {
        self.0.join().map(|result| result.expect("only a thread that started is handed out"))
    }
}

/// Runs `body` on a new thread, pinned to `cpu` if one is given. Returns once its executor is up.
pub fn spawn<T: Send + 'static>(
    name: &str,
    cpu: Option<usize>,
    body: impl FnOnce(Executor) -> T + Send + 'static,
) -> io::Result<Thread<T>> {
    let start = || {
        host::check_memlock(1)?;
        let (report, started) = mpsc::sync_channel(1);
        let own_name = name.to_owned();
        let handle =
            std::thread::Builder::new().name(name.to_owned()).spawn(
                move || match Executor::new(&own_name, cpu) {
                    Ok(executor) => report.send(Ok(())).ok().map(|()| body(executor)),
                    Err(error) => report.send(Err(error)).ok().and(None),
                },
            )?;
        started.recv().map_err(|_| io::Error::other("the executor panicked while starting"))??;
        Ok(Thread(handle))
    };
    start().map_err(|error| context(error, format_args!("cannot start thread {name}")))
}
