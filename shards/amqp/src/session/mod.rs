//! The server side of a connection: sends each frame, reply and delivery to its channel.

mod agenda;
mod arguments;
mod assembly;
mod channel;
mod confirms;
mod consume;
mod contract;
mod deliver;
mod dispatch;
mod exchanges;
mod handshake;
mod peer;
mod prefetch;
mod publish;
mod queues;
mod reply_to;
mod sasl;
mod slots;
mod streams;
mod transaction;
mod unacked;

use foldhash::HashMap;
use trifurca_model::{Command, ConsumerId, Scratch, Step, Violation};

use crate::codec::{Frame, FrameKind, Method};
use crate::fault::{Code, Fault};
use agenda::{Action, Agenda, Question};
use consume::Consumer;
use handshake::{Phase, Terms};
use slots::{Channels, Slot};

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
    /// The channel of the latest frame, and so of a publish that is turned away.
    latest_channel: u16,
    has_certificate: bool,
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
    /// What their headers say is still to come.
    announced_bytes: usize,
    /// The size of the publishes that wait for a commit.
    uncommitted_bytes: usize,
    /// Holds a delivery's routing key.
    key: Vec<u8>,
}

impl Session {
    /// A connection that has received nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells it whether the client has shown a certificate in TLS, and so can use EXTERNAL.
    pub fn with_certificate(self, has_certificate: bool) -> Self {
        Self { has_certificate, ..self }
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
        self.latest_channel = frame.channel;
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

    /// Closes a channel at the next [`receive`](trifurca_model::Session::receive). It stays open
    /// for deliveries until then, since only that can cancel its consumers.
    #[cold]
    fn doom(&mut self, number: u16, fault: Fault) {
        if let Some(channel) = self.channels.open_mut(number)
            && !std::mem::replace(&mut channel.is_doomed, true)
        {
            self.shared.agenda.push(Action::Fail(number, Box::new(fault)));
        }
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
