//! Synced writes on a ring of their own, which a loop can watch without a system call.
//!
//! Through glommio a commit is a write and then a sync, and each waits for the next poll of its
//! reactor. Here it is one request with `RWF_DSYNC`, which goes on while the thread is busy.

use std::cell::RefCell;
use std::future::poll_fn;
use std::os::fd::{AsRawFd, RawFd};
use std::task::{Poll, Waker};
use std::{fmt, io, mem};

use bytes::Bytes;
use io_uring::types::Fd;
use io_uring::{IoUring, opcode};

use crate::{BLOCK_BYTES, host, sys};

/// The most writes in flight. Its queues are charged to memlock.
const ENTRIES: usize = 32;

#[derive(Default)]
enum Slot {
    #[default]
    Free,
    /// The kernel reads from the buffer until the completion has been taken.
    Writing(Bytes, Option<Waker>),
    Done(i32),
}

struct Inner {
    uring: IoUring,
    slots: [Slot; ENTRIES],
    in_flight: usize,
}

pub(crate) struct CommitRing(RefCell<Inner>);

impl CommitRing {
    pub(crate) fn new() -> io::Result<Self> {
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_coop_taskrun()
            .setup_taskrun_flag()
            .build(ENTRIES as u32)
            .map_err(host::explain_ring_error)?;
        Ok(Self(RefCell::new(Inner { uring, slots: Default::default(), in_flight: 0 })))
    }

    /// How many tasks wait for it.
    pub(crate) fn in_flight(&self) -> usize {
        self.0.borrow().in_flight
    }

    /// Turns readable when [`reap`](Self::reap) has something to do.
    pub(crate) fn fd(&self) -> RawFd {
        self.0.borrow().uring.as_raw_fd()
    }

    /// Writes `data` and then zeros, `len` bytes in all, and returns how many are durable. It is
    /// `None` if the ring is full.
    pub(crate) async fn write(
        &self,
        fd: RawFd,
        offset: u64,
        (data, len): (&Bytes, usize),
    ) -> Option<io::Result<usize>> {
        let slot = self.0.borrow_mut().start(fd, offset, data, len)?;
        let result = poll_fn(|cx| match &mut self.0.borrow_mut().slots[slot] {
            Slot::Writing(_, waker) => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            done => match mem::take(done) {
                Slot::Done(result) => Poll::Ready(result),
                _ => unreachable!("a slot is freed only here"),
            },
        });
        let result = result.await;
        Some(usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result)))
    }

    /// Wakes the tasks whose writes have ended, and tells whether there were any.
    pub(crate) fn reap(&self) -> bool {
        let inner = &mut *self.0.borrow_mut();
        let before = inner.in_flight;
        if before > 0 {
            inner.enter();
            for entry in inner.uring.completion() {
                let slot = &mut inner.slots[entry.user_data() as usize];
                if let Slot::Writing(_, Some(waker)) =
                    mem::replace(slot, Slot::Done(entry.result()))
                {
                    waker.wake();
                }
                inner.in_flight -= 1;
            }
        }
        inner.in_flight < before
    }

    /// Whether the kernel has yet to take a request, so that no completion is to be waited for.
    pub(crate) fn is_backed_up(&self) -> bool {
        !self.0.borrow_mut().uring.submission().is_empty()
    }
}

impl Inner {
    fn start(&mut self, fd: RawFd, offset: u64, data: &Bytes, len: usize) -> Option<usize> {
        let slot = self.slots.iter().position(|slot| matches!(slot, Slot::Free))?;
        let buffer = as_blocks(data, len);
        let write = opcode::Write::new(Fd(fd), buffer.as_ptr(), len as u32);
        let entry = write.offset(offset).rw_flags(libc::RWF_DSYNC).build().user_data(slot as u64);
        // SAFETY: the slot keeps the buffer until the completion has been taken, moving `Bytes`
        // leaves them in place, and `drop` leaks those that are still in use.
        unsafe { self.uring.submission().push(&entry) }.expect("there is an entry for each slot");
        self.slots[slot] = Slot::Writing(buffer, None);
        self.in_flight += 1;
        self.enter();
        Some(slot)
    }

    /// Submits, and has the kernel post the completions that it holds back.
    fn enter(&mut self) {
        let queue = self.uring.submission();
        let is_needed = !queue.is_empty() || queue.taskrun();
        drop(queue);
        if is_needed && let Err(error) = self.uring.submit() {
            assert!(sys::is_transient(&error), "the ring is valid and this thread's: {error}");
        }
    }
}

/// `data` and then zeros, `len` bytes in all, at an address that direct I/O accepts.
fn as_blocks(data: &Bytes, len: usize) -> Bytes {
    if data.len() == len && data.as_ptr().addr().is_multiple_of(BLOCK_BYTES) {
        return data.clone();
    }
    let mut buffer = Vec::<u8>::with_capacity(len + BLOCK_BYTES);
    let skip = buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    buffer.resize(skip, 0);
    buffer.extend_from_slice(data);
    buffer.resize(skip + len, 0);
    Bytes::from(buffer).slice(skip..)
}

impl Drop for Inner {
    fn drop(&mut self) {
        for slot in &mut self.slots {
            if let Slot::Writing(buffer, _) = slot {
                mem::forget(mem::take(buffer));
            }
        }
    }
}

impl fmt::Debug for CommitRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommitRing").field("in_flight", &self.in_flight()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_not_whole_aligned_blocks_is_copied() {
        let blocks = as_blocks(&Bytes::from_static(b"data"), BLOCK_BYTES);
        assert_eq!(blocks, [&b"data"[..], &[0; BLOCK_BYTES - 4]].concat());
        assert!(blocks.as_ptr().addr().is_multiple_of(BLOCK_BYTES));
        assert_eq!(as_blocks(&blocks, BLOCK_BYTES).as_ptr(), blocks.as_ptr());
        assert_eq!(as_blocks(&blocks.slice(..2), BLOCK_BYTES)[..4], *b"da\0\0");
    }
}
