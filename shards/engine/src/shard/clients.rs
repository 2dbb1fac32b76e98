//! Client sessions: what a client id keeps from one connection to the next.
//!
//! A client id hashes to a slot, a slot belongs to a lane, and the connection moves to that lane's
//! shard, so a takeover never involves two shards. No table of slots is stored. A slot belongs to
//! the lane in which recovery finds its sessions, and those with none are spread over the shards.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, IndexMut};

use foldhash::fast::FixedState;
use slotmap::SlotMap;
use trifurca_kafka::batch::partition_for_key;
use trifurca_model::{CloseReason, DestinationId, NamespaceId, OpenSession, Reply, Source, Will};

use super::Shard;
use super::connection::{Ending, Exit};
use super::ledger::Payer;
use super::readers::Bookmark;
use super::subscriptions::{Occasion, Subscription};
use super::tasks::{Requester, Work};
use super::timers::Timer;
use crate::Config;
use crate::ids::{ClientKey, ConnectionId, LaneId};

use crate::store::{ClientRecord, ClientTerms, LaneSlot, Pin, StoredClient, StoredSubscription};

/// Part of the stored format, as is the hash: all the sessions of a slot are in one lane.
const SLOTS: u32 = 4096;

/// The expiry of a session that never ends by itself.
const NEVER: u32 = u32::MAX;

#[derive(Debug)]
pub struct Client {
    /// Also the id of its queue, which it has once it needs one.
    pub id: DestinationId,
    pub namespace: NamespaceId,
    /// The spill lane, for a session that ends with its connection.
    pub slot: LaneSlot,
    terms: ClientTerms,
    terms_pin: Option<Pin>,
    pub subscriptions: HashMap<Source, Subscription, FixedState>,
    pub connection: Option<ConnectionId>,
    /// The most leases that its connection takes at once.
    pub window: u32,
    /// Left by its last connection for the next.
    pub memo: u32,
    will: Option<Box<Will>>,
}

/// A session that is about to be opened, perhaps on another shard.
#[derive(Debug)]
pub struct Opening {
    terms: OpenSession,
    is_id_assigned: bool,
}

#[derive(Debug)]
pub struct Clients {
    table: SlotMap<ClientKey, Client>,
    by_name: HashMap<(NamespaceId, String), ClientKey, FixedState>,
    lanes_by_slot: Vec<LaneId>,
    rng: fastrand::Rng,
}

impl Clients {
    pub fn new(config: &Config) -> Self {
        Self {
            table: SlotMap::with_key(),
            rng: fastrand::Rng::with_seed(config.seed),
            by_name: HashMap::with_hasher(FixedState::with_seed(config.seed)),
            lanes_by_slot: (0..SLOTS).map(|slot| LaneId(slot as u16 % config.shards)).collect(),
        }
    }

    pub fn pin_slots(&mut self, slots: &[(u32, LaneId)]) {
        slots.iter().for_each(|&(slot, lane)| self.lanes_by_slot[slot as usize] = lane);
    }

    pub fn get(&self, key: ClientKey) -> Option<&Client> {
        self.table.get(key)
    }

    pub fn with_wills(&self) -> Vec<ClientKey> {
        self.table.iter().filter(|(_, client)| client.will.is_some()).map(|(key, _)| key).collect()
    }

    /// The lane of a client id's slot, or of a group's.
    pub fn lane_of(&self, client_id: &str) -> LaneId {
        self.lanes_by_slot[slot_of(client_id) as usize]
    }

    fn insert(
        &mut self,
        id: DestinationId,
        namespace: NamespaceId,
        slot: LaneSlot,
        terms: ClientTerms,
    ) -> ClientKey {
        let name = (namespace, terms.client_id.clone());
        let subscriptions = HashMap::with_hasher(self.by_name.hasher().clone());
        let client = Client {
            id,
            namespace,
            slot,
            terms,
            terms_pin: None,
            subscriptions,
            connection: None,
            window: 0,
            memo: self.rng.u32(..),
            will: None,
        };
        let key = self.table.insert(client);
        self.by_name.insert(name, key);
        key
    }
}

impl Index<ClientKey> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, key: ClientKey) -> &Client {
        &self.table[key]
    }
}

impl IndexMut<ClientKey> for Clients {
    fn index_mut(&mut self, key: ClientKey) -> &mut Client {
        &mut self.table[key]
    }
}

pub fn slot_of(client_id: &str) -> u32 {
    partition_for_key(client_id.as_bytes(), SLOTS)
}

impl Shard {
    /// Takes in the sessions that recovery found, and returns their slots.
    pub(super) fn restore_clients(&mut self, stored: Vec<StoredClient>) -> Vec<(u32, LaneId)> {
        let mut slots = BTreeMap::new();
        for StoredClient { id, namespace, lane, terms: (terms, pin), subscriptions } in stored {
            slots.insert(slot_of(&terms.client_id), lane);
            let key =
                self.clients.insert(id, namespace, LaneSlot::of(lane, self.config.shards), terms);
            self.clients[key].terms_pin = Some(pin);
            for StoredSubscription { subscribe: (subscribe, pin), pages } in subscriptions {
                self.install_subscription(key, subscribe, Some(pin), Bookmark::restore(pages));
            }
            self.start_absence(key);
        }
        slots.into_iter().collect()
    }

    pub(super) fn open_session(&mut self, id: ConnectionId, mut terms: OpenSession) {
        let (is_id_assigned, shards) = (terms.client_id.is_empty(), self.config.shards);
        if is_id_assigned {
            // An id that belongs here saves the move, but this shard may have no slot at all.
            for _ in 0..4 * shards {
                terms.client_id = format!("auto-{:016x}", self.rng.u64(..));
                if self.clients.lane_of(&terms.client_id).shard(shards) == self.me {
                    break;
                }
            }
        }
        let shard = self.clients.lane_of(&terms.client_id).shard(shards);
        let opening = Opening { terms, is_id_assigned };
        if shard == self.me {
            self.open_session_here(id, opening)
        } else {
            self.leave(id, Exit::Shard(shard, opening))
        }
    }

    pub(super) fn open_session_here(&mut self, id: ConnectionId, opening: Opening) {
        let OpenSession { client_id, clean_start, expiry_s, window, will } = opening.terms;
        let name = (self.connections[id].namespace(), client_id);
        let existing = |clients: &Clients| clients.by_name.get(&name).copied();
        let mut must_sync = expiry_s > 0;
        if let Some(key) = existing(&self.clients) {
            must_sync |= self.clients[key].slot.is_durable();
            if let Some(previous) = self.clients[key].connection {
                self.close(previous, Ending::Imposed(CloseReason::TakenOver));
            }
        }
        if let Some(key) = existing(&self.clients).filter(|_| clean_start) {
            self.end_client(key);
        }

        let resumed = existing(&self.clients);
        let (namespace, client_id) = name;
        let assigned_client_id = opening.is_id_assigned.then(|| client_id.clone());
        let lane = LaneSlot::of(self.clients.lane_of(&client_id), self.config.shards);
        let terms = ClientTerms { client_id, expiry_s, left_at_ms: None };
        let key = resumed.unwrap_or_else(|| {
            let slot = if expiry_s > 0 { lane } else { LaneSlot::SPILL };
            self.clients.insert(DestinationId(self.ids.next()), namespace, slot, terms.clone())
        });
        self.set_terms(key, terms);
        self.timers.cancel(Timer::Will(key));
        self.timers.cancel(Timer::Expiry(key));
        let client = &mut self.clients[key];
        (client.connection, client.window, client.will) = (Some(id), window, will.map(Box::new));
        self.connections[id].client = Some(key);

        let reply = Reply::Session {
            resumed: resumed.is_some(),
            assigned_client_id,
            memo: self.clients[key].memo,
        };
        let named = self.subscriptions_to(key, |source| matches!(source, Source::Subscription(_)));
        if !named.is_empty() {
            return self.subscribe(id, named, Occasion::Opening(reply));
        }
        let task = self.start(Work::Reply(Requester::Connection(id), Ok(reply)));
        if must_sync {
            self.await_sync(task);
        }
        self.step(task);
    }

    /// The client's connection has ended.
    pub(super) fn client_left(
        &mut self,
        key: ClientKey,
        publish_will: bool,
        expiry_s: Option<u32>,
    ) {
        let client = &mut self.clients[key];
        client.connection = None;
        client.subscriptions.values_mut().for_each(|subscription| subscription.consumer = None);
        client.will.take_if(|_| !publish_will);
        let expiry_s = expiry_s.unwrap_or(client.terms.expiry_s);
        if expiry_s == 0 || !client.slot.is_durable() {
            return self.end_client(key);
        }
        let (terms, delay_s) = (
            ClientTerms { expiry_s, ..client.terms.clone() },
            client.will.as_ref().map(|will| will.delay_s),
        );
        self.set_terms(key, terms);
        self.start_absence(key);
        match delay_s {
            None => {}
            Some(0) => self.publish_will(key),
            Some(delay_s) => {
                self.timers.set(Timer::Will(key), self.now.monotonic_ms + u64::from(delay_s) * 1000)
            }
        }
    }

    pub(super) fn publish_will(&mut self, key: ClientKey) {
        self.timers.cancel(Timer::Will(key));
        if let Some(will) = self.clients[key].will.take() {
            let origin = self.origin(self.clients[key].namespace, &will.message.view());
            self.publish(origin, &will.message.view(), Some(key), Payer::Nobody);
        }
    }

    /// Discards a session that has no connection.
    pub(super) fn end_client(&mut self, key: ClientKey) {
        for source in self.clients[key].subscriptions.keys().cloned().collect::<Vec<_>>() {
            self.uninstall_subscription(key, &source);
        }
        self.publish_will(key);
        self.timers.cancel(Timer::Expiry(key));
        let Client { id, namespace, slot, terms, terms_pin, .. } =
            self.clients.table.remove(key).expect("it exists");
        self.clients.by_name.remove(&(namespace, terms.client_id));
        self.store.queues.delete(id, &mut self.store.lanes, &mut self.outbox);
        self.store.write_client(slot, namespace, &ClientRecord::Ended(id));
        terms_pin.into_iter().for_each(|pin| self.store.lanes[slot].unpin(pin));
    }

    /// Starts the count to a session's expiry. One whose client was connected when the broker
    /// stopped counts from now.
    fn start_absence(&mut self, key: ClientKey) {
        let terms = &self.clients[key].terms;
        if terms.expiry_s == NEVER {
            return;
        }
        let left_at_ms = terms.left_at_ms.unwrap_or(self.now.wall_ms);
        let remaining_ms =
            (left_at_ms + u64::from(terms.expiry_s) * 1000).saturating_sub(self.now.wall_ms);
        self.timers.set(Timer::Expiry(key), self.now.monotonic_ms + remaining_ms);
        self.set_terms(key, ClientTerms { left_at_ms: Some(left_at_ms), ..terms.clone() });
    }

    /// Changes a session's terms, and records them unless the lane has the same.
    fn set_terms(&mut self, key: ClientKey, terms: ClientTerms) {
        let client = &mut self.clients[key];
        if client.terms == terms && client.terms_pin.is_some() {
            return;
        }
        client.terms = terms.clone();
        let pin = self.store.write_client(
            client.slot,
            client.namespace,
            &ClientRecord::Terms(client.id, terms),
        );
        if let Some(earlier) = std::mem::replace(&mut client.terms_pin, pin) {
            self.store.lanes[client.slot].unpin(earlier);
        }
    }
}
