//! The handshake: CONNECT, the login, the client session, CONNACK.

use trifurca_model::wire::Reader;
use trifurca_model::{
    Login, OpenSession, OwnedMessage, Proof, Refusal, RefusalKind, Reply, Request, Step, Violation,
    Will, escape_level, limits,
};

use super::in_flight::InFlight;
use super::publish::Checked;
use super::{MAX_PACKET_BYTES, Session, State, aliases, violation};
use crate::codec::connect::{self, Connect};
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::publish::Publish;
use crate::codec::{Error, Reason, Version, field, quote};

/// Room for CONNECT's five strings at their longest, and over half as much again in properties.
const MAX_CONNECT_BYTES: usize = 512 * 1024;

/// The deliveries in flight to a client before MQTT 5, which has no way to state a limit.
const OLD_RECEIVE_MAXIMUM: u16 = 1024;

/// Mosquitto's bridges set this bit in the level.
const BRIDGE_LEVEL_BIT: u8 = 0x80;

/// What the Response Information starts with.
const RESPONSE_PREFIX: &[u8] = b"reply/";

/// A CONNECT that has been read.
#[derive(Debug)]
pub struct Handshake {
    pub open: OpenSession,
    pub promises: Promises,
}

/// What CONNACK has to tell this client.
#[derive(Debug, Default)]
pub struct Promises {
    /// In place of the one that it asked for.
    keep_alive_s: Option<u16>,
    /// Its client id, if it has asked for Response Information.
    responder: Option<String>,
}

impl Session {
    /// A step in the state `New`. The caller has left the state `Closed`, which an error keeps.
    pub(super) fn read_connect(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Step<'static>, Violation> {
        self.try_read_connect(input).map_err(|error| self.refuse(&error, out))
    }

    fn try_read_connect(&mut self, input: &[u8]) -> Result<Step<'static>, Error> {
        if let Some(kind) = input.first().map(|first| first >> 4)
            && kind != frame::CONNECT
        {
            return Err(Error::protocol(format!("{} came before CONNECT", frame::name(kind))));
        }
        let Some(frame) = Frame::split(self.peer.version, input, MAX_CONNECT_BYTES)? else {
            self.state = State::New;
            return Ok(Step::default());
        };
        let mut reader = Reader::new(frame.body);
        self.agree_version(connect::read_protocol(&mut reader)?)?;
        let connect = Connect::read(self.peer.version, reader)?;
        let promises = self.agree_terms(&connect)?;
        if self.peer.version == Version::V5 {
            // A client that could not take its CONNACK must not take a session over first.
            let id = connect.client_id.is_empty().then(|| "x".repeat(limits::ASSIGNED_ID_BYTES));
            self.put_connack(&promises, id.as_deref(), &mut Vec::new())?;
        }
        let open = OpenSession {
            client_id: connect.client_id.to_owned(),
            clean_start: connect.clean_start,
            expiry_s: self.peer.session_expiry_s,
            window: self.peer.receive_maximum,
            will: connect.will.as_ref().map(accept_will).transpose()?,
            version: self.peer.version as u8,
            keep_alive_s: self.peer.keep_alive_s,
        };
        self.state = State::LoggingIn(Box::new(Handshake { open, promises }));
        Ok(Step { consumed: frame.size, command: Some(Request::Login(login(connect)).into()) })
    }

    fn agree_version(&mut self, (name, level): (&[u8], u8)) -> Result<(), Error> {
        let (peer, number) = (&mut self.peer, level & !BRIDGE_LEVEL_BIT);
        // An unknown level is answered in the nearest version.
        peer.version = match number {
            ..=3 => Version::V31,
            4 => Version::V311,
            5.. => Version::V5,
        };
        peer.is_bridge = level != number && peer.version < Version::V5;
        if number == peer.version as u8 && name == connect::protocol_name(peer.version).as_bytes() {
            return Ok(());
        }
        let name = quote(name);
        let text = format!("{name} has no protocol level {level} here; use MQTT 3.1, 3.1.1 or 5");
        Err(Error::new(Reason::UNSUPPORTED_VERSION, text))
    }

    fn agree_terms(&mut self, connect: &Connect<'_>) -> Result<Promises, Error> {
        let (peer, most_s) = (&mut self.peer, self.settings.max_keep_alive_s);
        let mut promises = Promises::default();
        if peer.version < Version::V5 {
            if connect.client_id.is_empty()
                && (!connect.clean_start || peer.version == Version::V31)
            {
                let text = "an empty client id needs a clean session and MQTT 3.1.1, or MQTT 5";
                return Err(Error::new(Reason::CLIENT_ID_NOT_VALID, text));
            }
            peer.receive_maximum = OLD_RECEIVE_MAXIMUM;
            peer.session_expiry_s = if connect.clean_start { 0 } else { u32::MAX };
        } else if most_s > 0 && !(1..=most_s).contains(&connect.keep_alive_s) {
            promises.keep_alive_s = Some(most_s);
        }
        peer.keep_alive_s = promises.keep_alive_s.unwrap_or(connect.keep_alive_s);
        let (mut method, mut has_data) = (None, false);
        for property in property::read(connect.properties, Place::CONNECT) {
            let Property { id, value, .. } = property?;
            match (id, value) {
                (Id::SessionExpiry, Value::Number(s)) => peer.session_expiry_s = s,
                (Id::ReceiveMaximum, Value::Number(count)) => peer.receive_maximum = count as u16,
                (Id::MaximumPacketSize, Value::Number(bytes)) => {
                    peer.max_packet_bytes = peer.max_packet_bytes.min(bytes);
                }
                (Id::RequestProblemInformation, Value::Number(flag)) => {
                    peer.problem_information = flag == 1;
                }
                (Id::RequestResponseInformation, Value::Number(1)) => {
                    promises.responder = Some(connect.client_id.into());
                }
                (Id::TopicAliasMaximum, Value::Number(count)) => peer.alias_maximum = count as u16,
                (Id::AuthenticationMethod, Value::Text(text)) => method = Some(text),
                (Id::AuthenticationData, _) => has_data = true,
                _ => {}
            }
        }
        match method {
            Some(method) => Err(Error::new(
                Reason::BAD_AUTHENTICATION_METHOD,
                format!("enhanced authentication (method {}) is not supported", quote(method)),
            )),
            None if has_data => Err(Error::protocol("authentication data came without a method")),
            None => Ok(promises),
        }
    }

    pub(super) fn on_logged_in(
        &mut self,
        handshake: Box<Handshake>,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        reply.map_err(|no| self.refuse(&refused(no, Reason::BAD_USER_OR_PASSWORD), out))?;
        self.state = State::LoggedIn(handshake);
        Ok(())
    }

    pub(super) fn on_opened(
        &mut self,
        promises: &Promises,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let written = match reply {
            Ok(Reply::Session { resumed, assigned_client_id, memo }) => {
                (self.in_flight, self.is_resumed) = (InFlight::resume(memo), resumed);
                self.put_connack(promises, assigned_client_id.as_deref(), out)
            }
            Ok(other) => unreachable!("{other:?} does not answer OpenSession"),
            Err(refusal) => Err(refused(refusal, Reason::CLIENT_ID_NOT_VALID)),
        };
        written.map_err(|error| self.refuse(&error, out))?;
        self.state = State::Connected;
        Ok(())
    }

    fn put_connack(
        &self,
        promises: &Promises,
        assigned_client_id: Option<&str>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.peer.put(frame::CONNACK, out, |out| {
            // MQTT 3.1 has no flag for that.
            let is_present = self.is_resumed && self.peer.version > Version::V31;
            out.extend_from_slice(&[is_present.into(), Reason::SUCCESS.0]);
            if self.peer.version < Version::V5 {
                return;
            }
            field::put_sized(out, |out| {
                property::put_u16(Id::ReceiveMaximum, self.settings.receive_maximum, out);
                property::put_u16(Id::TopicAliasMaximum, aliases::MOST, out);
                property::put_u32(Id::MaximumPacketSize, MAX_PACKET_BYTES as u32, out);
                if let Some(keep_alive_s) = promises.keep_alive_s {
                    property::put_u16(Id::ServerKeepAlive, keep_alive_s, out);
                }
                if let Some(id) = assigned_client_id {
                    property::put_bytes(Id::AssignedClientIdentifier, id.as_bytes(), out);
                }
                if let Some(id) = &promises.responder {
                    put_response_information(assigned_client_id.unwrap_or(id), out);
                }
            });
        })
    }

    fn refuse(&self, error: &Error, out: &mut Vec<u8>) -> Violation {
        self.peer.put_refusal(error, out);
        violation(error)
    }
}

/// Some clients send an empty user name and password where they have none.
fn login(Connect { user, password, .. }: Connect<'_>) -> Login {
    Login {
        namespace: None,
        user: user.filter(|user| !user.is_empty()).map(str::to_owned),
        proof: password.filter(|it| !it.0.is_empty()).map_or(Proof::None, Proof::Password),
    }
}

fn accept_will(will: &connect::Will<'_>) -> Result<Will, Error> {
    let (mut properties, mut delay_s) = (Vec::new(), 0);
    for property in property::read(will.properties, Place::WILL) {
        match property? {
            Property { id: Id::WillDelay, value: Value::Number(s), .. } => delay_s = s,
            Property { span, .. } => properties.extend_from_slice(&will.properties[span]),
        }
    }
    let &connect::Will { topic, qos, retain, payload, .. } = will;
    let (topic, properties) = (topic.as_bytes(), &*properties);
    let packet = Publish { topic, qos, retain, properties, payload, ..Publish::default() };
    Ok(Will { message: OwnedMessage::from(&Checked::read(properties)?.message(&packet)?), delay_s })
}

/// Names a topic that is this client's alone, unless its id is too long for one.
fn put_response_information(client_id: &str, out: &mut Vec<u8>) {
    let mut topic = RESPONSE_PREFIX.to_vec();
    escape_level(client_id.as_bytes(), &mut topic);
    if topic.len() <= field::MAX_BYTES {
        property::put_bytes(Id::ResponseInformation, &topic, out);
    }
}

/// The engine's refusal in CONNACK's terms. `invalid` names what the request had from the client.
fn refused(refusal: Refusal, invalid: Reason) -> Error {
    let reason = match refusal.kind {
        RefusalKind::Invalid => invalid,
        RefusalKind::BadLogin => Reason::BAD_USER_OR_PASSWORD,
        RefusalKind::Busy => Reason::SERVER_BUSY,
        RefusalKind::Limit => Reason::QUOTA_EXCEEDED,
        RefusalKind::UnknownNamespace | RefusalKind::Denied | RefusalKind::Locked => {
            Reason::NOT_AUTHORIZED
        }
        RefusalKind::NotFound | RefusalKind::AlreadyExists | RefusalKind::Precondition => {
            Reason::SERVER_UNAVAILABLE
        }
    };
    Error::new(reason, refusal.reason)
}
