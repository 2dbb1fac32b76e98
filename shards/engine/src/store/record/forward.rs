//! The records of messages that one lane publishes to others.

use bytes::BufMut;
use trifurca_kafka::batch::Batch;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{DestinationId, NamespaceId, Publication, PublishId};

use super::{FORWARD, FORWARDED, RECEIVED, start};
use crate::ids::{LaneId, Stamp};
use crate::packed;
use crate::store::forwards::{Cargo, Errand, Forward, Onward, Outlet, Received};

const ONWARD: u8 = 3;
const ONCE: u8 = 4;

pub fn write_onward(out: &mut Vec<u8>, number: u64, onward: &Onward) {
    let Onward { outlet, stamp, partition, batch } = onward;
    start(out, FORWARD, outlet.namespace);
    out.put_u64(number);
    out.put_u64(stamp.0);
    out.put_u8(ONWARD);
    out.put_u64(outlet.stream.0);
    out.put_u32(*partition);
    out.put_u8(outlet.is_steered.into());
    write_list(out, outlet.topic.as_slice());
    out.put_slice(batch);
}

pub fn write_forward(out: &mut Vec<u8>, number: u64, forward: &Forward) {
    start(out, FORWARD, forward.namespace);
    out.put_u64(number);
    out.put_u64(forward.stamp.0);
    let (errand, queues): (u8, &[String]) = match &forward.errand {
        Errand::Commit => (0, &[]),
        Errand::DeadLetter { cycle } => (1, cycle),
        Errand::Redrive { queues } => (2, queues),
        Errand::Once(..) => (ONCE, &[]),
    };
    out.put_u8(errand);
    write_list(out, queues);
    if let Errand::Once(session, id) = forward.errand {
        out.put_u64(session.0);
        out.put_u16(id.0);
    }
    write_list(out, &forward.publication.copies);
    packed::pack(&forward.publication.message.view(), out);
}

pub fn write_forwarded(out: &mut Vec<u8>, number: u64) {
    start(out, FORWARDED, NamespaceId::DEFAULT);
    out.put_u64(number);
}

pub fn write_received(out: &mut Vec<u8>, from: LaneId, received: &Received) {
    start(out, RECEIVED, NamespaceId::DEFAULT);
    out.put_u16(from.0);
    out.put_u64(received.through);
    received.refused.iter().for_each(|&number| out.put_u64(number));
}

pub(super) fn read_received(mut reader: Reader<'_>) -> Result<Received, Truncated> {
    let (through, (refused, _)) = (reader.u64()?, reader.rest().as_chunks());
    Ok(Received { through, refused: refused.iter().copied().map(u64::from_be_bytes).collect() })
}

pub(super) fn read_forward(
    namespace: NamespaceId,
    mut reader: Reader<'_>,
) -> Result<Cargo, Box<dyn std::error::Error>> {
    let (stamp, errand) = (Stamp(reader.u64()?), reader.u8()?);
    if errand == ONWARD {
        let (stream, partition) = (DestinationId(reader.u64()?), reader.u32()?);
        let (is_steered, topic) =
            (reader.u8()? != 0, read_list(&mut reader)?.pop().map(Into::into));
        let batch = Batch::split_first(reader.rest())?.0.as_bytes().into();
        let outlet = Outlet { namespace, stream, topic, is_steered };
        return Ok(Cargo::Batch(Onward { outlet, stamp, partition, batch }));
    }
    let queues =
        read_list(&mut reader)?.into_iter().map(String::from_utf8).collect::<Result<_, _>>()?;
    let errand = match errand {
        0 => Errand::Commit,
        1 => Errand::DeadLetter { cycle: queues },
        2 => Errand::Redrive { queues },
        ONCE => Errand::Once(DestinationId(reader.u64()?), PublishId(reader.u16()?)),
        unknown => return Err(format!("a forward has the unknown errand {unknown}").into()),
    };
    let (copies, message) = (read_list(&mut reader)?, (&packed::unpack(reader.rest())?).into());
    Ok(Cargo::Message(Forward {
        namespace,
        stamp,
        publication: Publication { message, copies },
        errand,
    }))
}

fn write_list(out: &mut Vec<u8>, items: &[impl AsRef<[u8]>]) {
    out.put_u32(items.len() as u32);
    for item in items.iter().map(AsRef::as_ref) {
        out.put_u32(item.len() as u32);
        out.put_slice(item);
    }
}

fn read_list(reader: &mut Reader<'_>) -> Result<Vec<Vec<u8>>, Truncated> {
    (0..reader.u32()?)
        .map(|_| reader.u32().and_then(|len| reader.take(len as usize)).map(<[u8]>::to_vec))
        .collect()
}
