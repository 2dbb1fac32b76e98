//! Client sessions, as their lanes keep them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trifurca_model::{DestinationId, NamespaceId, Source, Subscribe};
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

/// A client session that was found in a lane. Its queue is in the store already.
#[derive(Debug)]
pub struct StoredClient {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub terms: (ClientTerms, Pin),
    pub subscriptions: Vec<(Subscribe, Pin)>,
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
            ClientRecord::Terms(..) | ClientRecord::Subscribed(..) => {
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
            ClientRecord::Unsubscribed(id, source) => {
                self.0.entry(id).or_default().subscriptions.remove(&source);
            }
            ClientRecord::Ended(id) => _ = self.0.remove(&id),
        }
    }

    /// Pins the records of the sessions that have not ended.
    pub fn finish(self, lane_id: LaneId, lane: &mut Lane) -> Vec<StoredClient> {
        let stored = self.0.into_iter().filter_map(|(id, client)| {
            let (namespace, terms, location) = client.terms?;
            let terms = (terms, lane.pin(location));
            let subscriptions =
                client.subscriptions.into_values().map(|(it, at)| (it, lane.pin(at))).collect();
            Some(StoredClient { id, namespace, lane: lane_id, terms, subscriptions })
        });
        stored.collect()
    }
}
