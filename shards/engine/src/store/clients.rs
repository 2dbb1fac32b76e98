//! Client sessions, as their lanes keep them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trifurca_model::{DestinationId, NamespaceId, Offset, Source, Subscribe};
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
    Ended(DestinationId),
}

/// Whose a session is, and how long it lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientTerms {
    pub client_id: String,
    pub expiry_s: u32,
    /// `None` while the client is connected.
    pub left_at_ms: Option<u64>,
}

/// A subscription's positions in some neighbouring partitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// They mean nothing in another stream of the same name.
    pub stream: DestinationId,
    pub number: u32,
    pub offsets: Vec<Offset>,
}

/// A subscription that was found in a lane.
#[derive(Debug)]
pub struct StoredSubscription {
    pub subscribe: (Subscribe, Pin),
    pub pages: Vec<(Page, Pin)>,
}

/// A client session that was found in a lane. Its queue is in the store already.
#[derive(Debug)]
pub struct StoredClient {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub terms: (ClientTerms, Pin),
    pub subscriptions: Vec<StoredSubscription>,
}

impl Store {
    /// Appends a change to a client session. Its caller pins the ones that state something.
    pub fn write_client(
        &mut self,
        slot: LaneSlot,
        namespace: NamespaceId,
        record: &ClientRecord,
    ) -> Option<Pin> {
        let write = |out: &mut Vec<u8>| record::write_client(out, namespace, record);
        match record {
            _ if !slot.is_durable() => None,
            ClientRecord::Terms(..) | ClientRecord::Subscribed(..) | ClientRecord::Reached(..) => {
                Some(self.lanes[slot].append_pinned(write))
            }
            ClientRecord::Unsubscribed(..) | ClientRecord::Ended(_) => {
                self.lanes[slot].journal.append(write);
                None
            }
        }
    }
}

#[derive(Default)]
struct RecoveredClient {
    terms: Option<(NamespaceId, ClientTerms, Location)>,
    subscriptions: BTreeMap<Source, (Subscribe, Location)>,
    /// Apart from their subscriptions, whose records may have been moved behind them.
    pages: BTreeMap<Source, BTreeMap<u32, (Page, Location)>>,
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
            ClientRecord::Ended(id) => _ = self.0.remove(&id),
        }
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
            Some(StoredClient { id, namespace, lane: lane_id, terms, subscriptions })
        });
        stored.collect()
    }
}
