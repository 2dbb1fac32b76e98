//! A message's content: the header frame with its properties, then the body frames.

use trifurca_model::wire::Reader;

use super::fields::{Decoder, Encoder, field_type};
use super::frame::{OVERHEAD_BYTES, write_frame};
use super::{DecodeError, FrameKind, MIN_FRAME_BYTES};

/// The delivery mode of a message that need not survive a restart.
pub const TRANSIENT: u8 = 1;

/// The delivery mode of a message that must survive a restart.
pub const PERSISTENT: u8 = 2;

const BASIC_CLASS: u16 = 60;

/// The payload of a header frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    /// How many bytes the body frames hold together.
    pub body_bytes: u64,
    /// The property flags and list, unchecked; see [`BasicProperties::decode`].
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    /// Reads a header frame's payload.
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(payload);
        let (class, _weight, body_bytes) = (reader.u16()?, reader.u16()?, reader.u64()?);
        if class != BASIC_CLASS {
            return Err(DecodeError::ContentClass(class));
        }
        Ok(Self { body_bytes, properties: reader.rest() })
    }
}

/// Whether a header frame with these `properties` is within `frame_max`.
pub(crate) fn fits_a_frame(properties: &[u8], frame_max: u32) -> bool {
    const FIELDS_BYTES: usize = 12;
    OVERHEAD_BYTES + FIELDS_BYTES + properties.len() <= frame_max as usize
}

/// Appends a header frame and the body frames, each within `frame_max`.
///
/// A header cannot be split, so one that is larger than `frame_max` is written as it is.
#[inline]
pub fn write_content(
    channel: u16,
    properties: &[u8],
    body: &[u8],
    frame_max: u32,
    out: &mut Vec<u8>,
) {
    write_frame(FrameKind::Header, channel, out, |out| {
        let mut fields = Encoder::new(out);
        fields.short(BASIC_CLASS);
        fields.short(0);
        fields.longlong(body.len() as u64);
        out.extend_from_slice(properties);
    });
    for part in body.chunks(frame_max.max(MIN_FRAME_BYTES) as usize - OVERHEAD_BYTES) {
        write_frame(FrameKind::Body, channel, out, |out| out.extend_from_slice(part));
    }
}

/// The priority in encoded properties, found without looking inside the headers.
#[inline]
pub(crate) fn read_priority(properties: &[u8]) -> Result<Option<u8>, DecodeError> {
    let mut fields = Decoder::new(properties);
    let flags = fields.short()?;
    let has = |bit: u16| flags & (1 << bit) != 0;
    if !has(11) {
        return Ok(None);
    }
    // The content type and encoding, the headers and the delivery mode come first.
    has(15).then(|| fields.shortstr()).transpose()?;
    has(14).then(|| fields.shortstr()).transpose()?;
    has(13).then(|| fields.longstr()).transpose()?;
    has(12).then(|| fields.octet()).transpose()?;
    fields.octet().map(Some)
}

macro_rules! properties {
    ($($bit:literal $name:ident: $type:ident,)*) => {
        /// The properties of a message, under their names in the specification.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct BasicProperties<'a> {$(
            #[doc = concat!("Present if flag ", $bit, " is set.")]
            pub $name: Option<field_type!($type, 'a)>,
        )*}

        impl<'a> BasicProperties<'a> {
            /// Reads and checks the property flags and list.
            #[inline(always)]
            pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
                let mut fields = Decoder::new(bytes);
                let flags = fields.short()?;
                if flags & !($(1 << $bit)|*) != 0 {
                    return Err(DecodeError::PropertyFlags(flags));
                }
                let properties = Self {$(
                    $name: if flags & (1 << $bit) != 0 { Some(fields.$type()?) } else { None },
                )*};
                fields.finish()?;
                Ok(properties)
            }

            /// Appends the property flags and list.
            pub fn write(&self, out: &mut Vec<u8>) {
                let mut fields = Encoder::new(out);
                fields.short($((u16::from(self.$name.is_some()) << $bit))|*);
                $(if let Some(value) = self.$name {
                    fields.$type(value);
                })*
            }
        }
    };
}

properties! {
    15 content_type: shortstr,
    14 content_encoding: shortstr,
    13 headers: table,
    12 delivery_mode: octet,
    11 priority: octet,
    10 correlation_id: shortstr,
    9 reply_to: shortstr,
    8 expiration: shortstr,
    7 message_id: shortstr,
    6 timestamp: longlong,
    5 message_type: shortstr,
    4 user_id: shortstr,
    3 app_id: shortstr,
    2 cluster_id: shortstr,
}
