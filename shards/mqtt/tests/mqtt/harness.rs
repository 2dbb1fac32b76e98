//! Captured packets, and a stand-in for the engine that grants nearly every request.

use trifurca_model::{
    Command, Outcome, Refusal, RefusalKind, Reply, Request, Scratch, Session as _, Violation,
};
use trifurca_mqtt::Session;

/// `mosquitto_pub -V 311 -i pub -u ns:al -P pw`
pub const CONNECT_311: &str = "101a00044d51545404c2003c000370756200056e733a616c00027077";
/// `mosquitto_pub -V 5`
pub const CONNECT_5: &str = "101000044d5154540502003c032100140000";
/// The same at QoS 1, with an expiry of 60 s and four more properties.
pub const PUBLISH_5: &str =
    "322c0003612f62000122020000003c03000a746578742f706c61696e2600016b0001760800017209000269646869";
/// paho-mqtt: session expiry 300 s, receive maximum 2, and a will with a delay of 5 s.
pub const PAHO_CONNECT: &str =
    "102b00044d515454050c000a08110000012c21000200047061686f090300017418000000050001770003627965";
/// paho-mqtt: `a/#` at QoS 2, then `$queue/a%2Fb` and `$subscription/s` at QoS 1.
pub const PAHO_SUBSCRIBE: &str =
    "822a0001000003612f2302000c2471756575652f612532466201000f24737562736372697074696f6e2f7301";
/// paho-mqtt: `a/#`.
pub const PAHO_UNSUBSCRIBE: &str = "a2080003000003612f23";

pub fn hex(text: &str) -> Vec<u8> {
    let text = text.replace(' ', "");
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..][..2], 16).unwrap()).collect()
}

#[derive(Default)]
pub struct Harness {
    pub session: Session,
    pub out: Vec<u8>,
    pub requests: Vec<Request>,
    /// The other commands, in their `Debug` form.
    pub commands: Vec<String>,
    pub refuses: Option<fn(&Request) -> bool>,
    /// Of every publish, if it is not to be unroutable.
    pub outcome: Option<Outcome>,
    input: Vec<u8>,
}

impl Harness {
    pub fn of(session: Session) -> Self {
        Self { session, ..Self::default() }
    }

    pub fn connected(connect: &str) -> Self {
        let mut harness = Self::default();
        harness.send(connect);
        harness
    }

    /// Feeds valid packets, and takes the output.
    pub fn send(&mut self, packets: &str) -> Vec<u8> {
        self.feed(&hex(packets)).unwrap();
        std::mem::take(&mut self.out)
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Violation> {
        self.input.extend_from_slice(bytes);
        let mut scratch = Scratch::default();
        loop {
            let step = self.session.receive(&self.input, &mut scratch, &mut self.out)?;
            match step.command {
                None if step.consumed == 0 => return Ok(()),
                None => {}
                Some(Command::Request(request)) => {
                    let reply = match &*request {
                        Request::OpenSession(open) => Reply::Session {
                            memo: 0,
                            resumed: !open.clean_start,
                            assigned_client_id: open.client_id.is_empty().then(|| "id".into()),
                        },
                        Request::Subscribe(items) => Reply::Each(vec![Ok(()); items.len()]),
                        Request::Unsubscribe(items) => Reply::Each(vec![Ok(()); items.len()]),
                        _ => Reply::Done,
                    };
                    let is_refused = self.refuses.is_some_and(|refuses| refuses(&request));
                    let refusal = Refusal::new(RefusalKind::Precondition, "no");
                    self.requests.push(*request);
                    self.session
                        .reply(if is_refused { Err(refusal) } else { Ok(reply) }, &mut self.out)?;
                }
                Some(command) => {
                    if let Command::Publish { receipt: Some(receipt), .. }
                    | Command::PublishOnce(.., receipt) = command
                    {
                        let outcome = self.outcome.unwrap_or(Outcome::Unroutable);
                        self.session.published(receipt, outcome, &mut self.out)?;
                    }
                    self.commands.push(format!("{command:?}"));
                }
            }
            self.input.drain(..step.consumed);
        }
    }
}
