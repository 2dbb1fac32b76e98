//! The names in a data directory. They are made of numbers, never of users' text.

use std::io;

use trifurca_model::{DestinationId, ShardId};
use trifurca_storage::{BlockingDisk, FileName};

use crate::MAX_SHARDS;
use crate::ids::{LaneId, PartitionId};

pub const CATALOG: &str = "catalog";
pub const LANES: &str = "lanes";
pub const STREAMS: &str = "streams";
pub const SPILL: &str = "spill";

pub fn lane(lane: LaneId) -> FileName {
    format!("{LANES}/{}", lane.0).into()
}

/// The lanes that have a directory.
pub fn lanes_on(disk: &mut dyn BlockingDisk) -> io::Result<Vec<LaneId>> {
    let numbers = disk.list(LANES)?.into_iter().filter_map(|(name, _)| name.parse().ok());
    Ok(numbers.filter(|&number| number < MAX_SHARDS).map(LaneId).collect())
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
