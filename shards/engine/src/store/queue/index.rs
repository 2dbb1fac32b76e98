//! Where each message of a queue is stored: a sparse array at under 13 bytes a message.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use trifurca_storage::Location;

const PAGE_LEN: u64 = u64::BITS as u64;

/// Where a message is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub location: Location,
    /// In the shard's spill lane, rather than in the queue's own.
    pub spilled: bool,
}

#[derive(Debug)]
struct Page {
    present: u64,
    spilled: u64,
    locations: [Location; PAGE_LEN as usize],
}

impl Page {
    fn at(&self, slot: u64) -> Stored {
        Stored { location: self.locations[slot as usize], spilled: self.spilled >> slot & 1 == 1 }
    }
}

/// By sequence number. A page goes with its last message, so an old message keeps only its own.
#[derive(Debug, Default)]
pub struct Index {
    pages: BTreeMap<u64, Box<Page>>,
    len: u64,
}

impl Index {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds a message, or changes where it is.
    #[inline]
    pub fn set(&mut self, sequence: u64, stored: Stored) {
        let empty =
            || Box::new(Page { present: 0, spilled: 0, locations: [Location::default(); _] });
        let (page, slot) =
            (self.pages.entry(sequence / PAGE_LEN).or_insert_with(empty), sequence % PAGE_LEN);
        self.len += !page.present >> slot & 1;
        page.present |= 1 << slot;
        page.spilled = page.spilled & !(1 << slot) | u64::from(stored.spilled) << slot;
        page.locations[slot as usize] = stored.location;
    }

    pub fn get(&self, sequence: u64) -> Option<Stored> {
        self.first_from(sequence).filter(|&(found, _)| found == sequence).map(|(_, stored)| stored)
    }

    #[inline]
    pub fn remove(&mut self, sequence: u64) -> Option<Stored> {
        let Entry::Occupied(mut entry) = self.pages.entry(sequence / PAGE_LEN) else { return None };
        let (page, slot) = (entry.get_mut(), sequence % PAGE_LEN);
        let stored = (page.present >> slot & 1 == 1).then(|| page.at(slot))?;
        page.present &= !(1 << slot);
        self.len -= 1;
        if page.present == 0 {
            entry.remove();
        }
        Some(stored)
    }

    /// The first message whose sequence number is at least `sequence`.
    #[inline]
    pub fn first_from(&self, sequence: u64) -> Option<(u64, Stored)> {
        self.pages.range(sequence / PAGE_LEN..).find_map(|(number, page)| {
            let first = number * PAGE_LEN;
            let candidates = page.present & u64::MAX << sequence.saturating_sub(first);
            let slot = u64::from(candidates.trailing_zeros());
            (candidates != 0).then(|| (first + slot, page.at(slot)))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, Stored)> {
        std::iter::successors(self.first_from(0), |&(sequence, _)| self.first_from(sequence + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_an_ordered_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut index, mut model) = (Index::default(), BTreeMap::new());
        for step in 0..20_000 {
            let sequence = rng.u64(..400);
            if rng.usize(..20_000) > step {
                let stored = Stored { location: Location::default(), spilled: rng.bool() };
                index.set(sequence, stored);
                model.insert(sequence, stored);
            } else {
                assert_eq!(index.remove(sequence), model.remove(&sequence));
            }
            let from = rng.u64(..420);
            assert_eq!(
                index.first_from(from),
                model.range(from..).next().map(|(&at, &stored)| (at, stored))
            );
            assert_eq!(index.len(), model.len() as u64);
        }
        assert!(index.iter().eq(model));
    }
}
