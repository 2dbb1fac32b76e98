//! What a lane can take on to publish.

use trifurca_model::{DestinationId, Guarantee, NamespaceId, Publication, PublishId};

use crate::ids::{PartitionId, Stamp};
use crate::store::{BatchName, whole_batch};

#[derive(Debug)]
pub enum Cargo {
    Message(Forward),
    Batch(Onward),
    /// It only arrives when all before it has.
    Nothing,
}

#[derive(Debug)]
pub struct Forward {
    pub namespace: NamespaceId,
    /// It is stored, so that a replay knows a copy from after a crash for the same message.
    pub stamp: Stamp,
    pub publication: Publication,
    pub errand: Errand,
}

/// Why a message is forwarded, which bears on its routing.
#[derive(Debug)]
pub enum Errand {
    /// As its client would have published it.
    Commit,
    /// Likewise, for the client session that holds this id for it.
    Once(DestinationId, PublishId),
    /// By its topics, but not into these queues.
    DeadLetter { cycle: Vec<String> },
    /// Into the first of these queues that exists, whatever its limits, and nowhere else.
    Redrive { queues: Vec<String> },
}

/// Where the records that are produced to a stream are published.
#[derive(Debug)]
pub struct Outlet {
    pub namespace: NamespaceId,
    pub stream: DestinationId,
    /// For the records that name none themselves.
    pub topic: Option<Box<[u8]>>,
    /// Records may name one.
    pub is_steered: bool,
}

/// An idempotent producer's batch, with its offsets, whose records are to be published.
#[derive(Debug)]
pub struct Onward {
    pub outlet: Outlet,
    /// That of its first record.
    pub stamp: Stamp,
    pub partition: u32,
    pub batch: Box<[u8]>,
}

/// What is remembered of a cargo while it is on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    DeadLetter(NamespaceId),
    Batch(BatchName),
    Other,
}

impl Cargo {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Message(forward) => forward.publication.message.view().size(),
            Self::Batch(onward) => onward.batch.len(),
            Self::Nothing => 0,
        }
    }

    /// How many of its messages must survive a restart. Each takes a number.
    pub fn lasting_messages(&self) -> u64 {
        match self {
            Self::Message(it) => {
                (it.publication.message.view().guarantee != Guarantee::Transient).into()
            }
            Self::Batch(onward) => whole_batch(&onward.batch).record_count().into(),
            Self::Nothing => 0,
        }
    }

    pub(super) fn label(&self) -> Label {
        match self {
            Self::Message(Forward { errand: Errand::DeadLetter { .. }, namespace, .. }) => {
                Label::DeadLetter(*namespace)
            }
            Self::Batch(Onward { outlet, partition, batch, .. }) => {
                let partition = PartitionId { stream: outlet.stream, index: *partition };
                BatchName::of(partition, whole_batch(batch)).map_or(Label::Other, Label::Batch)
            }
            Self::Message(_) | Self::Nothing => Label::Other,
        }
    }
}

impl From<Forward> for Cargo {
    fn from(forward: Forward) -> Self {
        Self::Message(forward)
    }
}
