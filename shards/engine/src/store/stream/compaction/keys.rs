//! The latest offset of each key that a pass has seen.

use siphasher::sip128::SipHasher13;
use trifurca_model::Offset;

use crate::IdMap;

/// Keys are known by their hash alone, and a collision would remove a record that is needed. So it
/// has 128 bits, and a secret that keeps a client from making one.
#[derive(Clone, Copy, Debug)]
pub struct Hasher(SipHasher13);

impl Hasher {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self(SipHasher13::new_with_keys(rng.u64(..), rng.u64(..)))
    }

    fn hash(self, key: &[u8]) -> (u64, u64) {
        self.0.hash(key).as_u64()
    }
}

#[derive(Debug)]
pub struct Keys {
    hasher: Hasher,
    latest: IdMap<(u64, u64), Offset>,
    most: usize,
}

impl Keys {
    pub fn new(hasher: Hasher, most: usize) -> Self {
        Self { hasher, latest: IdMap::default(), most }
    }

    /// Tells whether there was room.
    pub fn note(&mut self, key: &[u8], offset: Offset) -> bool {
        let hash = self.hasher.hash(key);
        let has_room = self.latest.len() < self.most || self.latest.contains_key(&hash);
        self.latest.extend(has_room.then_some((hash, offset)));
        has_room
    }

    /// Whether a record after `offset` has the key.
    pub fn is_superseded(&self, key: &[u8], offset: Offset) -> bool {
        self.latest.get(&self.hasher.hash(key)).is_some_and(|&latest| latest > offset)
    }
}
