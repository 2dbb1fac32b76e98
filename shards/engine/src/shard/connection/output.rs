//! A connection's output: gathered during the turn, and sent in one piece at its end.

use std::mem;

use trifurca_model::{Appended, LogError, Receipt, Session};
use trifurca_tls::Tunnel;

use super::{Attachment, Connection, Connections, Gate, saturated};
use crate::host::{Departure, Host};
use crate::ids::{ConnectionId, ConnectionRef, ConsumerRef};
use crate::mesh::{Item, Outbox};
use crate::shard::Shard;
use crate::store::{Commits, Waiter};

/// Something for the host to do to a socket.
#[derive(Debug)]
pub enum Order {
    Send(Vec<u8>),
    SetReceiving(bool),
    /// With the last bytes to send.
    Close(Vec<u8>),
    Reset,
    Detach,
    HandOver(Departure),
}

/// Where a connection's one send is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sending {
    No,
    /// It waits for a sync.
    Held,
    InFlight,
    /// It has outlasted a turn, so the socket is full.
    Stuck,
}

impl Connections {
    /// Lists a connection to be flushed, and returns it with a buffer to write to.
    #[inline]
    pub(super) fn touch(&mut self, id: ConnectionId) -> &mut Connection {
        let connection = &mut self.table[id];
        if !connection.is_touched {
            connection.is_touched = true;
            self.touched.push(id);
            if connection.output.capacity() == 0 {
                connection.output = self.spare_buffers.pop().unwrap_or_default();
                self.spare_bytes -= connection.output.capacity();
            }
        }
        connection
    }

    /// Lets a connection's session write to its client.
    #[inline]
    pub fn speak<T>(
        &mut self,
        id: ConnectionId,
        write: impl FnOnce(&mut dyn Session, &mut Vec<u8>) -> T,
    ) -> T {
        let connection = self.touch(id);
        write(&mut *connection.session, &mut connection.output)
    }

    /// Tells the session how an append has ended, if it is still there and has asked.
    pub fn appended(
        &mut self,
        id: ConnectionId,
        receipt: Option<Receipt>,
        result: Result<Appended, LogError>,
    ) {
        if let Some(receipt) = receipt.filter(|_| self.table.contains_key(id)) {
            self.speak(id, |session, out| session.appended(receipt, result, out));
        }
    }

    /// Has the socket of a connection that is gone closed, after its `last` bytes.
    pub fn hang_up(&mut self, id: ConnectionId, last: Vec<u8>) {
        self.orders.push((id, Order::Close(last)));
    }

    /// The oldest send that was held may go.
    pub fn send_held(&mut self, now_ms: u64) {
        let (id, bytes) = self.held.pop_front().expect("it has waited");
        if let Some(connection) = self.table.get_mut(id) {
            (connection.sending, connection.sent_at_ms) = (Sending::InFlight, now_ms);
        }
        self.orders.push((id, Order::Send(bytes)));
    }

    pub fn flush(
        &mut self,
        host: &mut impl Host,
        outbox: &mut Outbox,
        commits: &mut Commits,
        now_ms: u64,
    ) {
        let mut touched = mem::take(&mut self.touched);
        let window_bytes = if touched.is_empty() { 0 } else { self.consumer_window() };
        let is_tight = self.is_output_tight();
        for id in touched.drain(..) {
            let Some(connection) = self.table.get_mut(id) else { continue };
            connection.is_touched = false;
            connection.session.flush(&mut connection.output);
            // A socket that is being detached may take nothing more, so the next holder sends it.
            let is_leaving = matches!(connection.gate, Gate::Leaving(_));
            match connection.sending {
                Sending::No if connection.has_output() && !is_leaving => {
                    let bytes = connection.take_output();
                    connection.sending_bytes = saturated(bytes.capacity());
                    connection.sent_at_ms = now_ms;
                    if mem::take(&mut connection.must_hold) {
                        connection.sending = Sending::Held;
                        self.held.push_back((id, bytes));
                        commits.wait(Waiter::Output);
                    } else {
                        connection.sending = Sending::InFlight;
                        host.send(id, bytes);
                    }
                }
                Sending::InFlight if connection.sent_at_ms < now_ms => {
                    connection.sending = Sending::Stuck;
                    // It may have been given a spare that is far too large to keep for long.
                    connection.output.shrink_to(2 * connection.output.len());
                }
                _ => {}
            }
            if connection.output.len() < window_bytes as usize
                && !(is_tight && connection.sending == Sending::Stuck)
            {
                connection.repay_queues(id, window_bytes, outbox);
            }
            let unused = connection.output.is_empty().then(|| mem::take(&mut connection.output));
            Self::count_output(&mut self.output_bytes, connection);
            if let Some(unused) = unused {
                if matches!(connection.gate, Gate::OutputFull) {
                    self.reopen(id);
                }
                self.recycle(unused);
            }
        }
        self.uncounted_bytes = 0;
        host.set_sipping(self.is_sipping);
        self.touched = touched;

        for (id, order) in self.orders.drain(..) {
            match order {
                Order::Send(bytes) => host.send(id, bytes),
                Order::SetReceiving(receiving) => host.set_receiving(id, receiving),
                Order::Reset => host.reset(id),
                Order::Detach => host.detach(id),
                Order::HandOver(departure) => host.hand_over(id, departure),
                Order::Close(last) => {
                    if !last.is_empty() {
                        host.send(id, last);
                    }
                    host.close(id);
                }
            }
        }
    }

    /// Frees the buffers that no connection has.
    pub fn rest(&mut self) {
        (self.spare_buffers, self.spare_bytes) = Default::default();
    }

    fn recycle(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() > 0 && self.spare_bytes + buffer.capacity() <= self.sizes.output_bytes
        {
            buffer.clear();
            self.spare_bytes += buffer.capacity();
            self.spare_buffers.push(buffer);
        }
    }
}

impl Connection {
    #[inline]
    fn has_output(&self) -> bool {
        !self.output.is_empty()
            || self.websocket.as_ref().is_some_and(|it| it.owes_answer())
            || self.tunnel().is_some_and(Tunnel::owes_answer)
    }

    /// What its session has written, as it goes on the wire.
    #[inline]
    fn take_output(&mut self) -> Vec<u8> {
        let framed = self.take_framed();
        self.encrypt(framed)
    }

    /// Likewise, with the goodbyes of what its protocol is wrapped in.
    pub(super) fn take_last_output(&mut self) -> Vec<u8> {
        let mut framed = self.take_framed();
        self.websocket.iter().for_each(|frames| frames.close(&mut framed));
        let mut wire = self.encrypt(framed);
        self.tunnel.iter_mut().for_each(|tunnel| tunnel.close(&mut wire));
        wire
    }

    #[inline]
    pub(super) fn encrypt(&mut self, mut plain: Vec<u8>) -> Vec<u8> {
        let Some(tunnel) = &mut self.tunnel else { return plain };
        let mut wire = Vec::with_capacity(plain.len() + plain.len() / 512 + 32);
        tunnel.send(&plain, &mut wire);
        plain.clear();
        self.output = plain;
        wire
    }

    #[inline]
    fn take_framed(&mut self) -> Vec<u8> {
        let Some(frames) = &mut self.websocket else { return mem::take(&mut self.output) };
        let mut framed = Vec::with_capacity(self.output.len() + self.output.len() / 1024 + 4);
        frames.send(&self.output, &mut framed);
        self.output.clear();
        framed
    }

    #[inline]
    fn owes_credit(&self) -> bool {
        self.consuming.as_ref().is_some_and(|it| !it.indebted.is_empty())
    }

    /// Returns credit for what has been written. A client that stops reading earns its queues
    /// none, so its backlog stays with them, on disk. A window changes by returning more or less.
    fn repay_queues(&mut self, id: ConnectionId, window_bytes: u32, outbox: &mut Outbox) {
        let connection = ConnectionRef { shard: outbox.me(), id };
        let Some(consuming) = &mut self.consuming else { return };
        for id in consuming.indebted.drain(..) {
            if let Some(consumer) = consuming.consumers.get_mut(&id)
                && let Attachment::Queue(queue, shard) = consumer.attachment
            {
                let out_bytes = i64::from(consumer.window_bytes)
                    - i64::from(mem::take(&mut consumer.owed_bytes));
                consumer.window_bytes = out_bytes.max(window_bytes.into()) as u32;
                let bytes = (i64::from(consumer.window_bytes) - out_bytes) as u32;
                outbox.push(
                    shard,
                    Item::Credit { queue, consumer: ConsumerRef { connection, id }, bytes },
                );
            }
        }
    }
}

impl Shard {
    /// The socket has taken some more of a [`Host::send`].
    pub fn on_sending(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.sent_at_ms = self.now.monotonic_ms;
        }
    }

    /// A [`Host::send`] has finished, and here is its buffer.
    pub fn on_sent(&mut self, id: ConnectionId, buffer: Vec<u8>) {
        let bytes = buffer.len() as u64;
        self.connections.recycle(buffer);
        self.readers.make_room(id);
        if let Some(connection) = self.connections.table.get_mut(id) {
            (connection.sending, connection.sending_bytes) = (Sending::No, 0);
            Connections::count_output(&mut self.connections.output_bytes, connection);
            if let Some(namespace) = connection.entered() {
                connection.sent_bytes += bytes;
                self.books[namespace].status.sent_bytes += bytes;
            }
            self.backfills.wake(connection.client);
            if connection.has_output() || connection.owes_credit() {
                self.connections.touch(id);
            }
        }
    }

    /// Keeps what a connection has been written until all that has led to it is synced, if its
    /// client session would outlive a crash.
    pub(in crate::shard) fn hold_output(&mut self, id: ConnectionId) {
        self.connections[id].must_hold |= self.is_persistent(id);
    }

    pub(super) fn is_persistent(&self, id: ConnectionId) -> bool {
        self.connections[id].client.is_some_and(|key| self.clients[key].slot.is_durable())
    }
}
