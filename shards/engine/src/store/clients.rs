//! Client sessions and shared subscriptions, as their lanes keep them.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trifurca_model::{DestinationId, NamespaceId, Offset, Share, Source, Subscribe, Will};
use trifurca_storage::Location;

use super::lane::{Lane, LaneSlot, Pin};
use super::{Store, record};
use crate::ids::LaneId;

/// A change to a client session, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientRecord {
    Terms(DestinationId, ClientTerms),
    Subscribed(DestinationId, Subscribe),
    /// Where a subscription to a stream has come to.
    Reached(DestinationId, Source, Page),
    /// It ends the subscription's pages too.
    Unsubscribed(DestinationId, Source),
    /// The publish ids with this high byte that the session holds.
    Unreleased(DestinationId, u8, IdPage),
    /// A shared subscription has this queue.
    Shared(DestinationId, Arc<Share>),
    /// Of a session, or a shared subscription.
    Ended(DestinationId),
}

/// A set of the low bytes of ids, as bits from the lowest of the first word on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdPage([u64; 4]);

impl IdPage {
    pub fn has(&self, id: u8) -> bool {
        self.0[usize::from(id / 64)] >> (id % 64) & 1 == 1
    }

    pub fn set(&mut self, id: u8, is_held: bool) {
        self.0[usize::from(id / 64)] ^= u64::from(self.has(id) != is_held) << (id % 64);
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Whose a session is, and how long it lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientTerms {
    pub client_id: Box<str>,
    /// `None` if it was opened with no login. The first user to resume it makes it its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    pub expiry_s: u32,
    /// `None` while the client is connected.
    pub left_at_ms: Option<NonZeroU64>,
}

/// A subscription's positions in some neighbouring partitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// They mean nothing in another stream of the same name.
    pub stream: DestinationId,
    pub number: u32,
    pub offsets: Vec<Offset>,
}

impl Page {
    /// How many it has room for.
    pub const PARTITIONS: u32 = 16;

    /// The partitions that its offsets are in.
    pub fn partitions(&self) -> impl Iterator<Item = u32> {
        (self.number.saturating_mul(Self::PARTITIONS)..u32::MAX).take(self.offsets.len())
    }
}

/// A subscription that was found in a lane.
#[derive(Debug)]
pub struct StoredSubscription {
    pub subscribe: (Subscribe, Pin),
    pub pages: Vec<(Page, Pin)>,
}

/// A client session that was found in a lane. Its queue, if it has one, is in the store already.
#[derive(Debug)]
pub struct StoredClient {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub terms: (ClientTerms, Pin),
    pub subscriptions: Vec<StoredSubscription>,
    pub will: Option<(Will, Pin)>,
    pub unreleased: Vec<(u8, IdPage, Pin)>,
}

/// A shared subscription that was found in a lane. Its queue is in the store already.
#[derive(Debug)]
pub struct StoredShare {
    pub queue: DestinationId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub share: Arc<Share>,
    pub pin: Pin,
}

impl Store {
    /// Appends a change to a client session. One that states something is pinned.
    pub fn write_client(
        &mut self,
        slot: LaneSlot,
        namespace: NamespaceId,
        record: &ClientRecord,
    ) -> Option<Pin> {
        let write = |out: &mut Vec<u8>| record::write_client(out, namespace, record);
        let is_statement = match record {
            ClientRecord::Unreleased(.., ids) => !ids.is_empty(),
            ClientRecord::Unsubscribed(..) | ClientRecord::Ended(_) => false,
            _ => true,
        };
        self.write_for_session(slot, is_statement, write)
    }

    /// Likewise for a session's will, or for its having none any more.
    pub fn write_will(
        &mut self,
        slot: LaneSlot,
        session: (NamespaceId, DestinationId),
        will: Option<&Will>,
    ) -> Option<Pin> {
        self.write_for_session(slot, will.is_some(), |out| record::write_will(out, session, will))
    }

    fn write_for_session(
        &mut self,
        slot: LaneSlot,
        is_pinned: bool,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Option<Pin> {
        let location = slot.is_durable().then(|| self.lanes[slot].journal.append(write))?;
        is_pinned.then(|| self.lanes[slot].pin(location))
    }
}

#[derive(Default)]
struct RecoveredClient {
    terms: Option<(NamespaceId, ClientTerms, Location)>,
    subscriptions: BTreeMap<Source, (Subscribe, Location)>,
    /// Apart from their subscriptions, whose records may have been moved behind them.
    pages: BTreeMap<Source, BTreeMap<u32, (Page, Location)>>,
    will: Option<(Will, Location)>,
    unreleased: BTreeMap<u8, (IdPage, Location)>,
    /// In place of all the above.
    share: Option<(NamespaceId, Arc<Share>, Location)>,
}

/// What a lane's journal has said of client sessions so far.
#[derive(Default)]
pub struct RecoveredClients(BTreeMap<DestinationId, RecoveredClient>);

impl RecoveredClients {
    pub fn take(&mut self, namespace: NamespaceId, location: Location, record: ClientRecord) {
        match record {
            ClientRecord::Terms(id, terms) => {
                self.0.entry(id).or_default().terms = Some((namespace, terms, location));
            }
            ClientRecord::Subscribed(id, subscribe) => {
                let client = self.0.entry(id).or_default();
                client.subscriptions.insert(subscribe.source.clone(), (subscribe, location));
            }
            ClientRecord::Reached(id, source, page) => {
                let pages = self.0.entry(id).or_default().pages.entry(source).or_default();
                pages.insert(page.number, (page, location));
            }
            ClientRecord::Unsubscribed(id, source) => {
                let client = self.0.entry(id).or_default();
                client.subscriptions.remove(&source);
                client.pages.remove(&source);
            }
            ClientRecord::Unreleased(id, number, ids) => {
                self.0.entry(id).or_default().unreleased.insert(number, (ids, location));
            }
            ClientRecord::Shared(id, share) => {
                self.0.entry(id).or_default().share = Some((namespace, share, location));
            }
            ClientRecord::Ended(id) => _ = self.0.remove(&id),
        }
    }

    pub fn will(&mut self, id: DestinationId, location: Location, will: Option<Will>) {
        self.0.entry(id).or_default().will = will.map(|will| (will, location));
    }

    /// Pins the records of the shared subscriptions that have not ended.
    pub fn take_shares(&mut self, lane_id: LaneId, lane: &mut Lane) -> Vec<StoredShare> {
        let stored = self.0.iter_mut().filter_map(|(&queue, found)| {
            let (namespace, share, location) = found.share.take()?;
            Some(StoredShare { queue, namespace, lane: lane_id, share, pin: lane.pin(location) })
        });
        stored.collect()
    }

    /// Pins the records of the sessions that have not ended.
    pub fn finish(self, lane_id: LaneId, lane: &mut Lane) -> Vec<StoredClient> {
        let stored = self.0.into_iter().filter_map(|(id, mut client)| {
            let (namespace, terms, location) = client.terms?;
            let terms = (terms, lane.pin(location));
            let subscriptions = client.subscriptions.into_iter().map(|(source, (it, at))| {
                let pages = client.pages.remove(&source).unwrap_or_default().into_values();
                let pages = pages.map(|(page, at)| (page, lane.pin(at))).collect();
                StoredSubscription { subscribe: (it, lane.pin(at)), pages }
            });
            let subscriptions = subscriptions.collect();
            let will = client.will.map(|(will, at)| (will, lane.pin(at)));
            let held = client.unreleased.into_iter().filter(|(_, (ids, _))| !ids.is_empty());
            let unreleased = held.map(|(number, (ids, at))| (number, ids, lane.pin(at))).collect();
            Some(StoredClient {
                id,
                namespace,
                lane: lane_id,
                terms,
                subscriptions,
                will,
                unreleased,
            })
        });
        stored.collect()
    }
}
