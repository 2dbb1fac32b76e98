//! What the remains of a damaged record seem to be. None of it is ever stored or served.

use std::ops::Range;

use trifurca_kafka::batch::Batch;
use trifurca_model::DestinationId;

use crate::ids::PartitionId;
use crate::store::record::Record;

#[derive(Debug)]
pub enum Guess {
    /// With each queue, and its sequence number there.
    Message(Vec<(DestinationId, u64)>),
    Progress(DestinationId),
    /// With its offsets, if the two fields that count them agree.
    Batch(PartitionId, Option<Range<u64>>),
    /// Of its chunks, producers or marks.
    Bookkeeping(PartitionId),
    /// Something that names nothing to check it by, so a damaged kind could have made it of anything.
    Other(&'static str),
    Nothing,
}

impl Guess {
    pub fn of(remains: &[u8]) -> Self {
        let Ok((_, record)) = Record::decode(remains) else { return Self::Nothing };
        match record {
            Record::Enqueue(it) => {
                Self::Message(it.places.iter().map(|(id, at)| (DestinationId(id), at)).collect())
            }
            Record::Settled(it) => Self::Progress(it.queue),
            Record::Batch { partition, batch, .. } => {
                let offsets = Batch::split_first(batch).ok().and_then(|(it, _)| {
                    let offsets = it.base_offset().0..it.next_offset().0;
                    let count = offsets.end.checked_sub(offsets.start)?;
                    (count == u64::from(it.record_count())).then_some(offsets)
                });
                Self::Batch(partition, offsets)
            }
            Record::Chunk { partition, .. }
            | Record::Producer { partition, .. }
            | Record::Marks(partition, _) => Self::Bookkeeping(partition),
            Record::Client(_) | Record::Will(..) => Self::Other("a change to an MQTT session"),
            Record::Forward(..) => Self::Other("a message on its way to other lanes"),
            Record::Forwarded(_) | Record::Received(..) => Self::Other("a receipt between lanes"),
            Record::Replay(..) => Self::Other("the progress of a replay"),
            Record::Group(_) => Self::Other("a change to a consumer group"),
            Record::Retained(_) => Self::Other("a change to a retained message"),
        }
    }
}
