//! Channel 0: opening a connection, agreeing its terms and closing it.

use std::mem;

use trifurca_model::{
    Command, DEFAULT_NAMESPACE, Liveness, Login, Refusal, Reply, Request, Step, Violation,
};

use super::agenda::{Awaited, Question};
use super::peer::{Peer, User};
use super::{Session, sasl};
use crate::codec::{Frame, FrameKind, MIN_FRAME_BYTES, Method, PROTOCOL_HEADER, Table, Value};
use crate::fault::{Code, Fault, Quoted};

// What the broker offers, which is what clients know from RabbitMQ.
const CHANNEL_MAX: u16 = 2047;
const FRAME_MAX: u32 = 128 * 1024;
const HEARTBEAT_S: u16 = 60;

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// What the connection waits for.
#[derive(Debug, Default)]
pub(super) enum Phase {
    #[default]
    Header,
    StartOk,
    TuneOk(Box<Login>),
    VirtualHost(Box<Login>),
    Login,
    Open,
    Closed,
}

/// What the two sides have agreed.
#[derive(Debug)]
pub(super) struct Terms {
    pub channel_max: u16,
    pub frame_max: u32,
    heartbeat_s: u16,
    pub peer: Peer,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            channel_max: CHANNEL_MAX,
            frame_max: FRAME_MAX,
            heartbeat_s: 0,
            peer: Peer::default(),
        }
    }
}

impl Terms {
    pub fn liveness(&self) -> Liveness {
        let interval_ms = (self.heartbeat_s > 0).then(|| u32::from(self.heartbeat_s) * 1000);
        Liveness {
            silence_limit_ms: interval_ms.map(|ms| ms * 2),
            heartbeat_ms: interval_ms.map(|ms| ms / 2),
        }
    }

    /// Takes the client's choices. A limit of zero leaves the broker's own.
    fn tune(&mut self, channel_max: u16, frame_max: u32, heartbeat_s: u16) -> Result<(), Fault> {
        if channel_max > CHANNEL_MAX {
            let reason = format!("channel_max {channel_max} is over {CHANNEL_MAX}");
            return Err(Code::NotAllowed.because(reason));
        }
        if frame_max != 0 && !(MIN_FRAME_BYTES..=FRAME_MAX).contains(&frame_max) {
            let reason =
                format!("frame_max {frame_max} is not from {MIN_FRAME_BYTES} to {FRAME_MAX}");
            return Err(Code::NotAllowed.because(reason));
        }
        self.channel_max = if channel_max == 0 { CHANNEL_MAX } else { channel_max };
        self.frame_max = if frame_max == 0 { FRAME_MAX } else { frame_max };
        self.heartbeat_s = heartbeat_s;
        Ok(())
    }
}

impl Session {
    pub(super) fn protocol_header(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Step<'static>, Violation> {
        let Some(header) = input.first_chunk() else { return Ok(Step::default()) };
        if *header != PROTOCOL_HEADER {
            out.extend_from_slice(&PROTOCOL_HEADER);
            self.phase = Phase::Closed;
            let header = header.escape_ascii();
            return Err(Violation(format!("protocol header \"{header}\" is not AMQP 0-9-1")));
        }
        write_start(sasl::mechanisms(self.has_certificate), out);
        self.phase = Phase::StartOk;
        Ok(Step { consumed: header.len(), command: None })
    }

    pub(super) fn connection_frame(
        &mut self,
        frame: Frame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'static>>, Fault> {
        let method = match frame.kind {
            FrameKind::Heartbeat => return Ok(None),
            FrameKind::Method => Method::decode(frame.payload)?,
            _ => return Err(Code::UnexpectedFrame.because("content came on channel 0")),
        };
        if let Method::ConnectionClose { .. } = method {
            self.write_confirms(out);
            Method::ConnectionCloseOk.write(0, out);
            self.phase = Phase::Closed;
            return Ok(Some(Command::Close { publish_will: false, session_expiry_s: None }));
        }
        self.phase = self.next_phase(method, out).map_err(|fault| fault.in_method(method.ids()))?;
        Ok(None)
    }

    fn next_phase(&mut self, method: Method<'_>, out: &mut Vec<u8>) -> Result<Phase, Fault> {
        let terms = &mut self.shared.terms;
        match (&mut self.phase, method) {
            (
                Phase::StartOk,
                Method::ConnectionStartOk { client_properties, mechanism, response, .. },
            ) => {
                let login = sasl::login(mechanism, response)?;
                terms.peer = Peer::new(client_properties, login.user.clone());
                let (channel_max, frame_max, heartbeat) = (CHANNEL_MAX, FRAME_MAX, HEARTBEAT_S);
                Method::ConnectionTune { channel_max, frame_max, heartbeat }.write(0, out);
                Ok(Phase::TuneOk(login.into()))
            }
            (
                Phase::TuneOk(login),
                Method::ConnectionTuneOk { channel_max, frame_max, heartbeat },
            ) => {
                terms.tune(channel_max, frame_max, heartbeat)?;
                Ok(Phase::VirtualHost(mem::take(login)))
            }
            (Phase::VirtualHost(login), Method::ConnectionOpen { virtual_host }) => {
                let login = Login { namespace: Some(namespace(virtual_host)?), ..mem::take(login) };
                let question = Question {
                    channel: 0,
                    method_ids: method.ids(),
                    no_wait: false,
                    awaited: Awaited::Login,
                };
                self.shared.agenda.ask(Request::Login(login), question);
                Ok(Phase::Login)
            }
            (Phase::Open, Method::ConnectionUpdateSecret { .. }) => {
                // A login never expires, so as for RabbitMQ's own users there is nothing to renew.
                Method::ConnectionUpdateSecretOk.write(0, out);
                Ok(Phase::Open)
            }
            (Phase::Open, Method::ConnectionBlocked { .. } | Method::ConnectionUnblocked) => {
                Ok(Phase::Open)
            }
            _ => Err(Code::CommandInvalid
                .because(format!("{} is not expected on channel 0", method.name()))),
        }
    }

    pub(super) fn on_logged_in(
        &mut self,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if let Reply::Admitted { user, .. } = reply.map_err(sasl::refused)? {
            self.shared.terms.peer.user = User::Admitted(user);
        }
        self.phase = Phase::Open;
        Method::ConnectionOpenOk.write(0, out);
        Ok(())
    }
}

fn write_start(mechanisms: &str, out: &mut Vec<u8>) {
    let (mut inner, mut outer) = (Vec::new(), Vec::new());
    let capabilities = CAPABILITIES.map(|name| (name.as_bytes(), Value::Bool(true)));
    let properties = [
        (&b"capabilities"[..], Value::Table(Table::build(capabilities, &mut inner))),
        (b"product", Value::Text(b"Trifurca")),
        (b"version", Value::Text(env!("CARGO_PKG_VERSION").as_bytes())),
        (b"platform", Value::Text(b"Rust")),
    ];
    Method::ConnectionStart {
        version_major: 0,
        version_minor: 9,
        server_properties: Table::build(properties, &mut outer),
        mechanisms: mechanisms.as_bytes(),
        locales: b"en_US",
    }
    .write(0, out);
}

fn namespace(virtual_host: &[u8]) -> Result<String, Fault> {
    match std::str::from_utf8(virtual_host) {
        // A URL that ends in a bare `/` gives some clients the empty name.
        Ok("/" | "") => Ok(DEFAULT_NAMESPACE.to_owned()),
        Ok(name) => Ok(name.to_owned()),
        Err(_) => {
            Err(Code::NotAllowed.because(format!("vhost {} is not UTF-8", Quoted(virtual_host))))
        }
    }
}
