//! The server side of a connection: its states, and which packet goes where.

mod address;
mod aliases;
mod connect;
mod deliver;
mod in_flight;
mod peer;
mod publish;
mod subscribe;

use std::mem;

use trifurca_model::wire::Reader;
use trifurca_model::{
    CloseReason, Command, ConsumerId, Delivery, Dialect, Excess, Footprint, Layout, Lease,
    Liveness, Outcome, PublishId, Receipt, RecordPlace, Refusal, Reply, Scratch, Step, Violation,
    limits,
};

use self::aliases::Aliases;
use self::connect::Handshake;
use self::in_flight::InFlight;
use self::peer::Peer;
use crate::codec::ack::{Disconnect, PubAck};
use crate::codec::field::Fields;
use crate::codec::frame::{self, Frame};
use crate::codec::{Error, Reason};

/// The largest packet that the broker takes: the largest message under the longest topic, with
/// the fixed header, two lengths and a packet identifier.
pub const MAX_PACKET_BYTES: usize = limits::MESSAGE_BYTES + limits::TOPIC_BYTES + 5 + 2 + 4 + 2;

/// What the protocol leaves to the server.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The longest keep-alive of an MQTT 5 client. Zero sets no limit.
    pub max_keep_alive_s: u16,
    /// The most publishes at QoS 1 and 2 that an MQTT 5 client may have unfinished.
    pub receive_maximum: u16,
    /// A denied subscription fails with no reason given, as the specification allows.
    pub conceals_denials: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_keep_alive_s: 0, receive_maximum: 1 << 15, conceals_denials: false }
    }
}

/// The server side of one MQTT connection.
#[derive(Debug, Default)]
pub struct Session {
    state: State,
    settings: Settings,
    peer: Peer,
    /// Its client session was there before this connection.
    is_resumed: bool,
    /// How many of the client's publishes have not had their last answer.
    unfinished: u16,
    in_flight: InFlight,
    aliases: Option<Box<Aliases>>,
    /// A line for the log that waits its turn, since a step carries one command.
    warning: Option<Box<Command<'static>>>,
}

#[derive(Debug, Default)]
enum State {
    /// Waits for CONNECT.
    #[default]
    New,
    /// Waits for the reply to the login.
    LoggingIn(Box<Handshake>),
    /// The next step asks for the client session.
    LoggedIn(Box<Handshake>),
    /// Waits for the client session.
    Opening(Box<connect::Promises>),
    /// CONNACK is written.
    Connected,
    /// Connected, and waits for the reply to one request of a SUBSCRIBE or an UNSUBSCRIBE.
    Subscribing(Box<subscribe::Pending>),
    /// Connected, and the next step goes on with that packet.
    Continuing(Box<subscribe::Pending>),
    /// Nothing more is read or written.
    Closed,
}

impl Session {
    /// A session that waits for CONNECT.
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    #[inline]
    fn is_connected(&self) -> bool {
        matches!(self.state, State::Connected | State::Subscribing(_) | State::Continuing(_))
    }

    #[inline(always)]
    fn read_packet<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Error> {
        let Some(frame) = Frame::split(self.peer.version, input, MAX_PACKET_BYTES)? else {
            return publish::check_arriving(self.peer.version, input).map(|()| Step::default());
        };
        // Apart from the rest, so that this command is built in place.
        if frame.kind == frame::PUBLISH {
            let command = Some(self.on_publish(frame, scratch)?);
            return Ok(Step { consumed: frame.size, command });
        }
        let command = match frame.kind {
            frame::PUBACK | frame::PUBREC | frame::PUBCOMP => self.on_answer(frame, out)?,
            _ => self.on_control_packet(frame, out)?,
        };
        Ok(Step { consumed: frame.size, command })
    }

    #[inline(never)]
    fn on_control_packet(
        &mut self,
        frame: Frame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'static>>, Error> {
        let name = frame::name(frame.kind);
        match frame.kind {
            frame::SUBSCRIBE | frame::UNSUBSCRIBE => self.on_filters(frame, out),
            frame::PINGREQ => {
                Reader::new(frame.body).finish()?;
                frame::put(frame::PINGRESP, out, |_| {});
                Ok(None)
            }
            frame::DISCONNECT => self.on_disconnect(frame).map(Some),
            frame::CONNECT => Err(Error::protocol("a connection may send only one CONNECT")),
            frame::PUBREL => {
                let id = PubAck::read(self.peer.version, frame)?.packet_id;
                Ok(Some(Command::Release(PublishId(id))))
            }
            frame::AUTH => Err(Error::protocol("enhanced authentication (AUTH) is not supported")),
            0 => Err(Error::malformed("packet type 0 is reserved")),
            _ => Err(Error::protocol(format!("only a server may send {name}"))),
        }
    }

    fn on_disconnect(&mut self, frame: Frame<'_>) -> Result<Command<'static>, Error> {
        let Disconnect { reason, session_expiry_s, .. } =
            Disconnect::read(self.peer.version, frame.body)?;
        reason.check_for(frame::DISCONNECT)?;
        if self.peer.session_expiry_s == 0 && session_expiry_s.is_some_and(|s| s > 0) {
            return Err(Error::protocol("DISCONNECT may not extend a session whose expiry was 0"));
        }
        self.state = State::Closed;
        // Only a normal disconnection discards the will; a client's error code does not.
        Ok(Command::Close { publish_will: reason != Reason::SUCCESS, session_expiry_s })
    }

    /// A step in any state but `Connected`.
    #[cold]
    fn step_unconnected(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Step<'static>, Violation> {
        match mem::replace(&mut self.state, State::Closed) {
            State::New => self.read_connect(input, out),
            State::LoggedIn(handshake) => {
                let Handshake { open, promises } = *handshake;
                self.state = State::Opening(promises.into());
                let request = trifurca_model::Request::OpenSession(open);
                Ok(Step { consumed: 0, command: Some(request.into()) })
            }
            State::Continuing(pending) => {
                Ok(Step { consumed: 0, command: Some(self.ask_next(pending)) })
            }
            waiting => {
                self.state = waiting;
                Ok(Step::default())
            }
        }
    }

    /// Ends a connection that has had its CONNACK.
    #[cold]
    fn disconnect(&mut self, error: &Error, out: &mut Vec<u8>) -> Violation {
        self.peer.put_disconnect(error, out);
        self.state = State::Closed;
        violation(error)
    }

    /// Ends a connection, in whatever state, that the broker cannot serve any longer.
    fn evict(&mut self, reason: &str, out: &mut Vec<u8>) -> Violation {
        let error = Error::new(Reason::ADMINISTRATIVE_ACTION, reason.to_owned());
        if self.is_connected() { self.disconnect(&error, out) } else { violation(&error) }
    }
}

fn violation(error: &Error) -> Violation {
    Violation(error.to_string())
}

impl trifurca_model::Session for Session {
    #[inline(always)]
    fn receive<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation> {
        if !matches!(self.state, State::Connected) {
            return self.step_unconnected(input, out);
        }
        if self.warning.is_some() {
            let command = self.warning.take().map(|command| *command);
            return Ok(Step { consumed: 0, command });
        }
        self.read_packet(input, scratch, out).map_err(|error| self.disconnect(&error, out))
    }

    fn footprint(&self, input: &[u8]) -> Footprint {
        Footprint { frame_bytes: frame::announced_size(input).unwrap_or(0), ..Default::default() }
    }

    fn reply(&mut self, reply: Result<Reply, Refusal>, out: &mut Vec<u8>) -> Result<(), Violation> {
        match mem::replace(&mut self.state, State::Closed) {
            State::LoggingIn(handshake) => self.on_logged_in(handshake, reply, out),
            State::Opening(promises) => self.on_opened(&promises, reply, out),
            State::Subscribing(pending) => {
                self.on_filters_reply(pending, reply, out).map_err(|e| self.disconnect(&e, out))
            }
            State::Closed => Ok(()),
            State::New | State::LoggedIn(_) | State::Connected | State::Continuing(_) => {
                unreachable!("a reply came while no request was open")
            }
        }
    }

    #[inline]
    fn published(
        &mut self,
        receipt: Receipt,
        outcome: Outcome,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        if !self.is_connected() {
            return Ok(());
        }
        self.put_outcome(receipt, outcome, out).map_err(|error| self.disconnect(&error, out))
    }

    fn released(&mut self, id: PublishId, was_held: bool, out: &mut Vec<u8>) {
        self.put_completion(id, was_held, out);
    }

    #[inline]
    fn has_room(&self, consumer: ConsumerId) -> bool {
        self.is_connected() && self.in_flight.has_room(consumer, self.peer.receive_maximum)
    }

    /// Its session's own messages have packet identifiers of their own.
    fn limit_of(&self, consumer: ConsumerId) -> u16 {
        (consumer == ConsumerId::SESSION).into()
    }

    #[inline(always)]
    fn deliver(&mut self, delivery: &Delivery<'_>, out: &mut Vec<u8>) -> bool {
        self.put_delivery(delivery, out)
    }

    fn deliver_record(
        &mut self,
        delivery: &Delivery<'_>,
        place: RecordPlace,
        out: &mut Vec<u8>,
    ) -> bool {
        self.put_record(delivery, place, out)
    }

    fn layout(&self) -> Option<Layout> {
        let terms = (self.peer.version as u64) << u32::BITS | u64::from(self.peer.max_packet_bytes);
        (self.is_connected() && self.peer.alias_maximum == 0)
            .then_some(Layout(Dialect::Mqtt, terms))
    }

    /// MQTT cannot end one subscription, and a worker that waits on a deleted queue would wait for
    /// ever. So the connection ends, and the client's next SUBSCRIBE tells it where it stands.
    fn cancelled(
        &mut self,
        _consumer: ConsumerId,
        reason: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        Err(self.evict(reason, out))
    }

    /// Only the end of its connection takes a message back from an MQTT client.
    fn overdue(&mut self, lease: Lease, reason: &str, out: &mut Vec<u8>) -> Result<(), Violation> {
        if self.in_flight.holds_named(lease) { Err(self.evict(reason, out)) } else { Ok(()) }
    }

    fn liveness(&self) -> Liveness {
        let limit_ms = u32::from(self.peer.keep_alive_s) * 1500;
        Liveness { silence_limit_ms: (limit_ms > 0).then_some(limit_ms), heartbeat_ms: None }
    }

    fn rest(&mut self) {
        self.in_flight.release_unused();
    }

    fn close(&mut self, reason: CloseReason, out: &mut Vec<u8>) {
        let (reason, text) = match reason {
            CloseReason::ShuttingDown => (Reason::SERVER_SHUTTING_DOWN, "the broker is stopping"),
            CloseReason::Silent => {
                (Reason::KEEP_ALIVE_TIMEOUT, "nothing came for 1.5 times the keep-alive")
            }
            CloseReason::Revoked => (Reason::NOT_AUTHORIZED, "the user's rights have changed"),
            CloseReason::Evicted => {
                (Reason::ADMINISTRATIVE_ACTION, "an administrator has closed the connection")
            }
            CloseReason::OverBudget(it @ Excess::TooLarge) => {
                (Reason::PACKET_TOO_LARGE, it.reason())
            }
            CloseReason::OverBudget(excess) => (Reason::QUOTA_EXCEEDED, excess.reason()),
            CloseReason::TakenOver => {
                (Reason::SESSION_TAKEN_OVER, "another connection uses this client id")
            }
        };
        if self.is_connected() {
            self.peer.put_disconnect(&Error::new(reason, text), out);
        }
        self.state = State::Closed;
    }

    fn memo(&self) -> u32 {
        self.in_flight.memo()
    }

    fn take_leases(&mut self) -> Vec<Lease> {
        mem::take(&mut self.in_flight).into_leases()
    }
}
