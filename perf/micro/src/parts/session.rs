//! What the MQTT and AMQP benchmarks share: a session with no engine behind it.

use std::hint::black_box;

use anyhow::{Result, bail, ensure};
use trifurca_model::{
    Command, ConsumerId, Delivery, Message, OwnedMessage, Reply, Request, Scratch, Session,
};

use crate::sample;

/// The messages in one piece of input or output.
const BURST: usize = 100;

pub struct Driver<S> {
    session: S,
    scratch: Scratch,
    /// What the session has written for its client.
    pub output: Vec<u8>,
    /// The last that it has attached.
    consumer: ConsumerId,
}

impl<S: Session> Driver<S> {
    pub fn new(session: S) -> Self {
        let consumer = ConsumerId::SESSION;
        Self { session, scratch: Scratch::default(), output: Vec::new(), consumer }
    }

    /// Takes the session through a part of its opening, and grants what it asks for.
    pub fn open(&mut self, mut input: &[u8]) -> Result<()> {
        loop {
            let step = self.session.receive(input, &mut self.scratch, &mut self.output)?;
            input = &input[step.consumed..];
            let request = match step.command {
                None if step.consumed == 0 => return Ok(()),
                None => continue,
                Some(Command::Request(request)) => request,
                Some(other) => bail!("the opening has led to {other:?}"),
            };
            let reply = match *request {
                Request::OpenSession(_) => {
                    Reply::Session { resumed: false, assigned_client_id: None, memo: 0 }
                }
                Request::Consume(consume) => {
                    self.consumer = consume.consumer;
                    Reply::Done
                }
                _ => Reply::Done,
            };
            self.session.reply(Ok(reply), &mut self.output)?;
        }
    }

    /// Times the decoding of `publish`, and the delivery of the message that it holds.
    pub fn time(mut self, label: &str, publish: &[u8]) -> Result<()> {
        let input = publish.repeat(BURST);
        sample::time(&format!("{label}, decode"), BURST, || {
            let mut count = 0;
            self.decode(black_box(&input), |message| {
                black_box(message);
                count += 1;
            })?;
            ensure!(count == BURST, "{count} of {BURST} publishes were decoded");
            Ok(())
        })?;

        let mut messages = Vec::new();
        self.decode(publish, |message| messages.push(OwnedMessage::from(message)))?;
        let (consumer, message) = (self.consumer, messages[0].view());
        let delivery = Delivery { consumer, message, lease: None, delivery_count: 0, age_ms: 0 };
        sample::time(&format!("{label}, deliver"), BURST, || {
            self.output.clear();
            for _ in 0..BURST {
                self.session.deliver(black_box(&delivery), &mut self.output);
            }
            let bytes = black_box(&self.output).len();
            ensure!(bytes > BURST * message.body().len(), "the deliveries took {bytes} bytes");
            Ok(())
        })
    }

    fn decode(&mut self, mut input: &[u8], mut take: impl FnMut(&Message<'_>)) -> Result<()> {
        loop {
            let step = self.session.receive(input, &mut self.scratch, &mut self.output)?;
            input = &input[step.consumed..];
            match &step.command {
                Some(Command::Publish { message, .. }) => take(message),
                Some(other) => bail!("a publish has led to {other:?}"),
                None if step.consumed == 0 => return Ok(()),
                None => {}
            }
        }
    }
}
