//! Feeding a connection's bytes to its session, and carrying out the commands that come of them.

use std::mem;

use trifurca_model::{Command, Refusal, Reply, Scratch, Step};
use trifurca_tls::Tunnel;
use trifurca_websocket::End;

use super::output::{Order, Sending};
use super::unfinished::Claim;
use super::{Connections, Ending, Gate, Inflow, Throttle};
use crate::ids::ConnectionId;
use crate::mesh::Fate;
use crate::shard::Shard;

/// A connection that is not being fed stops receiving once this much waits, or at once if memory
/// is short.
const WAITING_INPUT_BYTES: usize = 256 * 1024;

/// While memory is short, a client whose socket is full is not fed once this much waits for it.
const UNREAD_BYTES_IF_TIGHT: usize = 16 * 1024;

/// A scratch buffer that some large message has grown beyond this is let go.
const SCRATCH_BYTES: usize = 1024 * 1024;

/// What a connection has cost in one turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    turn: u32,
    input_bytes: u32,
    output_bytes: u32,
}

impl Shard {
    /// Takes bytes from a connection's socket.
    pub fn on_received(&mut self, id: ConnectionId, bytes: &[u8]) {
        let Some(connection) =
            self.connections.get_mut(id).filter(|_| !self.lifecycle.is_stopping())
        else {
            return;
        };
        if let Some(namespace) = connection.entered() {
            connection.received_bytes += bytes.len() as u64;
            self.books[namespace].status.received_bytes += bytes.len() as u64;
        }
        match connection.tunnel {
            Some(_) => self.take_encrypted(id, bytes),
            None => self.take_plain(id, bytes),
        }
        self.after_feeding(id);
    }

    #[inline]
    pub(super) fn take_plain(&mut self, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.connections[id];
        if connection.dialect.is_some() {
            return self.take_input(id, bytes);
        }
        connection.keep_input(bytes);
        if self.identify(id) {
            let first = self.connections[id].input.take().unwrap_or_default();
            self.take_input(id, &first);
        }
    }

    #[inline]
    fn take_input(&mut self, id: ConnectionId, bytes: &[u8]) {
        let Some(frames) = &mut self.connections[id].websocket else {
            return self.take_data(id, bytes);
        };
        let mut data = mem::take(&mut self.unframed);
        frames.receive(bytes, &mut data);
        self.take_data(id, &data);
        data.clear();
        self.unframed = data;
    }

    fn take_data(&mut self, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.connections[id];
        // A WebSocket's own pings do not show that its MQTT client is alive.
        if !bytes.is_empty() {
            connection.received_at_ms = self.now.monotonic_ms;
        }
        if connection.input.is_none() {
            let consumed = self.feed(id, bytes);
            if let Some(connection) = self.connections.get_mut(id) {
                connection.keep_input(&bytes[consumed..]);
            }
        } else {
            connection.keep_input(bytes);
            self.feed_waiting_input(id);
        }
    }

    pub(in crate::shard) fn feed_due_connections(&mut self) {
        for id in mem::take(&mut self.connections.due) {
            if let Some(connection) = self.connections.get_mut(id)
                && matches!(connection.gate, Gate::Due)
            {
                connection.gate = Gate::Open;
                // Its silence counts only while the broker is listening.
                connection.received_at_ms = self.now.monotonic_ms;
                let parked = connection.parked.take();
                self.connections.end_spent_claim(id);
                if let Some(command) = parked {
                    self.execute(id, *command);
                }
                if self.connections.get(id).is_some() {
                    self.feed_waiting_input(id);
                }
                self.after_feeding(id);
            }
        }
    }

    pub(in crate::shard) fn reply_to_connection(
        &mut self,
        id: ConnectionId,
        mut result: Result<Reply, Refusal>,
    ) {
        let Some(connection) = self.connections.get(id) else {
            if let Ok(Reply::Got { lease, .. }) = result {
                self.outbox.settle(id, lease, Fate::Unseen);
            }
            return;
        };
        if let (Ok(Reply::Got { message, .. }), Some(dialect)) = (&mut result, connection.dialect) {
            *message = (&self.translator.of(message.view()).to(dialect)).into();
            self.books[connection.namespace].status.delivered += 1;
        }
        let opens_session = matches!(result, Ok(Reply::Session { .. }));
        let greets = opens_session || matches!(result, Ok(Reply::Done | Reply::Admitted { .. }));
        if let Err(violation) =
            self.connections.speak(id, |session, out| session.reply(result, out))
        {
            return self.close(id, Ending::Violation(violation.0));
        }
        self.connections.reopen(id);
        if greets {
            self.check_liveness(id);
        }
        if opens_session && let Some(connection) = self.connections.get_mut(id) {
            connection.is_greeted = true;
            self.resume_consumers(id);
        }
    }

    pub(in crate::shard) fn restore_scratch(&mut self, mut scratch: Scratch) {
        for buffer in [&mut scratch.metadata, &mut scratch.payload] {
            if buffer.capacity() > SCRATCH_BYTES {
                *buffer = Vec::new();
            }
        }
        self.scratch = scratch;
    }

    fn feed_waiting_input(&mut self, id: ConnectionId) {
        let mut input = self.connections[id].input.take();
        let consumed = self.feed(id, input.as_deref().map_or(&[], |input| input));
        if let Some(connection) = self.connections.get_mut(id) {
            input.iter_mut().for_each(|input| input.advance(consumed));
            connection.input = input.filter(|input| !input.is_empty());
        }
    }

    /// Runs the session over `input` until it needs more or must wait. Returns what it consumed.
    fn feed(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let (sizes, turn) = (self.config.sizes, self.connections.turn);
        let spent =
            Some(self.connections[id].spent).filter(|it| it.turn == turn).unwrap_or_default();
        let fanned_out_before = self.connections.fanned_out_bytes;
        let mut scratch = mem::take(&mut self.scratch);
        let (mut consumed, mut charged, mut has_commanded) = (0, 0, false);
        // Once the turn has had all that it can hold, each connection gets one more command.
        let Connections { fanned_out_before_bytes, budget, .. } = self.connections;
        let turn_ends_at_bytes = fanned_out_before_bytes + budget.tight_bytes as u64 / 2;
        // Well above where a subscriber's messages are dropped, so that its pings still count.
        let is_tight = self.connections.is_output_tight();
        let unread_bytes = match self.connections[id].sending {
            Sending::Stuck if is_tight => UNREAD_BYTES_IF_TIGHT,
            _ => 2 * sizes.output_bytes,
        };
        self.connections.touch(id);

        loop {
            let input_bytes = spent.input_bytes as usize + charged;
            let output_bytes = u64::from(spent.output_bytes) + self.connections.fanned_out_bytes
                - fanned_out_before;
            let Some(connection) = self.connections.table.get_mut(id) else { break };
            connection.spent = Spent {
                turn,
                input_bytes: input_bytes as u32,
                output_bytes: output_bytes.try_into().unwrap_or(u32::MAX),
            };
            if !matches!(connection.gate, Gate::Open) {
                break;
            }
            if input_bytes >= sizes.turn_input_bytes
                || output_bytes >= sizes.turn_output_bytes
                || (output_bytes > 0 && self.connections.fanned_out_bytes >= turn_ends_at_bytes)
            {
                self.connections.reopen(id);
                break;
            }
            if connection.output.len() >= unread_bytes {
                connection.gate = Gate::OutputFull;
                break;
            }
            match connection.session.receive(
                &input[consumed..],
                &mut scratch,
                &mut connection.output,
            ) {
                Ok(Step { consumed: 0, command: None }) if connection.is_blocked() => {
                    self.connections.throttle(id, Throttle::Session)
                }
                Ok(Step { consumed: 0, command: None }) => break,
                Ok(step) => {
                    consumed += step.consumed;
                    // A few bytes may stand for a long topic, under an alias.
                    charged += step.consumed.max(match &step.command {
                        Some(Command::Publish { message, .. }) => message.topic.as_bytes().len(),
                        Some(Command::PublishOnce(message, ..)) => message.view().size(),
                        _ => 0,
                    });
                    if let Some(command) = step.command {
                        has_commanded = true;
                        self.execute(id, command);
                    }
                }
                Err(violation) => self.close(id, Ending::Violation(violation.0)),
            }
        }
        if let Some(connection) = self.connections.get_mut(id)
            && has_commanded
            && connection.claim == Claim::Open
        {
            connection.claim = Claim::Spent;
        }
        self.restore_scratch(scratch);
        consumed
    }

    #[inline]
    fn execute(&mut self, id: ConnectionId, command: Command<'_>) {
        match command {
            Command::Publish { message, receipt } => self.publish_from(id, &message, &[], receipt),
            Command::PublishCopies(it, receipt) => {
                self.publish_from(id, &it.message.view(), &it.copies, receipt)
            }
            Command::PublishOnce(message, publish_id, receipt) => {
                self.publish_once(id, message, publish_id, receipt)
            }
            Command::Release(publish_id) => self.release(id, publish_id),
            Command::Received(lease) => {
                self.store.queues.mark_received(lease.queue, lease.sequence.0);
                self.hold_output(id);
            }
            Command::Probe(topic) => self.probe_for_later(id, topic),
            Command::Append(appends) => self.produce(id, self.connections[id].namespace(), appends),
            Command::Settle(lease, settlement) => self.settle(id, lease, settlement),
            Command::SetWindow(consumer, window) => self.set_window(id, consumer, window),
            Command::Request(request) => {
                self.connections[id].gate = Gate::AwaitingReply;
                self.on_request(id, *request);
            }
            Command::Warn(warning) => self.connections[id].warn(warning),
            Command::Close { publish_will, session_expiry_s } => {
                self.close(id, Ending::Goodbye { publish_will, session_expiry_s })
            }
        }
    }

    pub(super) fn after_feeding(&mut self, id: ConnectionId) {
        self.release_set_aside(id);
        self.readers.make_room(id);
        let Some(connection) = self.connections.table.get_mut(id) else { return };
        let is_through = matches!(
            connection.gate,
            Gate::Open | Gate::OutputFull | Gate::Throttled(Throttle::Space)
        );
        match connection.websocket.as_ref().and_then(|frames| frames.end()).filter(|_| is_through) {
            Some(End::Closed) => return self.close(id, Ending::Lost),
            Some(End::Fault(_, reason)) => return self.close(id, Ending::Violation(reason.into())),
            None if is_through && connection.tunnel().is_some_and(Tunnel::has_peer_closed) => {
                return self.close(id, Ending::Lost);
            }
            None => {}
        }
        match (connection.inflow, &connection.gate) {
            (Inflow::Ended, Gate::Leaving(_)) => self.depart(id),
            (Inflow::Ended, _) if is_through => self.close(id, Ending::Lost),
            (_, Gate::Leaving(_)) => {}
            _ => {
                self.account_for_input(id);
                self.adjust_inflow(id);
            }
        }
    }

    #[inline]
    fn adjust_inflow(&mut self, id: ConnectionId) {
        let most_bytes = if self.connections.is_sipping() { 1 } else { WAITING_INPUT_BYTES };
        let Some(connection) = self.connections.table.get_mut(id) else { return };
        let is_full = match connection.gate {
            Gate::Open => false,
            Gate::InLine => true,
            _ => connection.input().len() >= most_bytes,
        };
        if connection.inflow == if is_full { Inflow::Receiving } else { Inflow::Paused } {
            connection.inflow = if is_full { Inflow::Paused } else { Inflow::Receiving };
            self.connections.orders.push((id, Order::SetReceiving(!is_full)));
        }
    }

    /// The socket has closed, or has been detached. What it has sent is still acted on.
    pub fn on_input_end(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.inflow = Inflow::Ended;
            if let Some(fetch) = connection.last_fetch {
                self.hurry(fetch);
            }
            self.stop_waiting_for_group(id);
            self.after_feeding(id);
        }
    }
}
