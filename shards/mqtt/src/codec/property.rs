//! MQTT 5 properties: their types, where each may stand, and the rules that they share.

use trifurca_model::SubscriptionId;
use trifurca_model::wire::Reader;

use super::field::{Fields, put_binary, put_varint};
use super::{Error, quote};

/// How a property's value is encoded, and which values it may take.
#[derive(Clone, Copy)]
enum Type {
    Flag,
    U16,
    NonZeroU16,
    U32,
    NonZeroU32,
    NonZeroVarint,
    Text,
    Binary,
    Pair,
}

macro_rules! properties {
    ($($code:literal $id:ident $type:ident)*) => {
        /// A property's identifier.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Id {
            $($id = $code,)*
        }

        fn look_up(code: u8) -> Option<(Id, Type)> {
            match code {
                $($code => Some((Id::$id, Type::$type)),)*
                _ => None,
            }
        }
    };
}

properties! {
    0x01 PayloadFormat Flag
    0x02 MessageExpiry U32
    0x03 ContentType Text
    0x08 ResponseTopic Text
    0x09 CorrelationData Binary
    0x0B SubscriptionIdentifier NonZeroVarint
    0x11 SessionExpiry U32
    0x12 AssignedClientIdentifier Text
    0x13 ServerKeepAlive U16
    0x15 AuthenticationMethod Text
    0x16 AuthenticationData Binary
    0x17 RequestProblemInformation Flag
    0x18 WillDelay U32
    0x19 RequestResponseInformation Flag
    0x1A ResponseInformation Text
    0x1C ServerReference Text
    0x1F ReasonString Text
    0x21 ReceiveMaximum NonZeroU16
    0x22 TopicAliasMaximum U16
    0x23 TopicAlias U16
    0x24 MaximumQos Flag
    0x25 RetainAvailable Flag
    0x26 User Pair
    0x27 MaximumPacketSize NonZeroU32
    0x28 WildcardsAvailable Flag
    0x29 SubscriptionIdsAvailable Flag
    0x2A SharedSubscriptionsAvailable Flag
}

/// A place in a packet, as the set of properties that may stand there.
#[derive(Clone, Copy)]
pub struct Place(u64);

impl Place {
    const ANYWHERE: Self = Self(1 << Id::User as u8);
    const MESSAGE: Self = Self::ANYWHERE.and(&[
        Id::PayloadFormat,
        Id::MessageExpiry,
        Id::ContentType,
        Id::ResponseTopic,
        Id::CorrelationData,
    ]);
    const HANDSHAKE: Self = Self::ANYWHERE.and(&[
        Id::SessionExpiry,
        Id::AuthenticationMethod,
        Id::AuthenticationData,
        Id::ReceiveMaximum,
        Id::TopicAliasMaximum,
        Id::MaximumPacketSize,
    ]);
    pub const CONNECT: Self =
        Self::HANDSHAKE.and(&[Id::RequestProblemInformation, Id::RequestResponseInformation]);
    pub const CONNACK: Self = Self::HANDSHAKE.and(&[
        Id::AssignedClientIdentifier,
        Id::ServerKeepAlive,
        Id::ResponseInformation,
        Id::ServerReference,
        Id::ReasonString,
        Id::MaximumQos,
        Id::RetainAvailable,
        Id::WildcardsAvailable,
        Id::SubscriptionIdsAvailable,
        Id::SharedSubscriptionsAvailable,
    ]);
    pub const WILL: Self = Self::MESSAGE.and(&[Id::WillDelay]);
    pub const PUBLISH: Self = Self::MESSAGE.and(&[Id::TopicAlias, Id::SubscriptionIdentifier]);
    pub const ACK: Self = Self::ANYWHERE.and(&[Id::ReasonString]);
    pub const SUBSCRIBE: Self = Self::ANYWHERE.and(&[Id::SubscriptionIdentifier]);
    pub const UNSUBSCRIBE: Self = Self::ANYWHERE;
    pub const DISCONNECT: Self = Self::ACK.and(&[Id::SessionExpiry, Id::ServerReference]);

    /// Whether the properties here go on to subscribers.
    fn is_message(self) -> bool {
        self.0 & Self::MESSAGE.0 == Self::MESSAGE.0
    }

    const fn and(self, ids: &[Id]) -> Self {
        match ids {
            [] => self,
            [id, rest @ ..] => Self(self.0 | 1 << *id as u8).and(rest),
        }
    }
}

/// A property's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Number(u32),
    Text(&'a str),
    Binary(&'a [u8]),
    Pair(&'a str, &'a str),
}

/// One property, and where it lies in its section.
#[derive(Clone, Debug)]
pub struct Property<'a> {
    pub id: Id,
    pub value: Value<'a>,
    pub span: std::ops::Range<usize>,
}

/// Reads and checks a property section. It ends after the first error.
pub fn read(bytes: &[u8], place: Place) -> impl Iterator<Item = Result<Property<'_>, Error>> {
    let mut reader = Reader::new(bytes);
    let mut seen = 0;
    std::iter::from_fn(move || {
        let start = bytes.len() - reader.rest().len();
        let code = reader.u8().ok()?;
        let found = read_one(code, &mut reader, place, &mut seen);
        if found.is_err() {
            reader = Reader::new(&[]);
        }
        let span = start..bytes.len() - reader.rest().len();
        Some(found.map(|(id, value)| Property { id, value, span }))
    })
}

/// Checks a whole section, and returns the value of `wanted` if it is there.
pub fn find(bytes: &[u8], place: Place, wanted: Id) -> Result<Option<Value<'_>>, Error> {
    read(bytes, place).try_fold(None, |found, property| {
        property.map(|Property { id, value, .. }| if id == wanted { Some(value) } else { found })
    })
}

/// Checks a whole section, and returns its reason string.
pub fn reason_string(bytes: &[u8], place: Place) -> Result<Option<&str>, Error> {
    Ok(match find(bytes, place, Id::ReasonString)? {
        Some(Value::Text(text)) => Some(text),
        _ => None,
    })
}

fn read_one<'a>(
    code: u8,
    reader: &mut Reader<'a>,
    place: Place,
    seen: &mut u64,
) -> Result<(Id, Value<'a>), Error> {
    let (id, kind) = look_up(code)
        .ok_or_else(|| Error::malformed(format!("there is no property {code:#04X}")))?;
    let bit = 1 << code;
    if place.0 & bit == 0 {
        return Err(Error::malformed(format!("the property {id:?} may not stand here")));
    }
    if *seen & bit != 0 && id != Id::User {
        return Err(Error::protocol(format!("the property {id:?} is given twice")));
    }
    *seen |= bit;
    let string = if place.is_message() { Reader::portable_string } else { Reader::string };
    let value = match kind {
        Type::Flag => Value::Number(reader.u8()?.into()),
        Type::U16 | Type::NonZeroU16 => Value::Number(reader.u16()?.into()),
        Type::U32 | Type::NonZeroU32 => Value::Number(reader.u32()?),
        Type::NonZeroVarint => Value::Number(reader.varint()? as u32),
        Type::Text => Value::Text(string(reader)?),
        Type::Binary => Value::Binary(reader.binary()?),
        Type::Pair => Value::Pair(string(reader)?, string(reader)?),
    };
    match (kind, value) {
        (Type::Flag, Value::Number(number @ 2..))
        | (Type::NonZeroU16 | Type::NonZeroU32 | Type::NonZeroVarint, Value::Number(number @ 0)) => {
            Err(Error::protocol(format!("the property {id:?} must not be {number}")))
        }
        (_, Value::Text(topic)) if id == Id::ResponseTopic && !is_response_topic(topic) => {
            let topic = quote(topic);
            Err(Error::protocol(format!("the response topic {topic} is empty or has a wildcard")))
        }
        _ => Ok((id, value)),
    }
}

pub fn is_response_topic(text: &str) -> bool {
    !text.is_empty() && !text.contains(['+', '#'])
}

pub fn put_u8(id: Id, value: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(&[id as u8, value]);
}

pub fn put_u16(id: Id, value: u16, out: &mut Vec<u8>) {
    out.push(id as u8);
    out.extend_from_slice(&value.to_be_bytes());
}

pub fn put_u32(id: Id, value: u32, out: &mut Vec<u8>) {
    out.push(id as u8);
    out.extend_from_slice(&value.to_be_bytes());
}

/// Appends a Subscription Identifier to a delivery's properties.
pub fn put_subscription_id(id: SubscriptionId, out: &mut Vec<u8>) {
    out.push(Id::SubscriptionIdentifier as u8);
    put_varint(id.get() as usize, out);
}

/// Writes a text or binary property.
pub fn put_bytes(id: Id, value: &[u8], out: &mut Vec<u8>) {
    out.push(id as u8);
    put_binary(value, out);
}

pub fn put_user(name: &str, value: &str, out: &mut Vec<u8>) {
    put_bytes(Id::User, name.as_bytes(), out);
    put_binary(value.as_bytes(), out);
}
