//! Published messages on their way to a peer, many to an item.
//!
//! The peer must fetch every byte of a batch from the sender's cache, and an item is about as large
//! as a small message. So what neighbours have in common is sent once.

use trifurca_model::Message;

use super::{Batch, Item, Origin, Span};
use crate::ids::Stamp;
use crate::packed;
use crate::routing::Need;

/// Messages for the receiver to match against its own filters.
#[derive(Debug)]
pub(crate) struct Run {
    /// That of each, but for the stamp.
    pub origin: Origin,
    pub need: Need,
    /// For each its stamp, its length, and its packed bytes.
    entries: Span,
}

impl Run {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Takes the first message off, given the `bytes` of its batch.
    #[inline(always)]
    pub fn pop<'a>(&mut self, bytes: &'a [u8]) -> Option<(Stamp, Message<'a>)> {
        let (stamp, rest) = bytes[self.entries.clone()].split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (message, rest) = rest.split_at(u32::from_ne_bytes(*len) as usize);
        self.entries.start = self.entries.end - rest.len();
        Some((Stamp(u64::from_ne_bytes(*stamp)), packed::unpack(message).expect("it was packed")))
    }
}

impl Batch {
    /// Adds a message, to the last item if that is a run of its kind.
    #[inline]
    pub(crate) fn push_publish(&mut self, origin: Origin, message: &Message<'_>, need: Need) {
        let entries = self.attach(|out| {
            out.extend_from_slice(&origin.stamp.0.to_ne_bytes());
            out.extend_from_slice(&(packed::size(message) as u32).to_ne_bytes());
            packed::pack(message, out);
        });
        match self.items.back_mut() {
            Some(Item::Publishes(run))
                if (run.entries.end, run.need) == (entries.start, need)
                    && run.origin == (Origin { stamp: run.origin.stamp, ..origin }) =>
            {
                run.entries.end = entries.end
            }
            _ => self.items.push_back(Item::Publishes(Run { origin, need, entries })),
        }
    }
}

#[cfg(test)]
mod tests {
    use trifurca_model::{NamespaceId, Topic};

    use super::*;

    #[test]
    fn neighbours_share_an_item_if_only_their_stamps_differ() {
        let origin = |stamp, is_over_quota| Origin {
            namespace: NamespaceId::DEFAULT,
            stream: None,
            stamp: Stamp(stamp),
            growth: Default::default(),
            is_over_quota,
        };
        let plain = Message::empty(Topic::from_checked(b"a/b"));
        let expiring = Message { expiry_ms: Some(1), payload: Some(b"payload"), ..plain };
        let mut batch = Batch::default();
        batch.push_publish(origin(1, false), &expiring, Need::Live);
        batch.push_publish(origin(5, false), &plain, Need::Live);
        batch.push_publish(origin(6, false), &plain, Need::Stored);
        batch.push_publish(origin(7, true), &plain, Need::Stored);

        let runs = batch.items.into_iter().map(|item| {
            let Item::Publishes(mut run) = item else { panic!("{item:?}") };
            let messages = Vec::from_iter(std::iter::from_fn(|| run.pop(&batch.bytes)));
            (run.need, run.origin.is_over_quota, messages)
        });
        let expected = [
            (Need::Live, false, vec![(Stamp(1), expiring), (Stamp(5), plain)]),
            (Need::Stored, false, vec![(Stamp(6), plain)]),
            (Need::Stored, true, vec![(Stamp(7), plain)]),
        ];
        assert_eq!(Vec::from_iter(runs), expected);
    }
}
