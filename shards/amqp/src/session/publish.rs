//! Checks a whole `basic.publish`, and turns it into a command.

use trifurca_model::{
    Command, Dialect, Guarantee, Message, Metadata, Publication, RETAIN_HEADER, Receipt, is_true,
    limits,
};

use super::channel::{Channel, Mode};
use super::confirms::Ticket;
use super::peer::Peer;
use super::{Shared, reply_to};
use crate::address;
use crate::codec::{self, BasicProperties, ContentHeader, Method, PERSISTENT, Table, Value};
use crate::fault::{Code, Fault, Quoted};
use crate::metadata::{self, BCC_HEADER, CC_HEADER};

/// The class and method ids of `basic.publish`.
pub(super) const PUBLISH: (u16, u16) = (60, 40);

/// What `basic.publish` says of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope<Name> {
    pub exchange: Name,
    pub key: Name,
    pub mandatory: bool,
}

impl<'a> Envelope<&'a [u8]> {
    #[inline]
    pub fn new(
        exchange: &'a [u8],
        key: &'a [u8],
        mandatory: bool,
        immediate: bool,
    ) -> Result<Self, Fault> {
        if immediate {
            let reason = "basic.publish with immediate=true is not supported";
            return Err(Code::NotImplemented.because(reason).in_method(PUBLISH));
        }
        Ok(Self { exchange, key, mandatory })
    }

    /// The frames that give `message` back if it reaches nothing, if the publisher wants them.
    #[inline]
    fn return_frames(self, message: &Message<'_>, channel: u16, frame_max: u32) -> Option<Vec<u8>> {
        self.mandatory.then(|| {
            // With room for the method and the framing around the content.
            let mut frames = Vec::with_capacity(message.size() + message.body().len() / 256 + 96);
            Method::BasicReturn {
                reply_code: Code::NoRoute as u16,
                reply_text: Code::NoRoute.name().as_bytes(),
                exchange: self.exchange,
                routing_key: self.key,
            }
            .write(channel, &mut frames);
            let properties = message.metadata.bytes;
            codec::write_content(channel, properties, message.body(), frame_max, &mut frames);
            frames
        })
    }
}

/// What the broker needs from a content header that it has checked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checked {
    pub body_bytes: usize,
    persistent: bool,
    retain: bool,
    /// It names further keys or asks for a direct reply, so it is not passed on as it is.
    has_addresses: bool,
    expiry_ms: Option<u64>,
}

impl Checked {
    #[inline(always)]
    pub fn new(header: ContentHeader<'_>, peer: &Peer) -> Result<Self, Fault> {
        let properties = BasicProperties::decode(header.properties)?;
        let (size, most) = (
            header.body_bytes.saturating_add(header.properties.len() as u64),
            limits::MESSAGE_BYTES,
        );
        if size > most as u64 {
            return Err(refuse(format!(
                "message size {size} is larger than the limit of {most} bytes"
            )));
        }
        if let Some(user_id) = properties.user_id {
            peer.check_user_id(user_id).map_err(|fault| fault.in_method(PUBLISH))?;
        }
        let Asked { has_copies, retain } =
            properties.headers.map_or(Ok(Asked::default()), Asked::by)?;
        Ok(Self {
            body_bytes: header.body_bytes as usize,
            persistent: properties.delivery_mode == Some(PERSISTENT),
            retain,
            has_addresses: has_copies || properties.reply_to.is_some_and(reply_to::is_pseudo_queue),
            expiry_ms: properties.expiration.map(expiry_ms).transpose()?,
        })
    }
}

#[cold]
fn refuse(reason: String) -> Fault {
    Code::PreconditionFailed.because(reason).in_method(PUBLISH)
}

/// For a denial that comes as an outcome, and so without its topic.
#[cold]
pub(super) fn denied() -> Fault {
    Code::AccessRefused.because("the user may not publish a message to one of its routing keys")
}

fn expiry_ms(expiration: &[u8]) -> Result<u64, Fault> {
    let ms = std::str::from_utf8(expiration).ok().and_then(|text| text.parse().ok());
    ms.filter(|&ms| ms <= limits::WAIT_MS).ok_or_else(|| {
        refuse(format!(
            "invalid expiration {}: give 0 to {} ms",
            Quoted(expiration),
            limits::WAIT_MS
        ))
    })
}

/// What a message's headers ask of the broker.
#[derive(Clone, Copy, Debug, Default)]
struct Asked {
    has_copies: bool,
    retain: bool,
}

impl Asked {
    fn by(headers: Table<'_>) -> Result<Self, Fault> {
        let mut asked = Self::default();
        for (name, value) in headers.entries() {
            if name == CC_HEADER.as_bytes() || name == BCC_HEADER.as_bytes() {
                let Value::Array(_) = value else {
                    let name = Quoted(name);
                    return Err(refuse(format!("the header {name} is not an array of keys")));
                };
                asked.has_copies = true;
            } else if name == RETAIN_HEADER.as_bytes() {
                asked.retain = matches!(value, Value::Bool(true) | Value::Integer(1))
                    || value.as_string().is_some_and(is_true);
            }
        }
        Ok(asked)
    }
}

impl Channel {
    /// The command for a publish whose content has all come. It writes the topic over `topic`.
    #[inline(always)]
    pub fn command<'a>(
        &mut self,
        envelope: Envelope<&[u8]>,
        header: Checked,
        properties: &'a [u8],
        body: &'a [u8],
        shared: &mut Shared,
        topic: &'a mut Vec<u8>,
    ) -> Result<Command<'a>, Fault> {
        let is_guaranteed = header.persistent || !matches!(self.mode, Mode::Plain);
        let message = Message {
            topic: address::topic(envelope.exchange, envelope.key, topic)
                .map_err(|fault| fault.in_method(PUBLISH))?,
            metadata: Metadata { dialect: Dialect::Amqp, bytes: properties },
            payload: Some(body),
            guarantee: if is_guaranteed { Guarantee::AtLeastOnce } else { Guarantee::Transient },
            expiry_ms: header.expiry_ms,
            retain: header.retain,
        };
        if header.has_addresses || matches!(self.mode, Mode::Transaction(_)) {
            return self
                .owning_command(envelope, message, shared)
                .map_err(|f| f.in_method(PUBLISH));
        }
        let returned = envelope.return_frames(&message, self.number, shared.terms.frame_max);
        Ok(Command::Publish { message, receipt: self.receipt(returned) })
    }

    /// As [`command`](Self::command), for a message that must be changed or kept, and so copied.
    #[inline(never)]
    fn owning_command<'a>(
        &mut self,
        envelope: Envelope<&[u8]>,
        message: Message<'a>,
        shared: &mut Shared,
    ) -> Result<Command<'a>, Fault> {
        let publication = self.publication(envelope.exchange, message)?;
        let (view, frame_max) = (publication.message.view(), shared.terms.frame_max);
        let returned = envelope.return_frames(&view, self.number, frame_max);
        if let Mode::Transaction(transaction) = &mut self.mode {
            transaction.publish(publication, returned, &mut shared.uncommitted_bytes)?;
            return Ok(Command::Probe(message.topic));
        }
        Ok(Command::PublishCopies(Box::new(publication), self.receipt(returned)))
    }

    /// `message` with the topics of its `CC` and `BCC` keys, and as consumers are to see it.
    fn publication(&self, exchange: &[u8], message: Message<'_>) -> Result<Publication, Fault> {
        let mut basic = BasicProperties::decode(message.metadata.bytes)?;
        let headers = basic.headers.unwrap_or_default();
        let (open, blind) = (headers.get(CC_HEADER), headers.get(BCC_HEADER));
        let keys = || metadata::copy_keys(open).chain(metadata::copy_keys(blind));
        if keys().count() > limits::COPIES {
            return Err(refuse(format!("CC and BCC name more than {} keys", limits::COPIES)));
        }
        let copies =
            keys().map(|key| address::copy_topic(exchange, key)).collect::<Result<_, _>>()?;

        if basic.reply_to.is_some_and(reply_to::is_pseudo_queue) {
            basic.reply_to = Some(self.reply_address()?.as_bytes());
        }
        let mut bytes = Vec::new();
        match blind {
            Some(_) => metadata::write_edited(basic, &[(BCC_HEADER, None)], &mut bytes),
            None => basic.write(&mut bytes),
        }
        let metadata = Metadata { bytes: &bytes, ..message.metadata };
        Ok(Publication { message: (&Message { metadata, ..message }).into(), copies })
    }

    /// Asks for a publish's outcome if a confirm or a return depends on it.
    #[inline(always)]
    fn receipt(&mut self, returned: Option<Vec<u8>>) -> Option<Receipt> {
        let (confirm, mandatory) = (matches!(self.mode, Mode::Confirm), returned.is_some());
        if let Some(frames) = returned {
            self.confirms.hold_return(frames);
        }
        let ticket = Ticket { channel: self.number, opening: self.opening, confirm, mandatory };
        (confirm || mandatory).then(|| ticket.into())
    }
}
