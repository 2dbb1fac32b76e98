//! Where each message of a queue is stored: a sparse array, in pages of 64.
//!
//! Only the pages near the two ends are in use. Those between them are frozen into differences from
//! one message to the next, which take about three bytes a message in place of sixteen.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use integer_encoding::{VarInt, VarIntWriter};
use smallvec::SmallVec;
use trifurca_storage::Location;

const PAGE_LEN: u64 = u64::BITS as u64;

/// How far from the head a queue that is flowing may leave pages thawed.
const FLOWING_PAGES: u8 = 128;

/// Where a message is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub location: Location,
    /// The size of its payload.
    pub body_bytes: u32,
    /// In the shard's spill lane, rather than in the queue's own.
    pub spilled: bool,
}

/// A page's slots from the `first` on. A queue that is kept empty has one message at a time, and
/// that needs no allocation.
#[derive(Debug, Default)]
struct Slots {
    first: u8,
    entries: SmallVec<[(Location, u32); 1]>,
}

impl Slots {
    #[inline]
    fn get(&self, slot: usize) -> (Location, u32) {
        self.entries[slot - usize::from(self.first)]
    }

    #[inline]
    fn set(&mut self, slot: usize, entry: (Location, u32)) {
        if slot == usize::from(self.first) + self.entries.len() && self.entries.len() > 1 {
            return self.entries.push(entry);
        }
        if self.entries.is_empty() {
            self.first = slot as u8;
        }
        while slot < self.first.into() {
            self.entries.insert(0, Default::default());
            self.first -= 1;
        }
        let at = slot - usize::from(self.first);
        if at >= self.entries.len() {
            if at > 0 {
                self.entries.reserve_exact(
                    PAGE_LEN as usize - usize::from(self.first) - self.entries.len(),
                );
            }
            self.entries.resize(at + 1, entry);
        }
        self.entries[at] = entry;
    }
}

#[derive(Debug)]
enum Contents {
    Thawed(Slots),
    /// For each message that is present, three varints: its distance from the end of the one
    /// before, and by how much its record and its payload are longer.
    Frozen(Box<[u8]>),
}

#[derive(Debug)]
struct Page {
    present: u64,
    spilled: u64,
    contents: Contents,
}

impl Page {
    fn occupied(&self) -> impl Iterator<Item = usize> + use<> {
        let present = self.present;
        (0..PAGE_LEN as usize).filter(move |slot| present >> slot & 1 == 1)
    }

    fn freeze(&mut self) {
        let Contents::Thawed(slots) = &self.contents else { return };
        let mut bytes = Vec::with_capacity(4 * PAGE_LEN as usize);
        let (mut end, mut size, mut body) = (0, 0, 0);
        for (location, body_bytes) in self.occupied().map(|slot| slots.get(slot)) {
            let next = (location.address() as i64, location.size() as i64, i64::from(body_bytes));
            for difference in [next.0.wrapping_sub(end), next.1 - size, next.2 - body] {
                bytes.write_varint(difference).expect("a vector takes any write");
            }
            (end, size, body) = (next.0.wrapping_add(next.1), next.1, next.2);
        }
        self.contents = Contents::Frozen(bytes[..].into());
    }

    fn decode(&self, mut bytes: &[u8]) -> Slots {
        let mut next = || {
            let (difference, len) = i64::decode_var(bytes).expect("the page was frozen whole");
            bytes = &bytes[len..];
            difference
        };
        let mut slots = Slots::default();
        let (mut end, mut size, mut body) = (0_i64, 0, 0);
        for slot in self.occupied() {
            let address = end.wrapping_add(next());
            (size, body) = (size + next(), body + next());
            slots.set(slot, (Location::from_parts(address as u64, size as usize), body as u32));
            end = address.wrapping_add(size);
        }
        slots
    }

    #[inline]
    fn slots(&mut self) -> &mut Slots {
        if let Contents::Frozen(bytes) = &self.contents {
            self.contents = Contents::Thawed(self.decode(bytes));
        }
        let Contents::Thawed(slots) = &mut self.contents else { unreachable!("it has thawed") };
        slots
    }

    #[inline]
    fn at(&mut self, slot: u64) -> Stored {
        let (location, body_bytes) = self.slots().get(slot as usize);
        Stored { location, body_bytes, spilled: self.spilled >> slot & 1 == 1 }
    }
}

/// By sequence number. A page goes with its last message, so an old message keeps only its own.
#[derive(Debug, Default)]
pub struct Index {
    pages: BTreeMap<u64, Page>,
    len: u64,
    /// The page that messages are handed out from. It and those before it are left thawed.
    head: u64,
    /// The one page beyond that which may be thawed, besides the last and those on the allowance.
    visited: u64,
    /// How many new pages may stay thawed, as they will soon be wanted. Handing out pages earns this.
    allowance: u8,
}

impl Index {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds a message, or changes where it is.
    #[inline]
    pub fn set(&mut self, sequence: u64, stored: Stored) {
        let (number, slot) = (sequence / PAGE_LEN, sequence % PAGE_LEN);
        let page = match self.pages.last_entry() {
            Some(last) if *last.key() == number => last.into_mut(),
            _ => self.turn_to(number),
        };
        page.slots().set(slot as usize, (stored.location, stored.body_bytes));
        let added = !page.present >> slot & 1;
        page.present |= 1 << slot;
        page.spilled = page.spilled & !(1 << slot) | u64::from(stored.spilled) << slot;
        self.len += added;
    }

    pub fn get(&mut self, sequence: u64) -> Option<Stored> {
        let (number, slot) = (sequence / PAGE_LEN, sequence % PAGE_LEN);
        self.visit(number);
        let page = self.pages.get_mut(&number)?;
        (page.present >> slot & 1 == 1).then(|| page.at(slot))
    }

    /// As [`get`](Self::get), for the next message that has never been handed out.
    #[inline]
    pub fn head(&mut self, sequence: u64) -> Stored {
        if std::mem::replace(&mut self.head, sequence / PAGE_LEN) != self.head {
            self.allowance = FLOWING_PAGES.min(self.allowance + 2);
        }
        self.pages.get_mut(&self.head).expect("the head is present").at(sequence % PAGE_LEN)
    }

    #[inline]
    pub fn remove(&mut self, sequence: u64) -> Option<Stored> {
        let (number, slot) = (sequence / PAGE_LEN, sequence % PAGE_LEN);
        self.visit(number);
        let Entry::Occupied(mut entry) = self.pages.entry(number) else { return None };
        let page = entry.get_mut();
        let stored = (page.present >> slot & 1 == 1).then(|| page.at(slot))?;
        page.present &= !(1 << slot);
        self.len -= 1;
        if page.present == 0 {
            entry.remove();
        }
        Some(stored)
    }

    /// The first sequence number that is present, from `sequence` on.
    #[inline]
    pub fn first_from(&self, sequence: u64) -> Option<u64> {
        let within = |(number, page): (&u64, &Page)| {
            let first = number * PAGE_LEN;
            let candidates = page.present & u64::MAX << sequence.saturating_sub(first);
            (candidates != 0).then(|| first + u64::from(candidates.trailing_zeros()))
        };
        // It is nearly always in its own page, which is quicker to find than a range.
        let number = sequence / PAGE_LEN;
        let own = self.pages.get_key_value(&number).and_then(within);
        own.or_else(|| self.pages.range(number + 1..).find_map(within))
    }

    /// Visits every message, in order.
    pub fn for_each(&mut self, mut visit: impl FnMut(u64, Stored)) {
        for (number, page) in &mut self.pages {
            let was_frozen = matches!(page.contents, Contents::Frozen(_));
            for slot in page.occupied().map(|slot| slot as u64) {
                visit(number * PAGE_LEN + slot, page.at(slot));
            }
            if was_frozen {
                page.freeze();
            }
        }
    }

    /// Leaves the last page for another, which may be new.
    fn turn_to(&mut self, number: u64) -> &mut Page {
        match self.pages.last_key_value() {
            Some((&last, _)) if last > number => self.visit(number),
            Some((&last, _))
                if self.allowance > 0 && last <= self.head + u64::from(FLOWING_PAGES) =>
            {
                self.allowance -= 1
            }
            Some((&last, _)) => self.chill(last),
            None => {}
        }
        let empty =
            || Page { present: 0, spilled: 0, contents: Contents::Thawed(Slots::default()) };
        self.pages.entry(number).or_insert_with(empty)
    }

    /// A walk through the middle of the queue leaves no trail of thawed pages.
    #[inline]
    fn visit(&mut self, number: u64) {
        if number > self.head && number != self.visited {
            let left = std::mem::replace(&mut self.visited, number);
            self.chill(left);
        }
    }

    fn chill(&mut self, number: u64) {
        if number > self.head + 1 {
            self.pages.entry(number).and_modify(Page::freeze);
        }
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
            let sequence = rng.u64(..600);
            if rng.usize(..20_000) > step {
                let location = Location::from_parts(rng.u64(..), rng.usize(..1 << 30));
                let stored = Stored { location, body_bytes: rng.u32(..), spilled: rng.bool() };
                index.set(sequence, stored);
                model.insert(sequence, stored);
            } else {
                assert_eq!(index.remove(sequence), model.remove(&sequence));
            }
            let from = rng.u64(..620);
            assert_eq!(index.first_from(from), model.range(from..).next().map(|(&at, _)| at));
            assert_eq!(index.get(from), model.get(&from).copied());
            assert_eq!(index.len(), model.len() as u64);
        }
        let mut all = Vec::new();
        index.for_each(|sequence, stored| all.push((sequence, stored)));
        assert!(all.into_iter().eq(model));
    }

    #[test]
    fn a_long_backlog_takes_under_four_bytes_a_message() {
        const MESSAGES: u64 = 64_000;
        let mut index = Index::default();
        for sequence in 0..MESSAGES {
            let location = Location::from_parts((7 << 32) + sequence * 170, 170);
            index.set(sequence, Stored { location, body_bytes: 100, spilled: false });
        }
        (0..MESSAGES).for_each(|sequence| assert!(index.get(sequence).is_some()));
        let size = |page: &Page| match &page.contents {
            Contents::Thawed(slots) => slots.entries.capacity() * size_of::<(Location, u32)>(),
            Contents::Frozen(bytes) => bytes.len(),
        };
        assert!(index.pages.values().map(size).sum::<usize>() < 4 * MESSAGES as usize);
    }
}
