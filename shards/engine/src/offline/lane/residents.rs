//! What lives in a lane by the hash of its name: sessions, shared subscriptions, groups and
//! retained messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trifurca_model::{DestinationId, NamespaceId, Source, Topic};

use crate::catalog::Catalog;
use crate::offline::report::Subject;
use crate::offline::subject;
use crate::slots::Slot;
use crate::store::record::{self, RetainedRecord};
use crate::store::{ClientRecord, GroupId, RecoveredGroups};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Session,
    Share,
    Group,
    Retained,
}

#[derive(Clone, Debug)]
pub struct Resident {
    pub namespace: NamespaceId,
    pub sort: Sort,
    pub name: Box<[u8]>,
    /// Its id, or when a retained message was stored. Of two with one name, the later is greater.
    pub age: u64,
}

impl Resident {
    pub fn subject(&self, catalog: &Catalog) -> Subject {
        let kind = match self.sort {
            Sort::Session => "session",
            Sort::Share => "shared subscription",
            Sort::Group => "group",
            Sort::Retained => "retained message",
        };
        subject(catalog, self.namespace, kind, &String::from_utf8_lossy(&self.name))
    }

    pub fn slot(&self) -> Slot {
        match self.sort {
            Sort::Retained => Slot::of_topic(Topic::from_checked(&self.name)),
            _ => Slot::of_name(&String::from_utf8_lossy(&self.name)),
        }
    }

    /// The record that ends it.
    pub fn ending(&self, now_ms: u64) -> Vec<u8> {
        let (mut out, namespace) = (Vec::new(), self.namespace);
        match self.sort {
            Sort::Session | Sort::Share => record::write_client(
                &mut out,
                namespace,
                &ClientRecord::Ended(DestinationId(self.age)),
            ),
            Sort::Group => GroupId(self.age).write_deleted(&mut out, namespace, now_ms),
            Sort::Retained => record::write_unretained(&mut out, namespace, &self.name),
        }
        out
    }
}

/// A session or a shared subscription.
#[derive(Debug, Default)]
pub struct Client {
    pub namespace: NamespaceId,
    /// Unless the record that has its name is lost.
    pub resident: Option<Resident>,
    pub user: Option<Arc<str>>,
    pub subscriptions: BTreeSet<Source>,
}

#[derive(Debug, Default)]
pub struct Residents {
    pub clients: BTreeMap<DestinationId, Client>,
    pub ended: BTreeSet<DestinationId>,
    pub groups: RecoveredGroups,
    retained: BTreeMap<(NamespaceId, Box<[u8]>), u64>,
}

impl Residents {
    /// Returns the id that the record is about.
    pub fn client(&mut self, namespace: NamespaceId, record: ClientRecord) -> DestinationId {
        let (ClientRecord::Terms(id, _)
        | ClientRecord::Subscribed(id, _)
        | ClientRecord::Reached(id, ..)
        | ClientRecord::Unsubscribed(id, _)
        | ClientRecord::Unreleased(id, ..)
        | ClientRecord::Shared(id, _)
        | ClientRecord::Ended(id)) = record;
        let client =
            self.clients.entry(id).or_insert_with(|| Client { namespace, ..Client::default() });
        let named = |sort, name: &str| {
            Some(Resident { namespace, sort, name: name.as_bytes().into(), age: id.0 })
        };
        match record {
            ClientRecord::Terms(_, terms) => {
                (client.resident, client.user) =
                    (named(Sort::Session, &terms.client_id), terms.user)
            }
            ClientRecord::Shared(_, share) => {
                client.resident = named(Sort::Share, &share.to_string())
            }
            ClientRecord::Subscribed(_, it) => _ = client.subscriptions.insert(it.source),
            ClientRecord::Unsubscribed(_, source) => _ = client.subscriptions.remove(&source),
            ClientRecord::Reached(..) | ClientRecord::Unreleased(..) => {}
            ClientRecord::Ended(_) => {
                self.clients.remove(&id);
                self.ended.insert(id);
            }
        }
        id
    }

    pub fn retain(&mut self, namespace: NamespaceId, record: RetainedRecord<'_>) {
        _ = match record {
            RetainedRecord::Stored(at_ms, _, message) => {
                self.retained.insert((namespace, message.topic.as_bytes().into()), at_ms)
            }
            RetainedRecord::Removed(topic) => {
                self.retained.remove(&(namespace, topic.as_bytes().into()))
            }
        };
    }

    /// The session or the shared subscription that a queue belongs to.
    pub fn owner_of(&self, queue: DestinationId) -> Option<&Resident> {
        self.clients.get(&queue)?.resident.as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = Resident> {
        let groups = self.groups.iter().filter_map(|(id, group)| {
            let (namespace, name) = (group.namespace, group.name()?.as_bytes().into());
            Some(Resident { namespace, sort: Sort::Group, name, age: id.0 })
        });
        let retained = self.retained.iter().map(|((namespace, name), &age)| Resident {
            namespace: *namespace,
            sort: Sort::Retained,
            name: name.clone(),
            age,
        });
        self.clients.values().filter_map(|it| it.resident.clone()).chain(groups).chain(retained)
    }
}
