//! What comes before a connection's requests are served: SASL, or a login without it.

use trifurca_model::{Command, Login, Refusal, Reply, Request, Violation};

use super::{Session, State, refused};
use crate::api::{Api, Header, Precedes, sasl_authenticate, sasl_handshake};
use crate::codec::Encoder;
use crate::rejection::{Rejection, clipped};
use crate::sasl::{self, Exchange, Progress};
use crate::{DecodeError, ErrorCode};

/// How far a client is with logging in.
#[derive(Debug)]
pub(super) enum Standing {
    /// It has asked for nothing but the versions.
    Unknown,
    /// It has chosen a mechanism. Its tokens come in requests, or else they `are_bare`.
    Proving { exchange: Box<Exchange>, are_bare: bool },
    /// It uses no SASL, and was refused for this reason.
    Refused(String),
    /// It is logged in.
    Admitted,
}

impl Standing {
    pub fn expects_bare_token(&self) -> bool {
        matches!(self, Self::Proving { are_bare: true, .. })
    }

    pub fn refusal(&self) -> Option<&str> {
        if let Self::Refused(reason) = self { Some(reason) } else { None }
    }

    /// Whether the client shows with its next frame that it does without SASL. So does one whose
    /// frame is too large to come before a login.
    pub fn is_login_due(&self, frame: Result<Option<&[u8]>, DecodeError>) -> bool {
        let needs_login = |frame: &[u8]| {
            let api = frame.first_chunk().and_then(|&key| Api::with_key(i16::from_be_bytes(key)));
            api.is_some_and(|api| api.precedes() != Precedes::Login)
        };
        matches!(self, Self::Unknown) && frame.map_or(true, |it| it.is_some_and(needs_login))
    }

    /// Ends the connection unless a client that stands here may send this request.
    pub fn check(&self, header: Header) -> Result<(), Violation> {
        match (self, header.api.precedes()) {
            (Self::Admitted, _) | (_, Precedes::Login) | (Self::Refused(_), Precedes::Work) => {
                Ok(())
            }
            (Self::Refused(reason), _) => Err(refused(header, reason)),
            _ => Err(Violation(format!("Kafka {header} came before the SASL login had ended"))),
        }
    }
}

impl Session {
    pub(super) fn log_in_without_sasl(&mut self) -> Command<'static> {
        self.state = State::LoggingIn(None);
        Request::Login(Login::default()).into()
    }

    /// Serves SaslHandshake.
    pub(super) fn choose(
        &mut self,
        header: Header,
        mechanism: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let outcome = match (&self.standing, Exchange::start(mechanism)) {
            (Standing::Unknown, Some(exchange)) => {
                let are_bare = header.version < sasl_handshake::WRAPPED_FROM;
                self.standing = Standing::Proving { exchange: exchange.into(), are_bare };
                Ok(())
            }
            (Standing::Unknown, None) => {
                let reason = format!("mechanism {:?} is not supported", clipped(mechanism));
                Err(Rejection::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, reason))
            }
            _ => Err(out_of_turn("a connection logs in once, ahead of its other requests")),
        };
        let code = outcome.as_ref().map_or_else(|it| it.code, |()| ErrorCode::NONE);
        self.respond(header, out, |response| sasl_handshake::write_body(code, response));
        outcome.map_err(login_failed)
    }

    /// Takes a token, which has a `header` unless it is bare.
    pub(super) fn prove(
        &mut self,
        header: Option<Header>,
        token: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Command<'static>, Violation> {
        let login = match &mut self.standing {
            Standing::Proving { exchange, .. } => exchange.login(token),
            _ => Err(out_of_turn("SaslAuthenticate must follow SaslHandshake")),
        };
        let login = login.map_err(|rejection| self.reject(header, rejection, out))?;
        self.state = State::LoggingIn(header);
        Ok(Request::Login(login).into())
    }

    pub(super) fn on_logged_in(
        &mut self,
        header: Option<Header>,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let Standing::Proving { exchange, .. } = &mut self.standing else {
            return self.on_logged_in_without_sasl(reply);
        };
        let token = match exchange.advance(reply) {
            Ok(Progress::Challenge(token)) => token,
            Ok(Progress::Success(token)) => {
                self.standing = Standing::Admitted;
                token
            }
            Err(rejection) => return Err(self.reject(header, rejection, out)),
        };
        match header {
            Some(header) => self.respond(header, out, |response| {
                sasl_authenticate::write_body(Ok(&token), header.version, response);
            }),
            None => {
                let mut frame = Encoder::new(out);
                frame.raw(token.as_bytes());
                frame.finish();
            }
        }
        Ok(())
    }

    /// Kafka closes such a connection, and its client tries again for ever without knowing why.
    /// This one stays, so that the client's first requests can fail with errors that it reports.
    fn on_logged_in_without_sasl(
        &mut self,
        reply: Result<Reply, Refusal>,
    ) -> Result<(), Violation> {
        self.standing = match reply {
            Ok(_) => Standing::Admitted,
            Err(refusal) if sasl::is_passing(&refusal) => {
                return Err(Violation(format!("Kafka login refused: {refusal}")));
            }
            Err(refusal) => {
                let reason = format!("the client has not logged in with SASL: {refusal}");
                self.warning = Some(format!("Kafka login refused: {reason}"));
                Standing::Refused(reason)
            }
        };
        Ok(())
    }

    /// Ends the connection. A client whose tokens are bare has no way to be told why.
    fn reject(&mut self, header: Option<Header>, why: Rejection, out: &mut Vec<u8>) -> Violation {
        if let Some(header) = header {
            self.respond(header, out, |response| {
                sasl_authenticate::write_body(Err(&why), header.version, response);
            });
        }
        login_failed(why)
    }
}

fn out_of_turn(reason: &'static str) -> Rejection {
    Rejection::new(ErrorCode::ILLEGAL_SASL_STATE, reason)
}

fn login_failed(Rejection { code, reason }: Rejection) -> Violation {
    Violation(format!("Kafka login got {code}: {reason}"))
}
