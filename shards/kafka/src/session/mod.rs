//! The broker's side of a connection: frames go to their API's handler, responses come back.

mod login;

use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use trifurca_model::{
    Appended, Command, Footprint, Liveness, LogError, Receipt, Refusal, RefusalKind, Reply,
    Request, Scratch, Step, Violation,
};

use self::login::Standing;
use crate::api::denial::Denial;
use crate::api::plan::{Plan, Rest};
use crate::api::produce::{self, Blanks};
use crate::api::{Action, Answer, Call, Conclusion, Header};
use crate::cluster::{Cluster, Node};
use crate::codec::{self, DecodeError, Decoder, Encoder, PREFIX_BYTES};
use crate::responses::Responses;
use crate::{ErrorCode, limits};

#[derive(Debug)]
enum State {
    Ready,
    /// A login waits for the engine's reply. The header is that of the request with its token.
    LoggingIn(Option<Header>),
    /// A request waits for the engine's reply.
    Asking(Header, Box<dyn Answer>, Option<Denial>),
    /// A request's plan goes on. Its next question is here until the engine has taken it.
    Following(Header, Option<Box<Request>>, Rest<Conclusion>),
}

/// One Kafka connection.
///
/// It consumes no input while too many responses wait for appends, so `receive` is due again
/// after `appended`.
#[derive(Debug)]
pub struct Session {
    cluster: Arc<Cluster>,
    node: Node,
    peer: IpAddr,
    standing: Standing,
    state: State,
    responses: Responses,
    /// What the last request left to be logged.
    warning: Option<String>,
    /// Whether a produce with `acks=0` has named a partition that is not there.
    has_stale_metadata: bool,
}

impl Session {
    /// A session for a client at `peer` that has reached the broker at `local`.
    pub fn new(cluster: Arc<Cluster>, local: SocketAddr, peer: SocketAddr) -> Self {
        let host = cluster.advertised_host.clone();
        let node = Node {
            host: host.unwrap_or_else(|| local.ip().to_canonical().to_string()),
            port: cluster.advertised_port.unwrap_or(local.port()),
        };
        Self {
            cluster,
            node,
            peer: peer.ip().to_canonical(),
            standing: Standing::Unknown,
            state: State::Ready,
            responses: Responses::default(),
            warning: None,
            has_stale_metadata: false,
        }
    }

    /// Tells it the server name that the client has asked for in TLS. The client is sent back to
    /// that name, since the certificate is for it and it may have chosen the namespace.
    pub fn with_server_name(mut self, name: Option<&str>) -> Self {
        if let Some(name) = name {
            self.node.host = name.into();
        }
        self
    }

    /// The first frame of `input`, once all of it is there.
    fn first_frame<'a>(&self, input: &'a [u8]) -> Result<Option<&'a [u8]>, DecodeError> {
        let is_admitted = matches!(self.standing, Standing::Admitted);
        let limit = if is_admitted { limits::REQUEST_BYTES } else { limits::LOGIN_REQUEST_BYTES };
        codec::first_frame(input, limit)
    }

    fn handle<'a>(
        &mut self,
        frame: &'a [u8],
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'a>>, Violation> {
        if self.standing.expects_bare_token() {
            return self.prove(None, frame, out).map(Some);
        }
        let mut request = Decoder::new(frame, limits::REQUEST_ITEMS);
        let (header, client_id) = Header::read(&mut request)?;
        self.standing.check(header)?;
        let start = out.len();
        let mut call = Call {
            version: header.version,
            request,
            response: header.start_response(out),
            cluster: &self.cluster,
            node: &self.node,
            client_id,
            peer: self.peer,
            refusal: self.standing.refusal(),
            ticket: self.responses.next_ticket(),
            inflated: &mut scratch.payload,
            warning: &mut self.warning,
        };
        match (header.api.handle)(&mut call) {
            Ok(Action::Respond) => {
                call.response.finish();
                self.responses.submit(out, start, Blanks::default());
                Ok(None)
            }
            Ok(Action::Ask(request, answer)) => {
                call.response.discard();
                self.state = State::Asking(header, answer, Denial::of(&request));
                Ok(Some(request.into()))
            }
            Ok(Action::Follow(plan)) => {
                call.response.discard();
                self.follow(header, plan, out);
                Ok(None)
            }
            Ok(Action::Append { appends, blanks }) => {
                if let Some(blanks) = blanks {
                    call.response.finish();
                    self.responses.submit(out, start, blanks);
                } else {
                    call.response.discard();
                }
                Ok((!appends.is_empty()).then_some(Command::Append(appends)))
            }
            Ok(Action::Choose { mechanism }) => {
                call.response.discard();
                self.choose(header, mechanism, out).map(|()| None)
            }
            Ok(Action::Prove { token }) => {
                call.response.discard();
                self.prove(Some(header), &token.0, out).map(Some)
            }
            Ok(Action::Dismiss) => {
                call.response.discard();
                Err(refused(header, call.refusal.unwrap_or_default()))
            }
            Err(error) => {
                call.response.discard();
                Err(Violation(format!("malformed Kafka {header} request: {error}")))
            }
        }
    }

    fn follow(&mut self, header: Header, plan: Plan<Conclusion>, out: &mut Vec<u8>) {
        match plan {
            Plan::Ask(request, rest) => self.state = State::Following(header, Some(request), rest),
            Plan::Done(conclusion) => {
                let warning = self.respond(header, out, conclusion);
                self.warning = warning.or(self.warning.take());
            }
        }
    }

    fn respond<T>(
        &mut self,
        header: Header,
        out: &mut Vec<u8>,
        write_body: impl FnOnce(&mut Encoder<'_>) -> T,
    ) -> T {
        let start = out.len();
        let mut response = header.start_response(out);
        let result = write_body(&mut response);
        response.finish();
        self.responses.submit(out, start, Blanks::default());
        result
    }

    /// Such a producer reads no responses. Kafka closes its connection, which makes it ask for
    /// metadata again. That helps only if the partition is gone, and loses what is on its way.
    fn note_unacknowledged_failure(&mut self, error: LogError) {
        if error == LogError::UnknownPartition {
            self.has_stale_metadata = true;
        } else {
            let code = ErrorCode::from(error);
            self.warning = Some(format!("Kafka Produce with acks=0 got {code}: {error}"));
        }
    }
}

fn refused(header: Header, reason: &str) -> Violation {
    Violation(format!("Kafka {header} refused: {reason}"))
}

impl trifurca_model::Session for Session {
    fn receive<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation> {
        if let Some(warning) = self.warning.take() {
            return Ok(Step { consumed: 0, command: Some(Command::Warn(warning)) });
        }
        if self.has_stale_metadata {
            let error = LogError::UnknownPartition;
            return Err(Violation(format!("Kafka Produce with acks=0 failed: {error}")));
        }
        if let State::Following(_, request, _) = &mut self.state {
            return Ok(Step { consumed: 0, command: request.take().map(Command::Request) });
        }
        let frame = self.first_frame(input);
        match (frame, &self.state) {
            (_, State::Ready) if self.standing.is_login_due(frame) => {
                Ok(Step { consumed: 0, command: Some(self.log_in_without_sasl()) })
            }
            (Ok(Some(frame)), State::Ready) if !self.responses.is_full() => Ok(Step {
                consumed: PREFIX_BYTES + frame.len(),
                command: self.handle(frame, scratch, out)?,
            }),
            (Err(error), State::Ready) => {
                Err(Violation(format!("oversized Kafka request: {error}")))
            }
            _ => Ok(Step::default()),
        }
    }

    fn reply(&mut self, reply: Result<Reply, Refusal>, out: &mut Vec<u8>) -> Result<(), Violation> {
        match mem::replace(&mut self.state, State::Ready) {
            State::LoggingIn(header) => self.on_logged_in(header, reply, out)?,
            State::Asking(header, answer, denial) => {
                let reply = reply.or_else(|refusal| match (refusal.kind, denial) {
                    (RefusalKind::Denied, Some(denial)) => Ok(denial.reply()),
                    _ => Err(refused(header, &refusal.reason)),
                })?;
                self.respond(header, out, |response| answer.write(reply, header.version, response));
            }
            State::Following(header, _, rest) => self.follow(header, rest.resume(reply), out),
            State::Ready => unreachable!("a reply to no request"),
        }
        Ok(())
    }

    fn footprint(&self, input: &[u8]) -> Footprint {
        let size =
            |prefix: &[u8; PREFIX_BYTES]| PREFIX_BYTES + u32::from_be_bytes(*prefix) as usize;
        Footprint { frame_bytes: input.first_chunk().map_or(0, size), ..Default::default() }
    }

    fn is_blocked(&self) -> bool {
        self.responses.is_full()
    }

    fn appended(&mut self, receipt: Receipt, at: Result<Appended, LogError>, out: &mut Vec<u8>) {
        if receipt != produce::UNACKNOWLEDGED {
            // Its other failures pass, or have a counter of their own.
            if let Err(error @ (LogError::BatchTooLarge | LogError::BadPublishTo)) = at {
                let code = ErrorCode::from(error);
                self.warning.get_or_insert_with(|| format!("Kafka Produce got {code}: {error}"));
            }
            self.responses.fill(receipt, at, out);
        } else if let Err(error) = at {
            self.note_unacknowledged_failure(error);
        }
    }

    fn liveness(&self) -> Liveness {
        Liveness { silence_limit_ms: Some(limits::IDLE_MS), heartbeat_ms: None }
    }
}
