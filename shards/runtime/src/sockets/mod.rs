//! A thread's TCP sockets, on an io_uring of their own.

mod buffers;
mod connection;
mod listeners;
mod ring;
mod table;

use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use self::connection::{Connection, Input, Phase};
use self::listeners::Listeners;
use self::ring::{COMPLETION_ENTRIES, Completion, Request, Ring};
pub use self::table::SocketId;
use self::table::Table;
use crate::host;

/// How long a closed connection may take to send what was queued and see the peer's end of input.
pub const LINGER: Duration = Duration::from_secs(3);
/// How many starved connections one poll lets receive again. More would only starve again.
const REARMS_PER_POLL_MAX: usize = buffers::COUNT as usize;
/// How many connections one poll turns to sipping.
const CONVERSIONS_PER_POLL_MAX: usize = 1024;

/// Something that [`Sockets::poll`] has to report.
#[derive(Debug)]
pub enum Event<'a> {
    /// A new connection, to adopt here or on another thread, and which listener has taken it.
    Accepted(usize, TcpStream),
    /// Accepting failed, usually for want of descriptors. It resumes by itself within 100 ms.
    AcceptFailed(io::Error),
    /// The next bytes from the peer, never none.
    Received(SocketId, &'a [u8]),
    /// The kernel has taken some of a buffer, so the peer is reading.
    Sending(SocketId),
    /// The kernel has taken all of this buffer, which comes back unchanged.
    Sent(SocketId, Vec<u8>),
    /// The peer ended its input, or the connection failed. The id is stale from here on.
    Closed(SocketId, Option<io::Error>),
    /// The answer to [`Sockets::detach`]. The id is stale from here on.
    Detached(SocketId, TcpStream),
}

/// The sockets of one thread. It needs no executor, and cannot leave the thread that made it.
///
/// Methods queue their requests for [`submit`](Self::submit), and ignore a stale id. Dropping this
/// closes every socket without lingering.
#[derive(Debug)]
pub struct Sockets {
    ring: ManuallyDrop<Ring>,
    table: Table,
    listeners: Listeners,
    /// Connections that found no buffer, the longest wait first.
    starved: VecDeque<SocketId>,
    /// Connections that may have no completion coming to prompt their `Detached`.
    detaching: Vec<SocketId>,
    /// Closed connections, by the time at which they are aborted.
    lingering: VecDeque<(Instant, SocketId)>,
    is_ticking: bool,
    /// While it is sipping: the slots whose connections may not have started to.
    sipping: Option<Range<u32>>,
}

impl Sockets {
    /// Sets up the ring and its 4 MiB of receive buffers.
    pub fn new() -> io::Result<Self> {
        // SAFETY: `drop` leaks the ring unless it is quiet.
        let ring = unsafe { Ring::new() }.map_err(host::explain_ring_error)?;
        Ok(Self {
            ring: ManuallyDrop::new(ring),
            table: Table::default(),
            listeners: Listeners::default(),
            starved: VecDeque::new(),
            detaching: Vec::new(),
            lingering: VecDeque::new(),
            is_ticking: false,
            sipping: None,
        })
    }

    /// Accepts connections from `listener`, as well as from any given before. They are numbered
    /// from zero.
    pub fn listen(&mut self, listener: TcpListener) {
        self.listeners.add(&mut self.ring, listener);
    }

    /// Closes every listener. No `Accepted` follows.
    pub fn stop_listening(&mut self) {
        self.listeners.stop(&mut self.ring);
    }

    /// Takes over a connection, sets `TCP_NODELAY` and starts receiving.
    pub fn adopt(&mut self, stream: TcpStream) -> SocketId {
        // If the connection is broken already, the receive reports it.
        let _ = stream.set_nodelay(true);
        let id = self.table.insert(Connection::new(stream));
        self.settle(id);
        id
    }

    /// Sends `bytes` after those queued before. The caller bounds the queue by counting `Sent`s.
    pub fn send(&mut self, id: SocketId, bytes: Vec<u8>) {
        if let Some(connection) = self.table.get(id).filter(|connection| connection.is_held()) {
            connection.send(&mut self.ring, id.slot, bytes);
        }
    }

    /// Stops receiving. What is in the buffer pool already still arrives. That the peer has gone
    /// shows when a send fails, or after [`resume`](Self::resume).
    pub fn pause(&mut self, id: SocketId) {
        self.change_phase(id, &[Phase::Open], Phase::Paused);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, id: SocketId) {
        self.change_phase(id, &[Phase::Paused], Phase::Open);
    }

    /// While this is on, a connection receives one buffer for each poll. Otherwise it may get
    /// megabytes before a [`pause`](Self::pause) takes effect, and so may the next one.
    pub fn set_sipping(&mut self, is_on: bool) {
        if self.sipping.is_some() != is_on {
            self.sipping = is_on.then_some(0..self.table.slots());
        }
    }

    /// Gives a connection up so that it can move to another thread. Input in flight still arrives
    /// and queued sends finish; then comes `Detached`, or `Closed` if it fails first. A peer that
    /// does not read can delay this for ever, and [`close`](Self::close) ends the wait.
    pub fn detach(&mut self, id: SocketId) {
        if self.change_phase(id, &[Phase::Open, Phase::Paused], Phase::Detaching) {
            self.detaching.push(id);
        }
    }

    /// Closes a connection, and reports nothing more about it.
    ///
    /// Closing with input unread would reset the connection, which can destroy the last bytes sent.
    /// So queued sends finish and input is discarded until the peer closes, for at most [`LINGER`].
    pub fn close(&mut self, id: SocketId) {
        if self.change_phase(id, &[Phase::Open, Phase::Paused, Phase::Detaching], Phase::Flushing)
            && self.table.get(id).is_some()
        {
            self.lingering.push_back((Instant::now() + LINGER, id));
            self.start_ticking();
        }
    }

    /// As [`close`](Self::close), but gives up at once what has not been sent.
    pub fn reset(&mut self, id: SocketId) {
        if let Some(connection) = self.table.get(id) {
            connection.abort();
            self.settle(id);
        }
    }

    /// How many connections are open or still closing.
    pub fn connections(&self) -> usize {
        self.table.len()
    }

    /// Whether every listener and connection has finished closing. Ask after a poll.
    pub fn is_drained(&self) -> bool {
        self.table.len() == 0 && self.listeners.are_stopped()
    }

    /// Hands queued requests to the kernel, in one system call for every 256, or none for none.
    pub fn submit(&mut self) {
        self.ring.enter().expect("the ring is valid and belongs to this thread");
    }

    /// Reports what has happened, without waiting, and returns the number of events.
    ///
    /// One call handles at most 2,048 completions and 4 MiB of input.
    pub fn poll(&mut self, mut on_event: impl FnMut(Event<'_>)) -> usize {
        let mut events = 0;
        let mut emit = |event: Event<'_>| {
            events += 1;
            on_event(event);
        };
        self.rearm();
        self.submit();
        for _ in 0..COMPLETION_ENTRIES {
            let Some(completion) = self.ring.next_completion() else { break };
            self.complete(completion, &mut emit);
        }
        while let Some(id) = self.detaching.pop() {
            self.settle_and_report(id, &mut emit);
        }
        self.ring.buffers.publish();
        events
    }

    /// Lets connections receive again. It waits for the next poll, since the caller may pause them
    /// for what the last one brought.
    fn rearm(&mut self) {
        for _ in 0..REARMS_PER_POLL_MAX {
            let Some(id) = self.starved.pop_front() else { break };
            if let Some(connection) = self.table.get(id) {
                connection.input = Input::Idle;
                self.settle(id);
            }
        }
        for _ in 0..CONVERSIONS_PER_POLL_MAX {
            let Some(slot) = self.sipping.as_mut().and_then(Range::next) else { break };
            self.settle_open(self.table.id_at(slot));
        }
    }

    fn settle_open(&mut self, id: SocketId) {
        if self.table.get(id).is_some_and(|connection| connection.phase == Phase::Open) {
            self.settle(id);
        }
    }

    /// Whether a poll has anything to do. If not, the ring's descriptor turns readable when it has.
    pub(crate) fn wants_turn(&mut self) -> bool {
        self.ring.has_work()
            || !self.starved.is_empty()
            || !self.detaching.is_empty()
            || self.sipping.as_ref().is_some_and(|slots| !slots.is_empty())
    }

    pub(crate) fn ring_fd(&self) -> RawFd {
        self.ring.fd()
    }

    fn complete(&mut self, completion: Completion, emit: &mut impl FnMut(Event<'_>)) {
        match completion.request {
            Request::Receive(slot) => self.received(self.table.id_at(slot), completion, emit),
            Request::Send(slot) => self.sent(self.table.id_at(slot), completion.result, emit),
            Request::Accept(index) => {
                if let Some(event) = self.listeners.accepted(
                    &mut self.ring,
                    index,
                    completion.result,
                    completion.is_last,
                ) {
                    if matches!(event, Event::AcceptFailed(_)) {
                        self.start_ticking();
                    }
                    emit(event);
                }
            }
            Request::CancelReceive(slot) => {
                // A cancellation can miss a receive that the kernel is in the middle of retrying.
                let connection = self.table.get(self.table.id_at(slot));
                if completion.result.is_err()
                    && connection.is_some_and(|it| it.input == Input::Cancelling)
                {
                    self.ring.cancel_receive(slot);
                }
            }
            Request::Cancel => {}
            Request::Tick => self.tick(),
        }
    }

    fn received(&mut self, id: SocketId, completion: Completion, emit: &mut impl FnMut(Event<'_>)) {
        let connection = self.table.get(id).expect("a connection outlives its requests");
        if let Some(buffer) = completion.buffer {
            if let Ok(len @ 1..) = completion.result
                && connection.is_held()
            {
                // SAFETY: this completion hands the buffer over, and it is recycled only below.
                emit(Event::Received(id, unsafe { self.ring.buffers.filled(buffer, len) }));
            }
            self.ring.buffers.recycle(buffer);
        }
        if !completion.is_last {
            return;
        }
        connection.input = Input::Idle;
        match completion.result {
            Ok(0) => {
                connection.input = Input::Ended;
                // A detaching connection's next owner finds the end of input for itself.
                if matches!(connection.phase, Phase::Open | Phase::Paused) {
                    self.close(id);
                    emit(Event::Closed(id, None));
                }
            }
            Ok(_) if self.sipping.is_some() => {
                connection.input = Input::Starved;
                self.starved.push_back(id);
            }
            Ok(_) => {}
            Err(error) => match error.raw_os_error() {
                Some(libc::ECANCELED | libc::EINTR) => {}
                Some(libc::ENOBUFS) => {
                    connection.input = Input::Starved;
                    self.starved.push_back(id);
                }
                _ => fail(id, connection, error, emit),
            },
        }
        self.settle_and_report(id, emit);
    }

    fn sent(&mut self, id: SocketId, result: io::Result<usize>, emit: &mut impl FnMut(Event<'_>)) {
        let connection = self.table.get(id).expect("a connection outlives its requests");
        match connection.sent(&mut self.ring, id.slot, result) {
            Ok(Some(bytes)) if connection.is_held() => emit(Event::Sent(id, bytes)),
            Ok(None) if connection.is_held() => emit(Event::Sending(id)),
            Ok(_) => {}
            Err(error) => fail(id, connection, error, emit),
        }
        self.settle_and_report(id, emit);
    }

    /// Returns whether the connection was in one of the phases `from`.
    fn change_phase(&mut self, id: SocketId, from: &[Phase], to: Phase) -> bool {
        let Some(connection) =
            self.table.get(id).filter(|connection| from.contains(&connection.phase))
        else {
            return false;
        };
        connection.phase = to;
        self.settle(id);
        true
    }

    /// Brings a connection's requests in line with its phase, and frees it if it has finished closing.
    fn settle(&mut self, id: SocketId) {
        let Some(connection) = self.table.get(id) else { return };
        connection.reconcile(&mut self.ring, id.slot, self.sipping.is_some());
        if connection.is_finished() && !connection.is_held() {
            self.table.remove(id);
        }
    }

    /// Settles a connection, and hands it back if it has finished detaching.
    fn settle_and_report(&mut self, id: SocketId, emit: &mut impl FnMut(Event<'_>)) {
        self.settle(id);
        if self.table.get(id).is_some_and(|connection| connection.is_finished()) {
            emit(Event::Detached(id, self.table.remove(id).stream));
        }
    }

    fn start_ticking(&mut self) {
        if !std::mem::replace(&mut self.is_ticking, true) {
            self.ring.tick();
        }
    }

    fn tick(&mut self) {
        self.is_ticking = false;
        self.listeners.tick(&mut self.ring);
        let now = Instant::now();
        while let Some(&(deadline, id)) = self.lingering.front() {
            if let Some(connection) = self.table.get(id) {
                if now < deadline {
                    return self.start_ticking();
                }
                connection.abort();
                self.settle(id);
            }
            self.lingering.pop_front();
        }
    }

    /// Cancels every request, and waits until the kernel has let go of them all.
    fn quiesce(&mut self) -> io::Result<()> {
        self.stop_listening();
        while !self.ring.is_quiet() {
            self.ring.cancel_all();
            while self.ring.has_work() {
                self.ring.enter()?;
                while let Some(Completion { request, result, is_last, .. }) =
                    self.ring.next_completion()
                {
                    // A connection accepted at the last moment still has to be closed.
                    if let Request::Accept(index) = request {
                        self.listeners.accepted(&mut self.ring, index, result, is_last);
                    }
                }
            }
        }
        Ok(())
    }
}

fn fail(
    id: SocketId,
    connection: &mut Connection,
    error: io::Error,
    emit: &mut impl FnMut(Event<'_>),
) {
    let was_held = connection.is_held();
    connection.abort();
    if was_held {
        emit(Event::Closed(id, Some(error)));
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        if self.quiesce().is_ok() {
            // SAFETY: the ring is quiet, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.ring) };
        } else {
            // The kernel may still use the buffers, so they must never be freed.
            std::mem::forget(std::mem::take(&mut self.table));
        }
    }
}
