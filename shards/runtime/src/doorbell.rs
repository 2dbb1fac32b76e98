//! Waking a thread, with a system call only if it is asleep.
//!
//! The waker publishes its work, fences, and reads `asleep`. The sleeper sets `asleep`, fences, and
//! looks for work. Both fences are sequentially consistent, so at least one sees the other's write.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sys;

/// Wakes one node of the mesh, from any thread.
#[derive(Clone, Debug)]
pub struct Doorbell(Arc<State>);

// Aligned so that no two nodes' flags share a cache line.
#[derive(Debug)]
#[repr(align(128))]
struct State {
    eventfd: File,
    asleep: AtomicBool,
    rung: AtomicBool,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        let eventfd = sys::eventfd()?;
        Ok(Self(Arc::new(State {
            eventfd,
            asleep: AtomicBool::new(false),
            rung: AtomicBool::new(false),
        })))
    }

    /// Makes the node take another turn, in which it sees all that this thread has done so far.
    pub fn ring(&self) {
        // A swap, unlike a store, keeps an earlier ringer's writes visible too.
        self.0.rung.swap(true, Ordering::Release);
        fence(Ordering::SeqCst);
        self.wake_if_asleep();
    }

    /// For a node that runs on tokio: something that turns readable when it should wake.
    pub fn register_with_tokio(&self) -> io::Result<AsyncFd<OwnedFd>> {
        let eventfd = self.as_fd().try_clone_to_owned()?;
        // SAFETY: the `AsyncFd` owns the descriptor, so it stays open for as long as that lives.
        Ok(unsafe { AsyncFd::register_with_interest(eventfd, Interest::READABLE) }?)
    }

    /// The caller has published its work and fenced.
    pub(crate) fn wake_if_asleep(&self) {
        if self.0.asleep.load(Ordering::Relaxed) && self.0.asleep.swap(false, Ordering::Relaxed) {
            // This fails only if the counter is full, and then the descriptor is readable already.
            let _ = (&self.0.eventfd).write(&1u64.to_ne_bytes());
        }
    }

    /// Whether the bell has rung since the last call.
    pub(crate) fn take_ring(&self) -> bool {
        self.0.rung.load(Ordering::Relaxed) && self.0.rung.swap(false, Ordering::Acquire)
    }

    /// The caller must look for work once more before it sleeps.
    pub(crate) fn announce_sleep(&self) {
        self.0.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    pub(crate) fn announce_awake(&self) {
        self.0.asleep.store(false, Ordering::Relaxed);
        // The counter is empty if something else ended the sleep.
        let _ = (&self.0.eventfd).read(&mut [0; 8]);
    }
}

/// The non-blocking eventfd that turns readable when the sleeping node is woken.
impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.eventfd.as_fd()
    }
}
