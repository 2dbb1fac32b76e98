//! How a shard divides its share of the memory budget.
//!
//! Caches and what is on its way to the disk have fixed [`Sizes`], which a small share lowers.
//! What clients make a shard hold has no fixed size, so it is counted against a [`Budget`].

use trifurca_model::limits;

use crate::Sizes;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The smallest share that a shard can keep to.
pub const MIN_SHARD_MEMORY_BYTES: usize = 128 * MIB;

impl Sizes {
    /// The usual sizes, or smaller ones where `memory_bytes` for each of `shards` calls for that.
    /// From about 1 GiB on it does not.
    pub fn within(memory_bytes: usize, shards: u16) -> Self {
        let usual = Self::default();
        let part = |usual_bytes: usize, parts: usize| usual_bytes.min(memory_bytes / parts);
        Self {
            memory_bytes,
            cache_bytes: part(usual.cache_bytes, 64),
            spill_memory_bytes: part(usual.spill_memory_bytes, 32),
            tails_bytes: part(usual.tails_bytes, 32),
            compaction_keys: part(usual.compaction_keys, 1024),
            credit_bytes: part(usual.credit_bytes, 32),
            // The ring to each peer holds several batches of this size.
            mesh_bytes: part(usual.mesh_bytes, 128 * usize::from(shards)).max(32 * KIB),
            leases: (memory_bytes / (2 * KIB)) as u64,
            output_bytes: part(usual.output_bytes, 64),
            turn_output_bytes: part(usual.turn_output_bytes as usize, 128) as u64,
            ..usual
        }
    }

    /// The most that one client may have unfinished: a frame, or an AMQP transaction. A message
    /// is copied several times on its way, so this is far less than the share.
    pub fn largest_claim_bytes(&self) -> usize {
        self.memory_bytes / 16
    }
}

/// What a shard's connections may hold together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// Unfinished input of at least this size needs a claim.
    pub claim_from_bytes: usize,
    /// With more input than this that no claim covers, sockets are read in small pieces.
    pub sip_from_bytes: usize,
    /// With more than this, connections are closed.
    pub unclaimed_bytes: usize,
    /// With more output than this, a client that is not reading gets no more.
    pub tight_bytes: usize,
    /// With more than this, the shard is crowded.
    pub crowded_bytes: usize,
    /// With more than this, it is full.
    pub output_bytes: usize,
    /// A crowded shard takes no message and no answer of this size.
    pub large_serving_bytes: usize,
    /// What readers may keep of the records that they have read ahead. It counts as output.
    pub read_ahead_bytes: usize,
    /// The most records in one answer to a fetch.
    pub fetch_bytes: usize,
}

impl Budget {
    pub fn of(sizes: &Sizes) -> Self {
        let share = sizes.memory_bytes;
        Self {
            claim_from_bytes: (share / 1024).min(16 * KIB),
            sip_from_bytes: share / 32,
            unclaimed_bytes: share / 8,
            tight_bytes: share / 16,
            crowded_bytes: share / 32 * 5,
            output_bytes: share / 4,
            large_serving_bytes: share / 1024,
            read_ahead_bytes: share / 16,
            fetch_bytes: (share / 64).min(limits::FETCH_BYTES as usize),
        }
    }
}
