//! The records that hold a message outside any queue: retained messages and wills.

use bytes::BufMut;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DestinationId, Message, NamespaceId, Topic, Will};

use super::{RETAINED, UNRETAINED, WILL, start};
use crate::packed;

#[derive(Debug)]
pub enum RetainedRecord<'a> {
    /// With the time at which it was stored.
    Stored(u64, Message<'a>),
    Removed(Topic<'a>),
}

impl RetainedRecord<'_> {
    /// The packed message in what [`write_retained`] wrote.
    pub fn message_in(record: &[u8]) -> &[u8] {
        &record[size_of::<u8>() + size_of::<u32>() + size_of::<u64>()..]
    }
}

pub fn write_retained(out: &mut Vec<u8>, namespace: NamespaceId, now_ms: u64, it: &Message<'_>) {
    start(out, RETAINED, namespace);
    out.put_u64(now_ms);
    packed::pack(it, out);
}

pub fn write_unretained(out: &mut Vec<u8>, namespace: NamespaceId, topic: &[u8]) {
    start(out, UNRETAINED, namespace);
    out.put_slice(topic);
}

pub fn write_will(out: &mut Vec<u8>, session: (NamespaceId, DestinationId), will: Option<&Will>) {
    start(out, WILL, session.0);
    out.put_u64(session.1.0);
    if let Some(Will { message, delay_s }) = will {
        out.put_u32(*delay_s);
        packed::pack(&message.view(), out);
    }
}

pub(super) fn read_will(mut reader: Reader<'_>) -> Result<Option<Will>, Truncated> {
    if reader.is_empty() {
        return Ok(None);
    }
    Ok(Some(Will { delay_s: reader.u32()?, message: (&packed::unpack(reader.rest())?).into() }))
}
