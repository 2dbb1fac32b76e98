//! From what somebody asks of the catalog to the changes that it takes.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use trifurca_model::{
    Binding, Definition, DestinationId, Filter, GENERATED_QUEUE_PREFIX, IfExists, Kind,
    NamespaceId, QueueSettings, REPLY_QUEUE_PREFIX, Refusal, RefusalKind, Settings, StreamSettings,
    exchange,
};

use super::{Catalog, Change, Entry, Tenancy, namespace_deleted, rules};
use crate::ids::{ConnectionRef, IdSource, LaneId};

/// A change that somebody asks for.
#[derive(Debug)]
pub struct Proposal {
    pub namespace: NamespaceId,
    /// `None` is an administrator, or the broker itself.
    pub user: Option<ConnectionRef>,
    pub action: Action,
}

/// Most are as the [`Request`](trifurca_model::Request) of the same name.
#[derive(Debug)]
pub enum Action {
    /// With the user who asks, if it has logged in as one.
    Create(Definition, IfExists, Option<Arc<str>>),
    Rebind {
        kind: Kind,
        name: String,
        add: Vec<Filter>,
        remove: Vec<Filter>,
    },
    Bind {
        kind: Kind,
        name: String,
        binding: Binding,
        is_wanted: bool,
    },
    Aim {
        queue: String,
        filter: Filter,
        or_bind: bool,
    },
    Configure(String, Settings),
    AlterStream {
        name: String,
        from: Arc<StreamSettings>,
        to: Arc<StreamSettings>,
    },
    Delete {
        id: DestinationId,
        if_unused: bool,
    },
    /// Gives the user an exclusive queue that has no owner.
    Adopt(DestinationId),
    /// Deletes the exclusive queues of the user, who has gone, or starts their grace periods.
    Leave,
    Tenancy(Box<Tenancy>),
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

/// One proposal being decided.
struct Hearing<'a> {
    founder: &'a mut Founder,
    catalog: &'a Catalog,
    ids: &'a mut IdSource,
    namespace: NamespaceId,
    user: Option<ConnectionRef>,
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
        let Some(tenant) = catalog.tenants.get(namespace) else {
            // What only tidies up is never refused, and the namespace's end has seen to it.
            let is_tidying =
                matches!(action, Action::Delete { .. } | Action::Adopt(_) | Action::Leave);
            return is_tidying.then(Decision::default).ok_or_else(namespace_deleted);
        };
        let mut hearing = Hearing { founder: self, catalog, ids, namespace, user };
        let changes = match action {
            Action::Create(definition, if_exists, creator) => {
                return hearing.create(definition, if_exists, creator);
            }
            Action::Rebind { kind, name, add, remove } => {
                let entry = hearing.find(kind, &name)?;
                rules::check_bindable(entry)?;
                rebind(entry, add, remove)
            }
            Action::Bind { kind, name, binding, is_wanted } => match hearing
                .bind(kind, &name, binding, is_wanted)
            {
                Err(refusal) if refusal.kind == RefusalKind::NotFound && !is_wanted => Vec::new(),
                result => result?,
            },
            Action::Aim { queue, filter, or_bind } => hearing.aim(queue, filter, or_bind)?,
            Action::Configure(name, settings) => {
                let entry = hearing.find(settings.kind(), &name)?;
                rules::check_change(entry, &settings)?;
                let is_new = entry.definition.settings != settings;
                Vec::from_iter(is_new.then_some(Change::Configure { id: entry.id, settings }))
            }
            Action::AlterStream { name, from, to } => hearing.alter_stream(&name, &from, &to)?,
            Action::Delete { id, if_unused } => {
                let allowed =
                    catalog.get(id).map(|it| rules::check_deletion(catalog, it, if_unused));
                Vec::from_iter(allowed.transpose()?.map(|()| Change::Delete(id)))
            }
            Action::Adopt(id) => Vec::from_iter(catalog.get(id).and_then(|it| hearing.adopt(it))),
            Action::Leave => hearing.leave(),
            Action::Tenancy(tenancy) => tenancy.decide(catalog, tenant)?,
        };
        Ok(Decision { changes, created: None })
    }
}

impl<'a> Hearing<'a> {
    fn find(&self, kind: Kind, name: &str) -> Result<&'a Entry, Refusal> {
        self.catalog.find(self.namespace, kind, name, self.user)
    }

    fn create(
        &mut self,
        mut definition: Definition,
        if_exists: IfExists,
        creator: Option<Arc<str>>,
    ) -> Result<Decision, Refusal> {
        let creator = creator.filter(|_| rules::is_scratch(&definition));
        let (kind, name) = (definition.settings.kind(), &mut definition.name);
        if kind == Kind::Queue && (name.is_empty() || name == REPLY_QUEUE_PREFIX) {
            name.push_str(if name.is_empty() { GENERATED_QUEUE_PREFIX } else { "" });
            name.extend(std::iter::repeat_with(|| self.founder.rng.alphanumeric()).take(22));
        }
        if if_exists == IfExists::MatchAsQueue {
            rules::check_no_queue(self.catalog, self.namespace, &definition.name)?;
        }
        rules::check(&definition, self.user)?;
        let (id, change) = match self.find(kind, &definition.name) {
            Ok(entry) => {
                rules::check_same(entry, &definition.settings, if_exists)?;
                (entry.id, self.adopt(entry))
            }
            Err(refusal) if refusal.kind != RefusalKind::NotFound => return Err(refusal),
            Err(_) => {
                let mut entry =
                    Entry::new(DestinationId(self.ids.next()), self.namespace, definition);
                entry.creator = creator;
                self.place(&mut entry);
                (entry.id, Some(Change::Put(entry.into())))
            }
        };
        Ok(Decision { changes: Vec::from_iter(change), created: Some(id) })
    }

    /// Deals queues and partitions to the shards in turn. An exclusive queue stays by its
    /// connection. Lanes beyond one per shard, left from a run with more shards, get nothing new.
    fn place(&mut self, entry: &mut Entry) {
        let count = match (&entry.definition.settings, self.user) {
            (Settings::Queue(queue), Some(owner)) if queue.exclusive => {
                (entry.lanes, entry.owner) = (vec![LaneId(owner.shard.0)], Some(owner));
                return;
            }
            (Settings::Queue(_) | Settings::ReplayLog(_), _) => 1,
            (Settings::Subscription | Settings::Exchange(_), _) => 0,
            (Settings::Stream(stream), _) => stream.partitions,
        };
        entry.lanes = self.deal(count);
    }

    fn deal(&mut self, count: u32) -> Vec<LaneId> {
        let next = &mut self.founder.next_lane;
        (0..count).map(|_| LaneId(mem::replace(next, (*next + 1) % self.catalog.shards))).collect()
    }

    fn alter_stream(
        &mut self,
        name: &str,
        from: &StreamSettings,
        to: &StreamSettings,
    ) -> Result<Vec<Change>, Refusal> {
        let entry = self.find(Kind::Stream, name)?;
        let has = entry.as_stream().expect("it was found as one");
        let (id, wanted) = (entry.id, has.with_changes(from, to));
        wanted.check()?;
        let added = wanted.partitions.checked_sub(has.partitions).ok_or_else(|| {
            let reason =
                format!("stream {name:?} has {} partitions, and cannot lose any", has.partitions);
            Refusal::new(RefusalKind::Precondition, reason)
        })?;
        let grow = (added > 0).then(|| Change::Grow { id, lanes: self.deal(added) });
        let is_new = *has != StreamSettings { partitions: has.partitions, ..wanted.clone() };
        let configure = is_new.then(|| Change::Configure { id, settings: wanted.into() });
        Ok(grow.into_iter().chain(configure).collect())
    }

    fn bind(
        &self,
        kind: Kind,
        name: &str,
        binding: Binding,
        is_wanted: bool,
    ) -> Result<Vec<Change>, Refusal> {
        let invalid = |reason: String| Refusal::new(RefusalKind::Invalid, reason);
        if !matches!(kind, Kind::Queue | Kind::Stream | Kind::Exchange) {
            return Err(invalid(format!("a {kind} has filters, and no bindings")));
        }
        let (source, entry) =
            (self.find(Kind::Exchange, &binding.exchange)?, self.find(kind, name)?);
        rules::check_bindable(entry)?;
        let filter = (binding.filter(source.as_exchange().expect("it was found as one").kind))
            .map_err(|error| {
                invalid(format!("binding key {:?} makes no filter: {error}", binding.key))
            })?;
        Ok(
            match filter
                .filter(|_| binding.exchange == exchange::TOPICS && binding.arguments.is_empty())
            {
                Some(filter) if is_wanted => rebind(entry, vec![filter], Vec::new()),
                Some(filter) => rebind(entry, Vec::new(), vec![filter]),
                None if entry.definition.bindings.contains(&binding) == is_wanted => Vec::new(),
                None => vec![Change::Bind { id: entry.id, binding, is_wanted }],
            },
        )
    }

    fn aim(
        &mut self,
        queue: String,
        filter: Filter,
        or_bind: bool,
    ) -> Result<Vec<Change>, Refusal> {
        let entry = match self.find(Kind::Queue, &queue) {
            Err(refusal) if refusal.kind == RefusalKind::NotFound && or_bind => {
                let filters = [filter].into();
                let definition =
                    Definition { filters, ..Definition::new(queue, QueueSettings::default()) };
                return Ok(self.create(definition, IfExists::Refuse, None)?.changes);
            }
            found => found?,
        };
        if !entry.is_topic_endpoint() && !or_bind {
            let reason = format!("queue {queue:?} is not a topic endpoint");
            return Err(Refusal::new(RefusalKind::Precondition, reason));
        }
        if !entry.is_replaced_by(&filter) {
            return Ok(rebind(entry, vec![filter], Vec::new()));
        }
        // Under a new id it is empty at the very moment when its filter changes, crash or no crash.
        let mut successor = Box::new(Entry { id: DestinationId(self.ids.next()), ..entry.clone() });
        successor.definition.filters = [filter].into();
        successor.owner = self.user.filter(|_| entry.is_orphan()).or(entry.owner);
        Ok(vec![Change::Delete(entry.id), Change::Put(successor)])
    }

    fn adopt(&self, entry: &Entry) -> Option<Change> {
        (entry.is_orphan() && self.user.is_some()).then_some(Change::Own(entry.id, self.user))
    }

    fn leave(&self) -> Vec<Change> {
        let Some(user) = self.user else { return Vec::new() };
        let owned = self
            .catalog
            .exclusive
            .range((user, DestinationId(0))..=(user, DestinationId(u64::MAX)));
        let has_grace = |id| self.catalog.get(id).and_then(|it| it.as_queue()?.grace_ms).is_some();
        owned
            .map(|&(_, id)| if has_grace(id) { Change::Own(id, None) } else { Change::Delete(id) })
            .collect()
    }
}

/// The change that has the effect of removing and then adding, if that has any.
fn rebind(entry: &Entry, add: Vec<Filter>, remove: Vec<Filter>) -> Vec<Change> {
    let has = &entry.definition.filters;
    let (add, remove): (BTreeSet<_>, BTreeSet<_>) =
        (add.into_iter().collect(), remove.into_iter().collect());
    let remove: Vec<_> =
        remove.difference(&add).filter(|filter| has.contains(filter)).cloned().collect();
    let add: Vec<_> = add.difference(has).cloned().collect();
    let has_effect = !add.is_empty() || !remove.is_empty();
    Vec::from_iter(has_effect.then_some(Change::Rebind { id: entry.id, add, remove }))
}
