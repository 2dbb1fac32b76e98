//! Which other shards have which literal filters, by hash alone: a collision only sends a message
//! to a shard that then finds no match. Every shard has this for all, so an entry is 16 bytes.

use hashbrown::HashTable;

use super::Peer;

#[derive(Debug)]
struct Entry {
    hash: u64,
    peer: Peer,
    count: u32,
}

#[derive(Debug, Default)]
pub struct Summary(HashTable<Entry>);

impl Summary {
    /// Records that `peer` has the filter once more, or once less.
    pub fn set(&mut self, hash: u64, peer: Peer, wanted: bool) {
        let entry = self.0.entry(hash, |it| (it.hash, it.peer) == (hash, peer), |it| it.hash);
        let mut entry = entry.or_insert(Entry { hash, peer, count: 0 });
        let count = &mut entry.get_mut().count;
        *count = if wanted { *count + 1 } else { count.checked_sub(1).expect("it was added") };
        if *count == 0 {
            entry.remove();
        }
    }

    pub fn peers_of(&self, hash: u64) -> impl Iterator<Item = Peer> {
        self.0.iter_hash(hash).filter(move |it| it.hash == hash).map(|it| it.peer)
    }
}
