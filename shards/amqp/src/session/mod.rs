//! The server side of a connection: sends each frame, reply and delivery to its channel.

mod agenda;
mod arguments;
mod channel;
mod confirms;
mod consume;
mod deliver;
mod handshake;
mod publish;
mod topology;
mod unacked;

use foldhash::HashMap;
use trifurca_model::{
    CloseReason, Command, ConsumerId, Delivery, Lease, Liveness, Outcome, Receipt, Refusal, Reply,
    Scratch, Settlement, Step, Violation,
};

use crate::codec::{self, Frame, FrameKind, Method};
use crate::fault::{Code, Fault};
use agenda::{Action, Agenda, Awaited, Question};
use channel::{Channel, Channels, Slot};
use confirms::Ticket;
use consume::Consumer;
use handshake::{Phase, Terms};

/// One AMQP 0-9-1 connection, from its protocol header on.
#[derive(Debug, Default)]
pub struct Session {
    phase: Phase,
    channels: Channels,
    shared: Shared,
    /// The request that the engine has yet to answer.
    question: Option<Question>,
    /// Channels with confirms that are not written yet.
    confirming: Vec<u16>,
}

/// What the channels of a connection have in common.
#[derive(Debug, Default)]
struct Shared {
    terms: Terms,
    agenda: Agenda,
    consumers: HashMap<ConsumerId, Consumer>,
    last_consumer: ConsumerId,
    /// The size of the messages that are being assembled.
    assembling_bytes: usize,
    /// Holds a delivery's routing key.
    key: Vec<u8>,
}

impl Session {
    /// A connection that has received nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Handles `frame`, which `input` starts with.
    #[inline]
    fn frame<'a>(
        &mut self,
        frame: Frame<'a>,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Fault> {
        let mut step = Step { consumed: frame.size(), command: None };
        if frame.channel == 0 {
            step.command = self.connection_frame(frame, out)?;
            return Ok(step);
        }
        let shared = &mut self.shared;
        let Some(channel) = self.channels.open_mut(frame.channel) else {
            self.frame_without_channel(frame, out)?;
            return Ok(step);
        };
        if frame.kind != FrameKind::Method || channel.assembly.is_some() {
            step.command = channel.assemble(frame, shared, scratch)?;
            return Ok(step);
        }
        let method = Method::decode_inline(frame.payload)?;
        match method {
            Method::BasicPublish { exchange, routing_key, mandatory, immediate } => {
                let envelope = publish::Envelope::new(exchange, routing_key, mandatory, immediate)?;
                return channel.publish(envelope, input, frame.size(), shared, scratch);
            }
            Method::ChannelClose { .. } => {
                self.end_channel(frame.channel, Slot::Free, out);
                self.shared.agenda.push(Action::ConfirmClose(frame.channel));
            }
            _ => channel.method(method, shared, out).map_err(|f| f.in_method(method.ids()))?,
        }
        Ok(step)
    }

    /// Handles a frame for a channel that is not open.
    fn frame_without_channel(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (number, most) = (frame.channel, self.shared.terms.channel_max);
        if !matches!(self.phase, Phase::Open) {
            let reason = format!("a frame on channel {number} came before connection.open");
            return Err(Code::ChannelError.because(reason));
        }
        if number > most {
            return Err(
                Code::NotAllowed.because(format!("channel {number} is over channel_max {most}"))
            );
        }
        let method = (frame.kind == FrameKind::Method).then(|| Method::decode(frame.payload));
        match (self.channels.is_closing(number), method) {
            (_, Some(Ok(Method::ChannelCloseOk))) => {
                drop(self.channels.replace(number, Slot::Free))
            }
            // The two sides' closes crossed, and the client still owes its close-ok.
            (true, Some(Ok(Method::ChannelClose { .. }))) => {
                Method::ChannelCloseOk.write(number, out)
            }
            (true, _) => {}
            (false, Some(Ok(Method::ChannelOpen))) => {
                self.channels.open(number);
                Method::ChannelOpenOk.write(number, out);
            }
            (false, Some(Err(error))) => return Err(error.into()),
            (false, _) => {
                return Err(Code::ChannelError.because(format!("channel {number} is not open")));
            }
        }
        Ok(())
    }

    /// Puts `slot` in a channel's place, and plans the return of what the channel held.
    fn end_channel(&mut self, number: u16, slot: Slot, out: &mut Vec<u8>) {
        if let Slot::Open(channel) = self.channels.replace(number, slot) {
            channel.end(&mut self.shared, out);
        }
    }

    /// Closes the channel, or the connection if the fault is too grave or has no channel.
    #[cold]
    fn fail(&mut self, channel: u16, fault: &Fault, out: &mut Vec<u8>) -> Result<(), Violation> {
        if channel == 0 || !fault.spares_connection() {
            return Err(self.abort(fault, out));
        }
        self.end_channel(channel, Slot::Closing, out);
        fault.write_close(channel, out);
        self.shared.agenda.push(Action::Warn(format!("channel {channel} closed: {fault}")));
        Ok(())
    }

    /// Closes the connection.
    #[cold]
    fn abort(&mut self, fault: &Fault, out: &mut Vec<u8>) -> Violation {
        self.write_confirms(out);
        if !matches!(self.phase, Phase::Header | Phase::Closed) {
            fault.write_close(0, out);
        }
        self.phase = Phase::Closed;
        Violation(fault.to_string())
    }

    /// Works through the agenda up to its first command.
    #[inline(always)]
    fn next_command(&mut self, out: &mut Vec<u8>) -> Result<Option<Command<'static>>, Violation> {
        while let Some(action) = self.shared.agenda.pop() {
            match action {
                Action::Settle(lease, how) => return Ok(Some(Command::Settle(lease, how))),
                Action::SetWindow(id, window) => return Ok(Some(Command::SetWindow(id, window))),
                Action::Warn(text) => return Ok(Some(Command::Warn(text))),
                Action::Ask(request, question) => {
                    self.question = Some(*question);
                    return Ok(Some(Command::Request(request)));
                }
                Action::ConfirmClose(channel) => Method::ChannelCloseOk.write(channel, out),
                Action::ConfirmRecover(channel) => Method::BasicRecoverOk.write(channel, out),
                Action::Fail(channel, fault) => self.fail(channel, &fault, out)?,
            }
        }
        Ok(None)
    }

    fn write_confirms(&mut self, out: &mut Vec<u8>) {
        for number in self.confirming.drain(..) {
            if let Some(channel) = self.channels.open_mut(number) {
                channel.confirms.write(number, out);
            }
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }
}

impl trifurca_model::Session for Session {
    fn receive<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation> {
        match self.phase {
            Phase::Header => return self.protocol_header(input, out),
            Phase::Closed => return Ok(Step { consumed: input.len(), command: None }),
            _ => {}
        }
        if !self.shared.agenda.is_empty()
            && let Some(command) = self.next_command(out)?
        {
            return Ok(Step { consumed: 0, command: Some(command) });
        }
        let frame = match Frame::decode(input, self.shared.terms.frame_max) {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(Step::default()),
            Err(error) => return Err(self.abort(&error.into(), out)),
        };
        let mut step = match self.frame(frame, input, scratch, out) {
            Ok(step) => step,
            Err(fault) => {
                self.fail(frame.channel, &fault, out)?;
                Step { consumed: frame.size(), command: None }
            }
        };
        // A closed channel's consumers are cancelled in this very step, so that no delivery can
        // come for a channel that is gone.
        if step.command.is_none() && !self.shared.agenda.is_empty() {
            step.command = self.next_command(out)?;
        }
        Ok(step)
    }

    fn reply(&mut self, reply: Result<Reply, Refusal>, out: &mut Vec<u8>) -> Result<(), Violation> {
        let question = self.question.take().expect("the engine replies only to a request");
        if matches!(self.phase, Phase::Closed) {
            if let Ok(Reply::Got { lease, .. }) = reply {
                self.shared.agenda.push(Action::Settle(lease, Settlement::Requeue));
            }
            return Ok(());
        }
        let Question { channel: number, method_ids, no_wait, awaited } = question;
        let result = match (awaited, self.channels.open_mut(number)) {
            (Awaited::Login, _) => reply.map_err(Fault::from).map(|_| {
                self.phase = Phase::Open;
                Method::ConnectionOpenOk.write(0, out);
            }),
            (awaited, Some(channel)) => {
                channel.reply(awaited, no_wait, reply, &mut self.shared, out)
            }
            (_, None) => Ok(()),
        };
        let Err(fault) = result.map_err(|fault| fault.in_method(method_ids)) else { return Ok(()) };
        if number == 0 || !fault.spares_connection() {
            return Err(self.abort(&fault, out));
        }
        // The channel stays open for deliveries until `receive` can cancel its consumers.
        self.shared.agenda.push(Action::Fail(number, Box::new(fault)));
        Ok(())
    }

    fn published(
        &mut self,
        receipt: Receipt,
        outcome: Outcome,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let ticket = Ticket::from(receipt);
        if self.is_open()
            && let Some(channel) = self.channels.open_mut(ticket.channel)
            && channel.opening == ticket.opening
            && channel.confirms.resolve(ticket, outcome, out)
        {
            self.confirming.push(ticket.channel);
        }
        Ok(())
    }

    fn has_room(&self, consumer: ConsumerId) -> bool {
        let Some(consumer) = self.shared.consumers.get(&consumer) else { return false };
        let has_room = |channel: &Channel| channel.has_room(consumer);
        self.is_open() && self.channels.open_ref(consumer.channel).is_some_and(has_room)
    }

    fn deliver(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        let Shared { consumers, terms, key, .. } = &mut self.shared;
        if matches!(self.phase, Phase::Open)
            && let Some(consumer) = consumers.get(&delivery.consumer)
            && consumer.is_announced()
            && let Some(channel) = self.channels.open_mut(consumer.channel)
        {
            channel.deliver(consumer, delivery, terms.frame_max, key, out);
            return true;
        }
        false
    }

    fn cancelled(
        &mut self,
        consumer: ConsumerId,
        _reason: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        if self.is_open()
            && let Some(consumer) = self.shared.consumers.remove(&consumer)
            && let Some(channel) = self.channels.open_mut(consumer.channel)
        {
            channel.cancelled(&consumer, &self.shared.terms, out);
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        self.write_confirms(out);
    }

    fn liveness(&self) -> Liveness {
        self.shared.terms.liveness()
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        if !matches!(self.phase, Phase::Header | Phase::Closed) {
            codec::write_heartbeat(out);
        }
    }

    fn close(&mut self, reason: CloseReason, out: &mut Vec<u8>) {
        let reason = match reason {
            CloseReason::ShuttingDown => "the broker is shutting down",
            CloseReason::Silent => "the client was silent for too long",
            CloseReason::TakenOver => "another connection took over",
        };
        self.abort(&Code::ConnectionForced.because(reason), out);
    }

    fn take_leases(&mut self) -> Vec<Lease> {
        let mut leases = self.shared.agenda.take_leases();
        for channel in self.channels.all_open_mut() {
            channel.unacked.take_all(|lease| leases.push(lease));
        }
        leases
    }
}
