//! The records that hold a message outside any queue: retained messages and wills.

use bytes::BufMut;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DestinationId, Message, NamespaceId, Topic, Will};

use super::{RETAINED, UNRETAINED, WILL, start};
use crate::ids::{ForwardId, LaneId};
use crate::packed;

#[derive(Debug)]
pub enum RetainedRecord<'a> {
    /// With the time at which it was stored, and the forward that it came as.
    Stored(u64, Option<ForwardId>, Message<'a>),
    Removed(Topic<'a>),
}

impl<'a> RetainedRecord<'a> {
    /// Kind, namespace, time, and the forward's lane and number.
    const HEAD_BYTES: usize = 1 + 4 + 8 + 2 + 8;

    /// The packed message in what [`write_retained`] wrote.
    pub fn message_in(record: &[u8]) -> &[u8] {
        &record[Self::HEAD_BYTES..]
    }

    pub(super) fn read(mut reader: Reader<'a>) -> Result<Self, Truncated> {
        let (at_ms, lane, number) = (reader.u64()?, LaneId(reader.u16()?), reader.u64()?);
        let forward = (number > 0).then_some(ForwardId { lane, number });
        Ok(Self::Stored(at_ms, forward, packed::unpack(reader.rest())?))
    }
}

pub fn write_retained(
    out: &mut Vec<u8>,
    namespace: NamespaceId,
    (now_ms, forward): (u64, Option<ForwardId>),
    message: &Message<'_>,
) {
    start(out, RETAINED, namespace);
    out.put_u64(now_ms);
    out.put_u16(forward.map_or(0, |id| id.lane.0));
    out.put_u64(forward.map_or(0, |id| id.number));
    packed::pack(message, out);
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
