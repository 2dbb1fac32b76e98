//! What many shards cost when they have nothing to do, and what their mesh can hold when it is full.

use anyhow::{Result, ensure};
use trifurca_engine::{Batch, MIN_SHARD_MEMORY_BYTES, RING_BATCHES, Sizes};
use trifurca_runtime::mesh;

use crate::rig::{self, Rig};
use crate::sample::{self, with_heap_use};

const SHARDS: u16 = 64;
const PEERS: usize = SHARDS as usize - 1;

/// With the control thread's.
const NODES: usize = SHARDS as usize + 1;

/// From one shard to another: the ring's, one in the outbox, and one that is half worked through.
const BATCHES_PER_PEER: usize = RING_BATCHES + 2;

pub fn run() -> Result<()> {
    let (endpoints, rings) = with_heap_use(|| mesh::<Batch>(NODES, RING_BATCHES));
    drop(endpoints?);
    sample::print(
        &format!("all {} rings, empty", NODES * NODES),
        size(rings.bytes_current as usize),
    );
    let outboxes_bytes = usize::from(SHARDS).pow(2) * size_of::<Batch>();
    sample::print(&format!("all {SHARDS} outboxes, empty"), size(outboxes_bytes));

    for shards in [1, SHARDS] {
        let (rig, heap) = with_heap_use(|| at_rest(shards));
        let (mut rig, shard_bytes) = (rig?, heap.bytes_current as usize / usize::from(shards));
        sample::print(&format!("an idle shard of {shards}, its heap"), size(shard_bytes));
        sample::time(&format!("an idle shard of {shards}, a turn"), 1, || {
            ensure!(!rig.nodes[0].turn()?, "an idle shard has found work");
            Ok(())
        })?;
    }

    for sizes in [rig::sizes(SHARDS), Sizes::within(MIN_SHARD_MEMORY_BYTES, SHARDS)] {
        let full_bytes = PEERS * BATCHES_PER_PEER * sizes.mesh_bytes;
        let percent = 100.0 * full_bytes as f64 / sizes.memory_bytes as f64;
        sample::print(
            &format!("a shard with {}, publishes to all peers stuck", size(sizes.memory_bytes)),
            format_args!(
                "{PEERS} × {BATCHES_PER_PEER} × {} = {}, {percent:.1}% of that",
                size(sizes.mesh_bytes),
                size(full_bytes)
            ),
        );
    }
    Ok(())
}

fn at_rest(shards: u16) -> Result<Rig> {
    let mut rig = Rig::start(shards, &[])?;
    rig.nodes.iter_mut().for_each(|node| node.shard.rest());
    Ok(rig)
}

fn size(bytes: usize) -> String {
    match bytes as f64 / 1024.0 {
        kib @ ..1024.0 => format!("{kib:.0} KiB"),
        kib => format!("{:.1} MiB", kib / 1024.0),
    }
}
