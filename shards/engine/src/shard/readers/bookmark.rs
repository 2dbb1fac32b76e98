//! Where a client session has come to in a stream, from one connection to the next.
//!
//! Positions are stored in pages of neighbouring partitions. Only the pages that have moved are
//! written, and each says all there is to say of its partitions, wherever its lane moves it.

use std::collections::BTreeMap;

use trifurca_model::{DestinationId, Offset};

use super::{ReaderId, place_of};
use crate::shard::Shard;
use crate::store::{ClientRecord, Page, Pin};

/// Part of the stored format.
const PAGE_PARTITIONS: u32 = Page::PARTITIONS;

/// A subscription's position in each partition: the lowest offset that its client is not done with.
#[derive(Debug, Default)]
pub struct Bookmark {
    /// By number. It has none until the subscription's start is resolved.
    pages: BTreeMap<u32, (Page, Option<Pin>)>,
    /// By stream and partition: the offset after the last that a connection has left
    /// unacknowledged. It only marks redeliveries, and is not stored.
    sent: BTreeMap<(DestinationId, u32), Offset>,
}

impl Bookmark {
    pub fn restore(pages: Vec<(Page, Pin)>) -> Self {
        let pages = pages.into_iter().map(|(page, pin)| (page.number, (page, Some(pin))));
        Self { pages: pages.collect(), sent: BTreeMap::new() }
    }

    pub fn is_set(&self) -> bool {
        !self.pages.is_empty()
    }

    pub fn into_pins(self) -> impl Iterator<Item = Pin> {
        self.pages.into_values().filter_map(|(_, pin)| pin)
    }

    /// A partition that it does not know is read from its start, be it an added one or one of a
    /// later stream with the same name.
    pub(super) fn position(&self, stream: DestinationId, partition: u32) -> Offset {
        let page = self.page(stream, partition / PAGE_PARTITIONS);
        let offset = page.and_then(|it| it.offsets.get((partition % PAGE_PARTITIONS) as usize));
        offset.copied().unwrap_or_default()
    }

    /// By partition: the offset below which a record may have been delivered before.
    pub(super) fn sent(&self, stream: DestinationId) -> BTreeMap<u32, Offset> {
        let sent = self.sent.range((stream, 0)..=(stream, u32::MAX));
        sent.map(|(&(_, partition), &end)| (partition, end)).collect()
    }

    fn page(&self, stream: DestinationId, number: u32) -> Option<&Page> {
        self.pages.get(&number).map(|(page, _)| page).filter(|page| page.stream == stream)
    }
}

impl Shard {
    /// Writes the bookmarks that have moved. Whatever waits for this turn's sync waits for them too.
    pub(in crate::shard) fn save_bookmarks(&mut self) {
        while let Some(id) = self.readers.moved.pop_first() {
            self.save_bookmark(id);
        }
    }

    /// Sets the bookmark of a reader whose start has been resolved. Tells whether that needs a sync.
    pub(super) fn place_bookmark(&mut self, id: ReaderId) -> bool {
        let Some(reader) = self.readers.table.get_mut(&id) else { return false };
        let Some(subscriber) = &mut reader.subscriber else { return false };
        subscriber.moved.extend(reader.feed.partitions());
        let is_durable = self.clients[subscriber.client].slot.is_durable();
        self.save_bookmark(id);
        is_durable
    }

    /// Writes the pages in which a reader has moved.
    pub(super) fn save_bookmark(&mut self, id: ReaderId) {
        let Some(reader) = self.readers.table.get_mut(&id) else { return };
        let Some(subscriber) = &mut reader.subscriber else { return };
        let (client, moved) =
            (&mut self.clients[subscriber.client], std::mem::take(&mut subscriber.moved));
        // The subscription ends before its reader does.
        let subscription = client.subscriptions.get_mut(&subscriber.source);
        let Some(place) = subscription.and_then(|it| it.place.as_mut()) else { return };
        let (bookmark, stream) = (&mut place.bookmark, reader.stream);

        let mut changed = BTreeMap::<u32, Page>::new();
        for partition in moved {
            let (number, position) = (partition / PAGE_PARTITIONS, reader.position(partition));
            let stored = bookmark.page(stream, number);
            if stored.is_some() && bookmark.position(stream, partition) == position {
                continue;
            }
            let blank = || Page { stream, number, offsets: Vec::new() };
            let page =
                changed.entry(number).or_insert_with(|| stored.cloned().unwrap_or_else(blank));
            let at = (partition % PAGE_PARTITIONS) as usize;
            page.offsets.resize(page.offsets.len().max(at + 1), Offset(0));
            page.offsets[at] = position;
        }
        let source = &reader.subscriber.as_ref().expect("it had one above").source;
        for (number, page) in changed {
            let record = ClientRecord::Reached(client.id, source.clone(), page.clone());
            let pin = self.store.write_client(client.slot, client.namespace, &record);
            if let Some((_, Some(earlier))) = bookmark.pages.insert(number, (page, pin)) {
                self.store.lanes[client.slot].unpin(earlier);
            }
        }
    }

    /// Remembers what a reader that is ending leaves unacknowledged.
    pub(super) fn note_unacked(&mut self, id: ReaderId) {
        let reader = &self.readers.table[&id];
        if let Some(subscriber) = &reader.subscriber
            && let Some(subscription) =
                self.clients[subscriber.client].subscriptions.get_mut(&subscriber.source)
            && let Some(place) = &mut subscription.place
        {
            let sent = &mut place.bookmark.sent;
            sent.retain(|&(stream, _), _| stream == reader.stream);
            for (partition, offset) in reader.unacked.iter().copied().map(place_of) {
                let end = sent.entry((reader.stream, partition)).or_default();
                *end = Offset(offset.0 + 1).max(*end);
            }
        }
    }
}
