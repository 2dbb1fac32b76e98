//! The names in a data directory. They are made of numbers, never of users' text.

use trifurca_model::{DestinationId, ShardId};
use trifurca_storage::FileName;

use crate::ids::{LaneId, PartitionId};

pub const CATALOG: &str = "catalog";
pub const LANES: &str = "lanes";
pub const STREAMS: &str = "streams";
pub const SPILL: &str = "spill";

pub fn lane(lane: LaneId) -> FileName {
    format!("{LANES}/{}", lane.0).into()
}

pub fn spill(shard: ShardId) -> FileName {
    format!("{SPILL}/{shard}").into()
}

pub fn partition(id: PartitionId) -> FileName {
    format!("{STREAMS}/{}-{}", id.stream, id.index).into()
}

/// The partition that a name in [`STREAMS`] belongs to.
pub fn partition_of(name: &str) -> Option<PartitionId> {
    let (stream, index) = name.split_once('-')?;
    Some(PartitionId { stream: DestinationId(stream.parse().ok()?), index: index.parse().ok()? })
}
