//! Giving definitions to data that has lost its own, which the broker would take for deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trifurca_model::{
    Definition, DestinationId, Kind, Namespace, NamespaceId, QueueSettings, Refusal, Settings,
    StreamSettings,
};
use trifurca_storage::Damage;

use super::Salvage;
use crate::catalog::{Change, Entry};
use crate::ids::{LaneId, PartitionId};
use crate::layout;
use crate::offline::lane::Lane;
use crate::offline::report::{Consequence, Report};
use crate::offline::{Options, subject, subject_of};
use crate::store::record;

/// Where something of each of a stream's partitions was found, and in which namespace.
type Sightings = BTreeMap<u32, Option<(LaneId, NamespaceId)>>;

impl Salvage {
    pub(super) fn adopt_orphans(
        &mut self,
        lanes: &mut [Lane],
        partitions: &[PartitionId],
        options: &Options,
        report: &mut Report,
    ) {
        let mut adopted = self.adopt_queues(lanes);
        adopted.extend(self.adopt_streams(lanes, partitions));
        if self.has_holes() {
            self.ensure_namespace(NamespaceId::DEFAULT);
            let used =
                lanes.iter().flat_map(|lane| lane.contents.residents.all().map(|it| it.namespace));
            for id in &BTreeSet::from_iter(used) - &self.deleted_namespaces {
                self.ensure_namespace(id);
            }
        }
        self.name_stand_ins(&adopted, options, report);
        self.check_placement(lanes, report);

        for lane in lanes {
            for (&queue, (namespace, plan)) in &lane.contents.replays {
                // A replay log that is taken for a stream would be read as the wrong messages.
                if let Some(entry) =
                    self.catalog.get(queue).filter(|_| adopted.contains(&plan.source))
                {
                    let mut ending = Vec::new();
                    record::write_replay(&mut ending, (*namespace, queue), &[]);
                    lane.additions.push(ending);
                    report
                        .consequences
                        .push(Consequence::ReplayEnded { of: subject_of(&self.catalog, entry) });
                }
            }
        }
        for entry in self.catalog.entries().filter(|_| self.is_changed) {
            let unbound = entry
                .definition
                .bindings
                .iter()
                .filter(|it| self.catalog.source_of(entry, it).is_none());
            for exchange in BTreeSet::from_iter(unbound.map(|it| it.exchange.clone())) {
                report.consequences.push(Consequence::BindingLost {
                    of: subject_of(&self.catalog, entry),
                    exchange,
                });
            }
        }
    }

    fn may_have_lost(&self, id: DestinationId, namespace: NamespaceId, is_possible: bool) -> bool {
        is_possible
            && self.catalog.get(id).is_none()
            && !self.deleted.contains(&id)
            && !self.deleted_namespaces.contains(&namespace)
    }

    /// A session's queue is among them if the lane may have lost the record that names the session.
    fn adopt_queues(&mut self, lanes: &[Lane]) -> Vec<DestinationId> {
        let (mut adopted, lacks_definitions) =
            (Vec::new(), self.holes().any(|it| it.may_be_a_definition()));
        for lane in lanes {
            let (residents, is_blind) =
                (&lane.contents.residents, lane.has_blind_hole(&self.catalog));
            for (&id, tally) in &lane.contents.queues {
                let is_possible = lacks_definitions
                    || (is_blind && self.catalog.tenants.get(tally.namespace).is_some());
                if self.may_have_lost(id, tally.namespace, is_possible)
                    && tally.len() > 0
                    && residents.owner_of(id).is_none()
                    && !residents.ended.contains(&id)
                {
                    self.define(
                        id,
                        tally.namespace,
                        QueueSettings::default().into(),
                        vec![lane.id],
                    );
                    adopted.push(id);
                }
            }
        }
        adopted
    }

    /// It also puts right the partitions of a stream whose growth is lost.
    fn adopt_streams(&mut self, lanes: &[Lane], partitions: &[PartitionId]) -> Vec<DestinationId> {
        if !self.has_holes() {
            return Vec::new();
        }
        let mut streams = BTreeMap::<DestinationId, Sightings>::new();
        let in_lanes = lanes.iter().flat_map(|lane| {
            lane.contents
                .partitions
                .iter()
                .map(|(id, claims)| (id, Some((lane.id, claims.namespace))))
        });
        for (id, seen) in partitions.iter().map(|id| (id, None)).chain(in_lanes) {
            streams.entry(id.stream).or_default().insert(id.index, seen);
        }
        for entry in self.catalog.entries().filter(|it| it.kind() == Kind::Stream) {
            streams.entry(entry.id).or_default();
        }
        let (mut adopted, lacks_definitions) =
            (Vec::new(), self.holes().any(|it| it.may_be_a_definition()));
        for (id, seen) in streams {
            let namespace = seen.values().flatten().next().map_or(NamespaceId::DEFAULT, |it| it.1);
            if self.may_have_lost(id, namespace, lacks_definitions) {
                // It has no retention, and publishes nothing onward.
                let settings = StreamSettings { publish_onward: false, ..Default::default() };
                self.define(id, namespace, settings.into(), Vec::new());
                adopted.push(id);
            }
            let Some(mut entry) = self.catalog.get(id).cloned() else { continue };
            let Settings::Stream(settings) = &mut entry.definition.settings else { continue };
            let found = seen.keys().next_back().map_or(0, |last| last + 1);
            let count = found.max(settings.partitions).max(entry.lanes.len() as u32);
            Arc::make_mut(settings).partitions = count;
            let unseen = (entry.lanes.len() as u32..count)
                .filter(|index| seen.get(index).is_none_or(Option::is_none));
            self.homeless.extend(unseen.map(|index| PartitionId { stream: id, index }));
            entry.lanes.resize(count as usize, LaneId(0));
            for (index, (lane, _)) in seen.into_iter().filter_map(|(index, it)| Some((index, it?)))
            {
                entry.lanes[index as usize] = lane;
            }
            self.catalog.apply(Change::Put(entry.into()));
        }
        adopted
    }

    fn define(
        &mut self,
        id: DestinationId,
        namespace: NamespaceId,
        settings: Settings,
        lanes: Vec<LaneId>,
    ) {
        let entry = Entry::new(id, namespace, Definition::new(self.stand_in(id), settings));
        self.apply(Change::Put(Entry { lanes, ..entry }.into()));
    }

    /// Gives them the names that the operator knows, and reports them.
    fn name_stand_ins(
        &mut self,
        adopted: &[DestinationId],
        options: &Options,
        report: &mut Report,
    ) {
        let mut names = options.names.clone();
        let mut refuse = |name: &str, refusal: Option<String>| {
            report
                .obstacles
                .extend(refusal.as_ref().map(|why| format!("cannot use the name {name:?}: {why}")));
            refusal.is_none()
        };
        let objection = |checked: Result<(), Refusal>, is_taken: bool| {
            checked.err().map(|it| it.to_string()).or(is_taken.then(|| "it is taken".into()))
        };
        let tenants = self.catalog.tenants.all().filter(|it| self.stand_ins.contains(it.name()));
        for (id, mut name) in Vec::from_iter(tenants.map(|it| (it.id, it.name().to_owned()))) {
            if let Some(definition) = names.remove(&name).map(Namespace::new)
                && refuse(
                    &definition.name,
                    objection(
                        definition.check(),
                        self.catalog.tenants.named(&definition.name).is_ok(),
                    ),
                )
            {
                name = definition.name.clone();
                self.catalog.apply(Change::Namespace { id, definition });
            }
            let of = subject(&self.catalog, id, "namespace", &name);
            report.consequences.push(Consequence::Adopted { of, perhaps: None });
        }
        for id in adopted {
            let mut entry = self.catalog.get(*id).expect("it was just defined").clone();
            let (kind, namespace) = (entry.kind(), entry.namespace);
            let mut guesses = self.holes().filter_map(|hole| hole.name.as_ref());
            let mut perhaps = guesses.find(|(of, _)| of == id).map(|(_, name)| name.clone());
            drop(guesses);
            if let Some(name) = names.remove(&entry.definition.name)
                && refuse(
                    &name,
                    objection(
                        kind.check_name(&name),
                        self.catalog.named(namespace, kind, &name).is_some(),
                    ),
                )
            {
                (entry.definition.name, perhaps) = (name, None);
                self.catalog.apply(Change::Put(entry.clone().into()));
            }
            report
                .consequences
                .push(Consequence::Adopted { of: subject_of(&self.catalog, &entry), perhaps });
        }
        let unknown = names.keys().map(|name| format!("nothing would be called {name:?}"));
        report.obstacles.extend(unknown);
    }

    /// No damage moves records to another lane. Somebody has put a directory in the wrong place.
    fn check_placement(&self, lanes: &[Lane], report: &mut Report) {
        for lane in lanes {
            let queues = lane.contents.queues.keys().map(|&id| (id, 0));
            let mut parts =
                queues.chain(lane.contents.partitions.keys().map(|id| (id.stream, id.index)));
            let misplaced = parts.find_map(|(id, index)| {
                let entry = self.catalog.get(id)?;
                Some((entry, *entry.lanes.get(index as usize).filter(|&&home| home != lane.id)?))
            });
            if let Some((entry, home)) = misplaced {
                let (of, here, home) =
                    (subject_of(&self.catalog, entry), layout::lane(lane.id), layout::lane(home));
                report.obstacles.push(format!(
                    "{here} is not the lane of that number; put the right one in its place"
                ));
                report.add(
                    Damage::new(
                        here,
                        0,
                        None,
                        format!("it has records of {of}, which lives in {home}"),
                    ),
                    None,
                );
            }
        }
    }
}
