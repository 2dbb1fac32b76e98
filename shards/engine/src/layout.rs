//! The names in a data directory. They are made of numbers, never of users' text.

use std::io;

use trifurca_model::{DestinationId, ShardId};
use trifurca_storage::{BlockingDisk, FileName};

use crate::MAX_SHARDS;
use crate::ids::{IdSource, LaneId, PartitionId};

pub const CATALOG: &str = "catalog";
pub const LANES: &str = "lanes";
pub const STREAMS: &str = "streams";
pub const SPILL: &str = "spill";
const EPOCHS: &str = "epochs";

pub fn lane(lane: LaneId) -> FileName {
    format!("{LANES}/{}", lane.0).into()
}

/// The lanes that have a directory.
pub fn lanes_on(disk: &mut dyn BlockingDisk) -> io::Result<Vec<LaneId>> {
    let numbers = disk.list(LANES)?.into_iter().filter_map(|(name, _)| name.parse().ok());
    Ok(numbers.filter(|&number| number < MAX_SHARDS).map(LaneId).collect())
}

/// An empty file that tells of a start, as the catalog alone cannot show that it is an old copy.
pub fn epoch(epoch: u64) -> FileName {
    format!("{EPOCHS}/{epoch}").into()
}

/// The epochs that have such a file.
pub fn epochs_on(disk: &mut dyn BlockingDisk) -> io::Result<Vec<u64>> {
    let numbers = disk.list(EPOCHS)?.into_iter().filter_map(|(name, _)| name.parse().ok());
    Ok(numbers.filter(|&number| number <= IdSource::epoch_of(u64::MAX)).collect())
}

/// The partitions that have a directory.
pub fn partitions_on(disk: &mut dyn BlockingDisk) -> io::Result<Vec<PartitionId>> {
    Ok(disk.list(STREAMS)?.into_iter().filter_map(|(name, _)| partition_of(&name)).collect())
}

pub fn spill(shard: ShardId) -> FileName {
    format!("{SPILL}/{shard}").into()
}

pub fn partition(id: PartitionId) -> FileName {
    format!("{STREAMS}/{}-{}", id.stream, id.index).into()
}

fn partition_of(name: &str) -> Option<PartitionId> {
    let (stream, index) = name.split_once('-')?;
    Some(PartitionId { stream: DestinationId(stream.parse().ok()?), index: index.parse().ok()? })
}
