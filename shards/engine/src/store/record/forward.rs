//! The records of messages that one lane publishes to others.

use bytes::BufMut;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{NamespaceId, Publication};

use super::{FORWARD, FORWARDED, RECEIVED, start};
use crate::ids::ForwardId;
use crate::packed;
use crate::store::forwards::{Errand, Forward};

pub fn write_forward(out: &mut Vec<u8>, number: u64, forward: &Forward) {
    start(out, FORWARD, forward.namespace);
    out.put_u64(number);
    let (errand, queues): (u8, &[String]) = match &forward.errand {
        Errand::Commit => (0, &[]),
        Errand::DeadLetter { cycle } => (1, cycle),
        Errand::Redrive { queues } => (2, queues),
    };
    out.put_u8(errand);
    write_list(out, queues);
    write_list(out, &forward.publication.copies);
    packed::pack(&forward.publication.message.view(), out);
}

pub fn write_forwarded(out: &mut Vec<u8>, number: u64) {
    start(out, FORWARDED, NamespaceId::DEFAULT);
    out.put_u64(number);
}

pub fn write_received(out: &mut Vec<u8>, id: ForwardId) {
    start(out, RECEIVED, NamespaceId::DEFAULT);
    out.put_u16(id.lane.0);
    out.put_u64(id.number);
}

pub(super) fn read_forward(
    namespace: NamespaceId,
    mut reader: Reader<'_>,
) -> Result<Forward, Box<dyn std::error::Error>> {
    let errand = reader.u8()?;
    let queues =
        read_list(&mut reader)?.into_iter().map(String::from_utf8).collect::<Result<_, _>>()?;
    let errand = match errand {
        0 => Errand::Commit,
        1 => Errand::DeadLetter { cycle: queues },
        2 => Errand::Redrive { queues },
        unknown => return Err(format!("a forward has the unknown errand {unknown}").into()),
    };
    let (copies, message) = (read_list(&mut reader)?, (&packed::unpack(reader.rest())?).into());
    Ok(Forward { namespace, publication: Publication { message, copies }, errand })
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
