//! The io_uring instance: queues requests without ever refusing one, and hands back completions.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;
use std::{fmt, io};

use io_uring::types::{CancelBuilder, Fd, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::buffers::{self, Buffers};
use crate::sys;

// Both queues are charged to memlock.
const SUBMISSION_ENTRIES: u32 = 256;
pub(super) const COMPLETION_ENTRIES: u32 = 2048;
const SEND_BYTES_MAX: usize = 1 << 30;
const TICK: Duration = Duration::from_millis(100);
static TICK_TIMESPEC: Timespec = Timespec::new().sec(TICK.as_secs()).nsec(TICK.subsec_nanos());

/// What a completion answers. A slot outlives its requests, so its index is enough to find it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Request {
    Receive(u32),
    Send(u32),
    Accept(u32),
    CancelReceive(u32),
    Cancel,
    Tick,
}

impl Request {
    fn encode(self) -> u64 {
        let (kind, index) = match self {
            Self::Receive(index) => (0, index),
            Self::Send(index) => (1, index),
            Self::Accept(index) => (2, index),
            Self::CancelReceive(index) => (3, index),
            Self::Cancel => (4, 0),
            Self::Tick => (5, 0),
        };
        (kind << 32) | u64::from(index)
    }

    fn decode(user_data: u64) -> Self {
        let index = user_data as u32;
        match user_data >> 32 {
            0 => Self::Receive(index),
            1 => Self::Send(index),
            2 => Self::Accept(index),
            3 => Self::CancelReceive(index),
            4 => Self::Cancel,
            5 => Self::Tick,
            kind => unreachable!("no request of kind {kind} was submitted"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Completion {
    pub(super) request: Request,
    pub(super) result: io::Result<usize>,
    /// Whether the request has ended. A multishot one completes many times before it does.
    pub(super) is_last: bool,
    pub(super) buffer: Option<u16>,
}

pub(super) struct Ring {
    uring: IoUring,
    pub(super) buffers: Buffers,
    /// Requests that found the submission queue full: a few per socket at most.
    backlog: VecDeque<squeue::Entry>,
    /// Requests queued whose last completion has not been taken.
    unfinished: usize,
}

impl Ring {
    /// # Safety
    ///
    /// The ring must be leaked rather than dropped unless [`is_quiet`](Self::is_quiet).
    pub(super) unsafe fn new() -> io::Result<Self> {
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_coop_taskrun()
            // Shows a spinning thread, without a system call, that completions await one.
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        // SAFETY: the pool is dropped with the ring, when the caller has no request left.
        let buffers = unsafe { Buffers::register(&uring) }?;
        Ok(Self { uring, buffers, backlog: VecDeque::new(), unfinished: 0 })
    }

    pub(super) fn accept(&mut self, index: u32, fd: RawFd) {
        self.push(
            Request::Accept(index),
            opcode::AcceptMulti::new(Fd(fd)).flags(libc::SOCK_CLOEXEC).build(),
        );
    }

    pub(super) fn receive(&mut self, index: u32, fd: RawFd) {
        self.push(Request::Receive(index), opcode::RecvMulti::new(Fd(fd), buffers::GROUP).build());
    }

    /// Receives into one buffer, and then ends.
    pub(super) fn receive_once(&mut self, index: u32, fd: RawFd) {
        let receive = opcode::Recv::new(Fd(fd), std::ptr::null_mut(), 0).buf_group(buffers::GROUP);
        self.push(Request::Receive(index), receive.build().flags(squeue::Flags::BUFFER_SELECT));
    }

    /// # Safety
    ///
    /// `bytes` must stay in place and unchanged until the request's completion has been taken.
    pub(super) unsafe fn send(&mut self, index: u32, fd: RawFd, bytes: &[u8]) {
        let send =
            opcode::Send::new(Fd(fd), bytes.as_ptr(), bytes.len().min(SEND_BYTES_MAX) as u32);
        self.push(Request::Send(index), send.flags(libc::MSG_NOSIGNAL).build());
    }

    pub(super) fn cancel_receive(&mut self, index: u32) {
        self.push(
            Request::CancelReceive(index),
            opcode::AsyncCancel::new(Request::Receive(index).encode()).build(),
        );
    }

    pub(super) fn cancel(&mut self, request: Request) {
        self.push(Request::Cancel, opcode::AsyncCancel::new(request.encode()).build());
    }

    pub(super) fn cancel_all(&mut self) {
        self.push(Request::Cancel, opcode::AsyncCancel2::new(CancelBuilder::any()).build());
    }

    /// Asks for one completion a tick from now.
    pub(super) fn tick(&mut self) {
        self.push(Request::Tick, opcode::Timeout::new(&TICK_TIMESPEC).build());
    }

    fn push(&mut self, request: Request, entry: squeue::Entry) {
        let entry = entry.user_data(request.encode());
        self.unfinished += 1;
        // Order is kept, so that a cancellation never overtakes its target.
        if !self.backlog.is_empty() || !enqueue(&mut self.uring, &entry) {
            self.backlog.push_back(entry);
        }
    }

    /// Submits queued requests and has the kernel post the completions that it holds back.
    /// Makes no system call if there are neither.
    pub(super) fn enter(&mut self) -> io::Result<()> {
        while self.needs_enter() {
            while self.backlog.front().is_some_and(|entry| enqueue(&mut self.uring, entry)) {
                self.backlog.pop_front();
            }
            if let Err(error) = self.uring.submit() {
                return if sys::is_transient(&error) { Ok(()) } else { Err(error) };
            }
            // An overflow is safe but ends multishot receives, so the rest waits for the next turn.
            if self.backlog.is_empty()
                || self.uring.completion().len() > COMPLETION_ENTRIES as usize / 2
            {
                break;
            }
        }
        Ok(())
    }

    fn needs_enter(&mut self) -> bool {
        let queue = self.uring.submission();
        !queue.is_empty() || queue.taskrun() || queue.cq_overflow() || !self.backlog.is_empty()
    }

    pub(super) fn has_work(&mut self) -> bool {
        self.needs_enter() || !self.uring.completion().is_empty()
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.unfinished == 0
    }

    pub(super) fn next_completion(&mut self) -> Option<Completion> {
        let entry = self.uring.completion().next()?;
        let is_last = !cqueue::more(entry.flags());
        self.unfinished -= usize::from(is_last);
        Some(Completion {
            request: Request::decode(entry.user_data()),
            result: usize::try_from(entry.result())
                .map_err(|_| io::Error::from_raw_os_error(-entry.result())),
            is_last,
            buffer: cqueue::buffer_select(entry.flags()),
        })
    }

    pub(super) fn fd(&self) -> RawFd {
        self.uring.as_raw_fd()
    }
}

/// Returns false if the submission queue is full.
fn enqueue(uring: &mut IoUring, entry: &squeue::Entry) -> bool {
    // SAFETY: entries point only at a static, or at bytes that the caller of `send` keeps alive.
    unsafe { uring.submission().push(entry) }.is_ok()
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("unfinished", &self.unfinished).finish_non_exhaustive()
    }
}
