//! The handshake: CONNECT, the login, the client session, CONNACK.

use trifurca_model::wire::Reader;
use trifurca_model::{
    Login, OpenSession, OwnedMessage, Refusal, RefusalKind, Reply, Request, Step, Violation, Will,
};

use super::in_flight::InFlight;
use super::{MAX_PACKET_BYTES, Session, State, publish, violation};
use crate::codec::connect::{self, Connect};
use crate::codec::frame::{self, Frame};
use crate::codec::property::{self, Id, Place, Property, Value};
use crate::codec::{Error, QoS, Reason, Version, field, quote};

/// Room for CONNECT's five strings at their longest, and three times that length in properties.
const MAX_CONNECT_BYTES: usize = 8 * (2 + field::MAX_BYTES);

/// The deliveries in flight to a 3.1.1 client, which has no way to state a limit.
const V311_RECEIVE_MAXIMUM: u16 = 1024;

/// Mosquitto's bridges set this bit in the level, and retry without it when they are refused.
const BRIDGE_LEVEL_BIT: u8 = 0x80;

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
        let Some(frame) = Frame::split(input, MAX_CONNECT_BYTES)? else {
            self.state = State::New;
            return Ok(Step::default());
        };
        let mut reader = Reader::new(frame.body);
        self.agree_version(connect::read_level(&mut reader)?)?;
        let connect = Connect::read(self.peer.version, reader)?;
        self.agree_terms(&connect)?;
        let open = OpenSession {
            client_id: connect.client_id.to_owned(),
            clean_start: connect.clean_start,
            expiry_s: self.peer.session_expiry_s,
            window: self.peer.receive_maximum.into(),
            will: connect.will.map(|will| self.accept_will(&will)).transpose()?,
        };
        self.state = State::LoggingIn(Box::new(open));
        let login = Login { namespace: None, user: connect.user.map(str::to_owned) };
        Ok(Step { consumed: frame.size, command: Some(Request::Login(login).into()) })
    }

    fn agree_version(&mut self, level: u8) -> Result<(), Error> {
        // An unknown level is answered in the nearest version.
        let is_recent = level & !BRIDGE_LEVEL_BIT >= Version::V5 as u8;
        self.peer.version = if is_recent { Version::V5 } else { Version::V311 };
        if level == self.peer.version as u8 {
            return Ok(());
        }
        let name = if level == 3 { "MQTT 3.1".into() } else { format!("protocol level {level}") };
        let text = format!("{name} is not supported; use MQTT 3.1.1 or 5");
        Err(Error::new(Reason::UNSUPPORTED_VERSION, text))
    }

    fn agree_terms(&mut self, connect: &Connect<'_>) -> Result<(), Error> {
        let peer = &mut self.peer;
        peer.keep_alive_s = connect.keep_alive_s;
        if peer.version == Version::V311 {
            if connect.client_id.is_empty() && !connect.clean_start {
                let text = "an empty client id needs a clean session";
                return Err(Error::new(Reason::CLIENT_ID_NOT_VALID, text));
            }
            peer.receive_maximum = V311_RECEIVE_MAXIMUM;
            peer.session_expiry_s = if connect.clean_start { 0 } else { u32::MAX };
        }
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
            None => Ok(()),
        }
    }

    fn accept_will(&mut self, will: &connect::Will<'_>) -> Result<Will, Error> {
        // A 3.1.1 client could not be told why it is refused, so its will is weakened instead.
        if self.peer.version == Version::V5 {
            publish::check_supported("a will", will.qos, will.retain)?;
        } else if will.retain {
            let topic = quote(will.topic);
            let line = format!(
                "retain is not supported: the will on {topic} will be published without being \
                 retained"
            );
            self.warning = Some(line.into());
        }
        let (mut metadata, mut delay_s) = (Vec::new(), 0);
        for property in property::read(will.properties, Place::WILL) {
            match property? {
                Property { id: Id::WillDelay, value: Value::Number(s), .. } => delay_s = s,
                Property { span, .. } => metadata.extend_from_slice(&will.properties[span]),
            }
        }
        let message = publish::message(will.topic.as_bytes(), will.qos, &metadata, will.payload)?;
        Ok(Will { message: OwnedMessage::from(&message), delay_s })
    }

    pub(super) fn on_logged_in(
        &mut self,
        open: Box<OpenSession>,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        reply.map_err(|no| self.refuse(&refused(no, Reason::BAD_USER_OR_PASSWORD), out))?;
        self.state = State::LoggedIn(open);
        Ok(())
    }

    pub(super) fn on_opened(
        &mut self,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let written = match reply {
            Ok(Reply::Session { resumed, assigned_client_id, memo }) => {
                self.in_flight = InFlight::resume(memo);
                self.put_connack(resumed, assigned_client_id.as_deref(), out)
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
        resumed: bool,
        assigned_client_id: Option<&str>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.peer.put(frame::CONNACK, out, |out| {
            out.extend_from_slice(&[resumed.into(), Reason::SUCCESS.0]);
            if self.peer.version == Version::V5 {
                field::put_sized(out, |out| {
                    put_capabilities(out);
                    if let Some(id) = assigned_client_id {
                        property::put_bytes(Id::AssignedClientIdentifier, id.as_bytes(), out);
                    }
                });
            }
        })
    }

    fn refuse(&self, error: &Error, out: &mut Vec<u8>) -> Violation {
        self.peer.put_refusal(error, out);
        violation(error)
    }
}

/// Announces where the broker differs from MQTT's defaults, which already allow no topic alias.
fn put_capabilities(out: &mut Vec<u8>) {
    property::put_u8(Id::MaximumQos, QoS::AtLeastOnce as u8, out);
    property::put_u8(Id::RetainAvailable, 0, out);
    property::put_u32(Id::MaximumPacketSize, MAX_PACKET_BYTES as u32, out);
    property::put_u8(Id::SubscriptionIdsAvailable, 0, out);
    property::put_u8(Id::SharedSubscriptionsAvailable, 0, out);
}

/// The engine's refusal in CONNACK's terms. `invalid` names what the request had from the client.
fn refused(refusal: Refusal, invalid: Reason) -> Error {
    let reason = match refusal.kind {
        RefusalKind::Invalid => invalid,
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
