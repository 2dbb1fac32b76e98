//! The rules for changing the catalog, the same for every protocol and for the admin API.

use std::collections::BTreeSet;

use trifurca_model::{
    Definition, DestinationId, Filter, IfExists, Kind, NamespaceId, Refusal, RefusalKind, Settings,
    limits,
};

use super::{Catalog, Change, Entry};
use crate::ids::{ConnectionRef, IdSource, LaneId};

/// A change that somebody asks for.
#[derive(Debug)]
pub struct Proposal {
    pub namespace: NamespaceId,
    /// `None` is an administrator, or the broker itself.
    pub user: Option<ConnectionRef>,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Create(Definition, IfExists),
    Rebind {
        kind: Kind,
        name: String,
        add: Vec<Filter>,
        remove: Vec<Filter>,
    },
    Delete(DestinationId),
    /// Deletes the exclusive queues of the user, who has gone.
    Leave,
}

/// What comes of a proposal that is not refused.
#[derive(Debug, Default)]
pub struct Decision {
    pub changes: Vec<Change>,
    /// The destination that was created, or found to exist.
    pub created: Option<DestinationId>,
}

/// Gives new destinations their ids, names and lanes.
#[derive(Debug)]
pub struct Founder {
    rng: fastrand::Rng,
    next_lane: u16,
}

impl Founder {
    pub fn new(catalog: &Catalog, seed: u64) -> Self {
        let placed: usize = catalog.entries().map(|entry| entry.lanes.len()).sum();
        Self {
            rng: fastrand::Rng::with_seed(seed),
            next_lane: (placed % usize::from(catalog.shards)) as u16,
        }
    }

    pub fn decide(
        &mut self,
        catalog: &Catalog,
        ids: &mut IdSource,
        proposal: Proposal,
    ) -> Result<Decision, Refusal> {
        let Proposal { namespace, user, action } = proposal;
        let changes = match action {
            Action::Create(mut definition, if_exists) => {
                let kind = definition.settings.kind();
                if kind == Kind::Queue && definition.name.is_empty() {
                    let random = std::iter::repeat_with(|| self.rng.alphanumeric()).take(22);
                    definition.name = "amq.gen-".chars().chain(random).collect();
                }
                check(&definition, user)?;
                let (id, change) = match catalog.find(namespace, kind, &definition.name, user) {
                    Ok(entry) => (check_same(entry, &definition, if_exists)?, None),
                    Err(refusal) if refusal.kind != RefusalKind::NotFound => return Err(refusal),
                    Err(_) => {
                        let id = DestinationId(ids.next());
                        let (lanes, owner) = self.place(catalog, &definition.settings, user);
                        (id, Some(Change::Put(Entry { id, namespace, definition, lanes, owner })))
                    }
                };
                return Ok(Decision { changes: change.into_iter().collect(), created: Some(id) });
            }
            Action::Rebind { kind, name, add, remove } => {
                rebind(catalog.find(namespace, kind, &name, user)?, add, remove)
                    .into_iter()
                    .collect()
            }
            Action::Delete(id) => catalog.get(id).map(|_| Change::Delete(id)).into_iter().collect(),
            Action::Leave => {
                let owned =
                    user.map(|user| (user, DestinationId(0))..=(user, DestinationId(u64::MAX)));
                let owned = owned.into_iter().flat_map(|range| catalog.exclusive.range(range));
                owned.map(|&(_, id)| Change::Delete(id)).collect()
            }
        };
        Ok(Decision { changes, created: None })
    }

    /// Deals queues and partitions to the shards in turn. An exclusive queue stays by its
    /// connection. Lanes beyond one per shard, left from a run with more shards, get nothing new.
    fn place(
        &mut self,
        catalog: &Catalog,
        settings: &Settings,
        user: Option<ConnectionRef>,
    ) -> (Vec<LaneId>, Option<ConnectionRef>) {
        let count = match (settings, user) {
            (Settings::Queue(queue), Some(owner)) if queue.exclusive => {
                return (vec![LaneId(owner.shard.0)], Some(owner));
            }
            (Settings::Queue(_), _) => 1,
            (Settings::Subscription | Settings::Exchange(_) | Settings::ReplayLog(_), _) => 0,
            (Settings::Stream(stream), _) => stream.partitions,
        };
        let lanes = (0..count).map(|_| {
            let lane = LaneId(self.next_lane);
            self.next_lane = (self.next_lane + 1) % catalog.shards;
            lane
        });
        (lanes.collect(), None)
    }
}

fn check(definition: &Definition, user: Option<ConnectionRef>) -> Result<(), Refusal> {
    let name = &definition.name;
    definition.settings.kind().check_name(name)?;
    let reason = match &definition.settings {
        Settings::Queue(queue) if queue.exclusive && user.is_none() => {
            "an exclusive queue belongs to a connection, so only an AMQP client can create one"
                .into()
        }
        Settings::Queue(_)
            if name.starts_with("$subscription/") || name.starts_with("$stream/") =>
        {
            format!("queue name {name:?} would address a subscription or a stream")
        }
        Settings::Stream(stream) if !(1..=limits::PARTITIONS).contains(&stream.partitions) => {
            format!(
                "a stream has 1 to {} partitions, not {}",
                limits::PARTITIONS,
                stream.partitions
            )
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(RefusalKind::Invalid, reason))
}

fn check_same(
    entry: &Entry,
    wanted: &Definition,
    if_exists: IfExists,
) -> Result<DestinationId, Refusal> {
    let (kind, name) = (entry.kind(), &wanted.name);
    let (refusal, reason) = match (&entry.definition.settings, &wanted.settings) {
        _ if if_exists == IfExists::Refuse => {
            (RefusalKind::AlreadyExists, "exists already".to_owned())
        }
        (has, wanted) if has == wanted => return Ok(entry.id),
        (Settings::Queue(has), Settings::Queue(wanted)) => {
            let (refusal, setting, value) = if has.exclusive != wanted.exclusive {
                (RefusalKind::Locked, "exclusive", has.exclusive)
            } else if has.durable != wanted.durable {
                (RefusalKind::Precondition, "durable", has.durable)
            } else {
                (RefusalKind::Precondition, "auto_delete", has.auto_delete)
            };
            (refusal, format!("exists with {setting} {value}, which is inequivalent to {}", !value))
        }
        _ => (RefusalKind::Precondition, "exists with other settings".to_owned()),
    };
    Err(Refusal::new(refusal, format!("{kind} {name:?} {reason}")))
}

/// The change that has the effect of removing and then adding, if that has any.
fn rebind(entry: &Entry, add: Vec<Filter>, remove: Vec<Filter>) -> Option<Change> {
    let has = &entry.definition.filters;
    let (add, remove): (BTreeSet<_>, BTreeSet<_>) =
        (add.into_iter().collect(), remove.into_iter().collect());
    let remove: Vec<_> =
        remove.difference(&add).filter(|filter| has.contains(filter)).cloned().collect();
    let add: Vec<_> = add.difference(has).cloned().collect();
    (!add.is_empty() || !remove.is_empty()).then_some(Change::Rebind { id: entry.id, add, remove })
}
