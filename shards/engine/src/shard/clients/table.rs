//! A shard's client sessions, by key and by name. A fleet has very many, so each is kept small.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::{fmt, mem};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use slotmap::SlotMap;
use trifurca_model::{DestinationId, NamespaceId, Source, Topic};

use super::subscriptions::Subscription;
use super::wills::KeptWill;
use crate::access::{Judge, Rights};
use crate::catalog::Tenants;
use crate::ids::{ClientKey, ConnectionId};
use crate::store::{ClientTerms, LaneSlot, Pin};

#[derive(Debug)]
pub struct Client {
    /// Also the id of its queue.
    pub id: DestinationId,
    pub(super) has_queue: bool,
    /// Where its queue had come to when it was last found empty.
    pub(super) next_sequence: u64,
    pub namespace: NamespaceId,
    /// The spill lane, for a session that ends with its connection.
    pub slot: LaneSlot,
    pub terms: ClientTerms,
    pub(super) terms_pin: Option<Pin>,
    /// `None` if it was opened with no login, and no client has been judged for it since.
    pub rights: Option<Arc<Rights>>,
    /// One of its filters matches more than those allow.
    pub is_screened: bool,
    pub subscriptions: Subscriptions,
    pub(super) will: Option<Box<KeptWill>>,
    pub connection: Option<ConnectionId>,
    /// The most leases that its connection takes at once.
    pub window: u16,
    /// That of its connection's protocol.
    pub version: u8,
    /// Left by its last connection for the next.
    pub memo: u32,
}

impl Client {
    pub fn client_id(&self) -> &str {
        &self.terms.client_id
    }

    #[inline]
    pub fn judge<'a>(&'a self, tenants: &'a Tenants) -> Option<Judge<'a>> {
        Some(tenants.judge(self.namespace, self.rights.as_ref()?, || Some(self.client_id())))
    }

    #[inline]
    pub fn may_receive(&self, tenants: &Tenants, topic: Topic<'_>) -> bool {
        self.judge(tenants).is_none_or(|judge| judge.may_receive(topic))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "client {:?}", self.client_id())
    }
}

#[derive(Debug)]
pub struct Clients {
    table: SlotMap<ClientKey, Client>,
    by_name: HashTable<ClientKey>,
    hasher: FixedState,
    rng: fastrand::Rng,
    /// Some may have ended since.
    pub(super) with_queues: VecDeque<ClientKey>,
}

impl Clients {
    pub fn new(seed: u64) -> Self {
        Self {
            table: SlotMap::with_key(),
            by_name: HashTable::new(),
            hasher: FixedState::with_seed(seed),
            rng: fastrand::Rng::with_seed(seed),
            with_queues: VecDeque::new(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (ClientKey, &Client)> {
        self.table.iter()
    }

    pub fn get(&self, key: ClientKey) -> Option<&Client> {
        self.table.get(key)
    }

    pub(super) fn absent(&self) -> Vec<ClientKey> {
        self.table.iter().filter(|(_, it)| it.connection.is_none()).map(|(key, _)| key).collect()
    }

    pub fn named(&self, name: (NamespaceId, &str)) -> Option<ClientKey> {
        let is_it = |&key: &ClientKey| name_of(&self.table[key]) == name;
        self.by_name.find(self.hasher.hash_one(name), is_it).copied()
    }

    pub(super) fn insert(
        &mut self,
        id: DestinationId,
        namespace: NamespaceId,
        slot: LaneSlot,
        terms: ClientTerms,
    ) -> ClientKey {
        let key = self.table.insert(Client {
            id,
            has_queue: false,
            next_sequence: 0,
            namespace,
            slot,
            terms,
            terms_pin: None,
            rights: None,
            is_screened: false,
            subscriptions: Subscriptions::default(),
            will: None,
            connection: None,
            window: 0,
            version: 0,
            memo: self.rng.u32(..),
        });
        let hash = |&key: &ClientKey| self.hasher.hash_one(name_of(&self.table[key]));
        self.by_name.insert_unique(hash(&key), key, hash);
        key
    }

    pub(super) fn remove(&mut self, key: ClientKey) -> Client {
        let client = self.table.remove(key).expect("it exists");
        let entry =
            self.by_name.find_entry(self.hasher.hash_one(name_of(&client)), |&it| it == key);
        entry.expect("it has a name").remove();
        client
    }
}

fn name_of(client: &Client) -> (NamespaceId, &str) {
    (client.namespace, client.client_id())
}

impl Index<ClientKey> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, key: ClientKey) -> &Client {
        &self.table[key]
    }
}

impl IndexMut<ClientKey> for Clients {
    #[inline]
    fn index_mut(&mut self, key: ClientKey) -> &mut Client {
        &mut self.table[key]
    }
}

/// A session's subscriptions. Most have a few, and a tree's smallest node has room for eleven.
#[derive(Debug)]
pub enum Subscriptions {
    Few(Vec<(Source, Subscription)>),
    #[expect(clippy::box_collection, reason = "it keeps every session smaller")]
    Many(Box<BTreeMap<Source, Subscription>>),
}

impl Default for Subscriptions {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Subscriptions {
    const FEW: usize = 8;

    pub fn len(&self) -> usize {
        match self {
            Self::Few(all) => all.len(),
            Self::Many(all) => all.len(),
        }
    }

    pub fn get(&self, source: &Source) -> Option<&Subscription> {
        match self {
            Self::Few(all) => all.iter().find(|it| it.0 == *source).map(|it| &it.1),
            Self::Many(all) => all.get(source),
        }
    }

    pub fn get_mut(&mut self, source: &Source) -> Option<&mut Subscription> {
        match self {
            Self::Few(all) => all.iter_mut().find(|it| it.0 == *source).map(|it| &mut it.1),
            Self::Many(all) => all.get_mut(source),
        }
    }

    /// Adds one to a source that it has none to.
    pub fn insert(&mut self, source: Source, subscription: Subscription) {
        match self {
            Self::Few(all) if all.len() < Self::FEW => {
                all.reserve_exact(1);
                all.push((source, subscription));
            }
            Self::Few(all) => {
                let all = mem::take(all).into_iter().chain([(source, subscription)]);
                *self = Self::Many(Box::new(all.collect()));
            }
            Self::Many(all) => _ = all.insert(source, subscription),
        }
    }

    pub fn remove(&mut self, source: &Source) -> Option<Subscription> {
        match self {
            Self::Few(all) => all.extract_if(.., |it| it.0 == *source).next().map(|it| it.1),
            Self::Many(all) => all.remove(source),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = (&Source, &Subscription)> + '_> {
        match self {
            Self::Few(all) => Box::new(all.iter().map(|(source, it)| (source, it))),
            Self::Many(all) => Box::new(all.iter()),
        }
    }

    pub fn for_each_mut(&mut self, change: impl FnMut(&mut Subscription)) {
        match self {
            Self::Few(all) => all.iter_mut().map(|it| &mut it.1).for_each(change),
            Self::Many(all) => all.values_mut().for_each(change),
        }
    }
}
