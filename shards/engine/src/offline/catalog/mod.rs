//! The catalog that its intact records give, made whole enough that no data loses its owner.

mod history;
mod orphans;
mod users;

use std::collections::{BTreeMap, BTreeSet};

use trifurca_model::{DEFAULT_NAMESPACE, DestinationId, Namespace, NamespaceId};
use trifurca_storage::{BlockingDisk, Damage, Draft, Error, Reach, Survey};

use self::history::{Event, Hole};
pub use self::users::ADMIN;
use super::Options;
use super::lane::Lane;
use super::report::{Consequence, Report};
use crate::catalog::{Catalog, Change};
use crate::ids::{IdSource, PartitionId};
use crate::layout;

/// Starts that are lost, and have stored nothing, may still have given out ids.
const SPARE_EPOCHS: u64 = 100;

#[derive(Debug)]
pub struct Salvage {
    survey: Survey,
    events: Vec<Event>,
    pub catalog: Catalog,
    /// What is known to have been deleted.
    deleted: BTreeSet<DestinationId>,
    deleted_namespaces: BTreeSet<NamespaceId>,
    /// The names that stand in for lost ones.
    stand_ins: BTreeSet<String>,
    /// The partitions that it has had to give a lane, with no record in any to go by.
    homeless: BTreeSet<PartitionId>,
    /// By user: its last event.
    users: BTreeMap<(NamespaceId, String), usize>,
    /// It is no longer what the journal says.
    is_changed: bool,
}

impl Salvage {
    pub fn read(disk: &mut dyn BlockingDisk) -> Result<Self, Error> {
        let (survey, events) = history::read(disk)?;
        let (deleted, deleted_namespaces, stand_ins, homeless, users) = Default::default();
        let catalog = Catalog::new(1);
        let mut it = Self {
            survey,
            events: Vec::new(),
            catalog,
            deleted,
            deleted_namespaces,
            stand_ins,
            homeless,
            users,
            is_changed: false,
        };
        for event in events {
            match &event {
                Event::Change(change) => it.apply(change.clone()),
                Event::Hole(_) => it.is_changed = true,
            }
            it.events.push(event);
        }
        Ok(it)
    }

    /// The id that the next namespace would get, unless damage leaves that unknown.
    pub fn next_namespace(&self) -> Option<NamespaceId> {
        (!self.survey.is_blank() && !self.has_holes()).then(|| self.catalog.tenants.next_id())
    }

    /// Finds whether the lanes and the `partitions` that have files know of more than it does, or
    /// it lacks the epoch that was last `started`.
    pub fn compare(&mut self, lanes: &[Lane], partitions: &[PartitionId], started: u64) {
        let catalog = &self.catalog;
        let ids = lanes
            .iter()
            .map(|it| it.contents.greatest_id())
            .chain(partitions.iter().map(|it| it.stream.0));
        let epoch = IdSource::epoch_of(ids.max().unwrap_or_default()).max(started);
        let mut stored =
            lanes.iter().flat_map(|it| it.contents.partitions.keys()).chain(partitions);
        let is_behind = epoch > catalog.epoch()
            || lanes.iter().any(|it| it.id.0 >= catalog.lane_count() && it.survey.records() > 0)
            || stored.any(|id| {
                catalog.get(id.stream).is_some_and(|it| it.lanes.len() <= id.index as usize)
            });
        if self.survey.is_blank() && (started > 0 || !lanes.is_empty() || !partitions.is_empty()) {
            self.lose_end("it is missing");
        } else if is_behind && !self.has_holes() {
            self.lose_end("it is older than the lanes, so its end is missing");
        }
        if self.has_holes() {
            let namespaces = lanes.iter().map(|it| it.contents.namespaces).max().unwrap_or(0);
            self.catalog.apply(Change::Past { namespaces, is_secured: false });
            let placed = self.catalog.entries().flat_map(|entry| entry.lanes.iter().copied());
            let counts = placed.chain(lanes.iter().map(|it| it.id)).map(|lane| lane.0 + 1);
            let lanes = counts.fold(self.catalog.lane_count().max(1), u16::max);
            let named = self.catalog.entries().map(|entry| IdSource::epoch_of(entry.id.0));
            let epoch = named.fold(epoch.max(self.catalog.epoch()), u64::max) + SPARE_EPOCHS;
            self.catalog.apply(Change::Boot { epoch, lanes });
        }
    }

    /// Gives all that the lanes hold an owner, and closes what lost records of users may have opened.
    pub fn settle(
        &mut self,
        lanes: &mut [Lane],
        partitions: &[PartitionId],
        options: &Options,
        report: &mut Report,
    ) {
        let mut holes = self.holes().peekable();
        for (index, damage) in self.survey.damage.iter().enumerate() {
            let guess = holes.next_if(|hole| hole.damage == index).and_then(|hole| match hole {
                Hole { name: Some((_, name)), .. } => Some(format!("the definition of {name:?}")),
                Hole { sort, .. } => sort.map(|sort| format!("a {sort:?} record")),
            });
            report.add(damage.clone(), guess);
        }
        drop(holes);
        report.totals.records += self.survey.records();
        report.torn.extend(super::torn(&self.survey));
        report.consequences.extend(self.has_holes().then_some(Consequence::CatalogUncertain));
        self.adopt_orphans(lanes, partitions, options, report);
        self.guard_users(lanes, options, report);
    }

    /// Has `draft` put the journal right. A changed catalog starts anew, with one snapshot.
    pub fn mend(
        mut self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        entropy: u64,
    ) -> Result<(), Error> {
        let mut records = Vec::new();
        if self.is_changed {
            self.survey.clear();
            let changes = self.catalog.snapshot();
            records
                .extend(changes.map(|it| serde_json::to_vec(&it).expect("a change is plain data")));
        } else if self.survey.damage.is_empty() {
            return Ok(());
        }
        self.survey.mend(disk, draft, records, entropy)
    }

    pub fn is_homeless(&self, id: PartitionId) -> bool {
        self.homeless.contains(&id)
    }

    fn holes(&self) -> impl Iterator<Item = &Hole> {
        self.events
            .iter()
            .filter_map(|it| if let Event::Hole(hole) = it { Some(hole) } else { None })
    }

    fn has_holes(&self) -> bool {
        self.holes().next().is_some()
    }

    fn lose_end(&mut self, problem: &str) {
        self.events.push(Event::Hole(Hole::new(self.survey.damage.len(), Reach::Unknown, &[])));
        self.survey.damage.push(Damage::new(layout::CATALOG.into(), 0, None, problem));
        self.is_changed = true;
    }

    fn apply(&mut self, change: Change) {
        if self.is_changed {
            self.make_way_for(&change);
        }
        match &change {
            Change::Delete(id) => _ = self.deleted.insert(*id),
            Change::DeleteNamespace(id) => _ = self.deleted_namespaces.insert(*id),
            Change::User(id, user) => {
                _ = self.users.insert((*id, user.name.clone()), self.events.len())
            }
            _ => {}
        }
        self.catalog.apply(change);
    }

    /// After a hole: makes the changes that must have come before this one.
    fn make_way_for(&mut self, change: &Change) {
        match change {
            Change::Put(entry) => {
                self.ensure_namespace(entry.namespace);
                let holder =
                    self.catalog.named(entry.namespace, entry.kind(), &entry.definition.name);
                if let Some(old) = holder.map(|it| it.id).filter(|&id| id != entry.id) {
                    self.apply(Change::Delete(old));
                }
            }
            Change::User(namespace, _) => self.ensure_namespace(*namespace),
            Change::DeleteNamespace(id) => {
                for entry in Vec::from_iter(self.catalog.entries_of(*id).map(|it| it.id)) {
                    self.apply(Change::Delete(entry));
                }
            }
            Change::Namespace { id, definition } => {
                let others = self.catalog.tenants.all().filter(|it| it.id != *id);
                for (id, mut other) in
                    Vec::from_iter(others.map(|it| (it.id, it.definition.clone())))
                {
                    if other.name == definition.name {
                        self.apply(Change::DeleteNamespace(id));
                    } else if !other.server_names.is_disjoint(&definition.server_names) {
                        other.server_names.retain(|it| !definition.server_names.contains(it));
                        self.catalog.apply(Change::Namespace { id, definition: other });
                    }
                }
            }
            _ => {}
        }
    }

    /// Without its namespace, the broker would discard all that belongs to one.
    fn ensure_namespace(&mut self, id: NamespaceId) {
        if self.catalog.tenants.get(id).is_none() {
            let name = if id == NamespaceId::DEFAULT {
                DEFAULT_NAMESPACE.into()
            } else {
                self.stand_in(id)
            };
            self.catalog.apply(Change::Namespace { id, definition: Namespace::new(name) });
        }
    }

    fn stand_in(&mut self, id: impl std::fmt::Display) -> String {
        let name = format!("recovered-{id}");
        self.stand_ins.insert(name.clone());
        self.is_changed = true;
        name
    }
}
