//! A channel's delivery tags, and the leases behind those that the client has not settled.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use trifurca_model::Lease;

use crate::fault::{Code, Fault};

/// How a message reached the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// By `basic.deliver`, which prefetch limits.
    Pushed,
    /// By `basic.get`.
    Pulled,
}

/// A delivery that the client has had to settle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Taken {
    tag: u64,
    pub lease: Lease,
    pub origin: Origin,
}

#[derive(Debug)]
struct Entry {
    tag: u64,
    /// `None` once it is settled.
    held: Option<(Lease, Origin)>,
}

impl Entry {
    #[inline]
    fn take(&mut self) -> Option<Taken> {
        self.held.take().map(|(lease, origin)| Taken { tag: self.tag, lease, origin })
    }
}

/// Unsettled deliveries in tag order.
///
/// Settling one in the middle leaves a hole, so that the others stay where their tags say. Holes
/// are swept out when they are the majority, so one old delivery does not pin all that follow.
#[derive(Debug, Default)]
pub(super) struct Unacked {
    entries: VecDeque<Entry>,
    /// How many entries are held, by [`Origin`].
    held: [usize; 2],
    last_tag: u64,
    /// Spans the tags that the client may settle though they have no lease. No window bounds
    /// them, so they are not kept one by one.
    ignored: Range<u64>,
}

impl Unacked {
    /// The tag of a delivery that the client must not settle.
    #[inline]
    pub fn tag_settled(&mut self) -> u64 {
        self.last_tag += 1;
        self.last_tag
    }

    /// The tag of a delivery that the client may settle, to no effect.
    #[inline]
    pub fn tag_ignored(&mut self) -> u64 {
        let tag = self.tag_settled();
        self.ignored = if self.ignored.is_empty() { tag } else { self.ignored.start }..tag + 1;
        tag
    }

    /// The tag of a delivery that the client must settle.
    #[inline]
    pub fn tag_leased(&mut self, lease: Lease, origin: Origin) -> u64 {
        let tag = self.tag_settled();
        self.entries.push_back(Entry { tag, held: Some((lease, origin)) });
        self.held[origin as usize] += 1;
        tag
    }

    #[inline]
    pub fn pushed(&self) -> usize {
        self.held[Origin::Pushed as usize]
    }

    #[inline]
    pub fn pulled(&self) -> usize {
        self.held[Origin::Pulled as usize]
    }

    /// Gives up the lease of `tag`, with all before it if `multiple`; then tag 0 means all.
    #[inline]
    pub fn take(
        &mut self,
        tag: u64,
        multiple: bool,
        mut each: impl FnMut(Taken),
    ) -> Result<(), Fault> {
        if multiple && tag == 0 {
            self.take_all(each);
            return Ok(());
        }
        let place = self.find(tag).filter(|&place| self.entries[place].held.is_some());
        if place.is_none() && !self.ignored.contains(&tag) {
            return Err(Code::PreconditionFailed.because(format!("unknown delivery tag {tag}")));
        }
        let mut release = |entry: &mut Entry| {
            if let Some(taken) = entry.take() {
                self.held[taken.origin as usize] -= 1;
                each(taken);
            }
        };
        if multiple {
            self.entries.iter_mut().take_while(|entry| entry.tag <= tag).for_each(release);
        } else if let Some(place) = place {
            release(&mut self.entries[place]);
        }
        while self.entries.pop_front_if(|entry| entry.held.is_none()).is_some() {}
        if self.entries.len() > 2 * (self.pushed() + self.pulled()) + 64 {
            self.entries.retain(|entry| entry.held.is_some());
        }
        Ok(())
    }

    /// Gives up every lease, in the order of delivery.
    pub fn take_all(&mut self, each: impl FnMut(Taken)) {
        self.entries.drain(..).filter_map(|mut entry| entry.take()).for_each(each);
        self.held = [0; 2];
    }

    /// Makes deliveries unsettled again, under the tags that they had.
    ///
    /// Each goes back into its hole or to the front. Only one whose hole was swept out takes a sort.
    pub fn restore(&mut self, taken: impl IntoIterator<Item = Taken>) {
        let (mut taken, mut homeless) = (Vec::from_iter(taken), Vec::new());
        taken.sort_unstable_by_key(|it| Reverse(it.tag));
        for Taken { tag, lease, origin } in taken {
            let entry = Entry { tag, held: Some((lease, origin)) };
            self.held[origin as usize] += 1;
            match self.find(tag) {
                Some(place) => self.entries[place] = entry,
                None if self.entries.front().is_none_or(|first| tag < first.tag) => {
                    self.entries.push_front(entry)
                }
                None => homeless.push(entry),
            }
        }
        if !homeless.is_empty() {
            self.entries.extend(homeless);
            self.entries.make_contiguous().sort_by_key(|entry| entry.tag);
        }
    }

    pub fn holds(&self, lease: Lease) -> bool {
        self.entries.iter().any(|entry| entry.held.is_some_and(|(held, _)| held == lease))
    }

    /// Tags are mostly consecutive, so the distance from either end finds the entry. Only a tag
    /// with gaps on both sides takes a search.
    #[inline]
    fn find(&self, tag: u64) -> Option<usize> {
        let from_front = tag.checked_sub(self.entries.front()?.tag)? as usize;
        let from_back = self.entries.back()?.tag.checked_sub(tag)? as usize;
        [from_front, (self.entries.len() - 1).wrapping_sub(from_back)]
            .into_iter()
            .find(|&place| self.entries.get(place).is_some_and(|entry| entry.tag == tag))
            .or_else(|| self.entries.binary_search_by_key(&tag, |entry| entry.tag).ok())
    }
}

#[cfg(test)]
mod tests {
    use trifurca_model::{ConsumerId, DestinationId, Offset, ShardId};

    use super::*;

    fn lease(tag: u64) -> Lease {
        let (queue, consumer) = (DestinationId(1), ConsumerId(1));
        Lease { queue, sequence: Offset(tag), consumer, shard: ShardId(0) }
    }

    #[test]
    fn what_is_restored_stands_in_its_old_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut unacked = Unacked::default();
        let mut tags: Vec<_> =
            (1..=500).map(|tag| unacked.tag_leased(lease(tag), Origin::Pushed)).collect();
        // From a few holes, through enough for a sweep, to all.
        for count in [1, 10, 100, 400, 499, 500] {
            random.shuffle(&mut tags);
            let mut taken = Vec::new();
            for &tag in &tags[..count] {
                unacked.take(tag, false, |it| taken.push(it)).unwrap();
            }
            unacked.restore(taken);
            let held = unacked.entries.iter().map(|it| (it.tag, it.held.map(|it| it.0)));
            assert!(held.eq((1..=500).map(|tag| (tag, Some(lease(tag))))), "{count}");
            assert_eq!(unacked.pushed(), 500);
        }
    }

    #[test]
    fn settling_in_any_order_finds_each_lease_once_in_bounded_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut unacked, mut open) = (Unacked::default(), Vec::new());
        // Never settled, so the front of the queue stays where it is.
        unacked.tag_leased(lease(1), Origin::Pushed);
        for tag in 2..20_000 {
            open.push(unacked.tag_leased(lease(tag), Origin::Pushed));
            if open.len() > 100 {
                let tag = open.swap_remove(random.usize(..open.len()));
                let mut taken = Vec::new();
                unacked.take(tag, false, |it| taken.push(it.lease)).unwrap();
                assert_eq!(taken, [lease(tag)]);
                assert!(unacked.take(tag, false, |_| ()).is_err());
            }
            assert!(unacked.entries.len() < 300);
        }
        assert_eq!(unacked.pushed(), 101);
    }
}
