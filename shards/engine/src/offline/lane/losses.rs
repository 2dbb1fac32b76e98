//! What a lane's holes mean for its queues, sessions and groups.

use std::collections::BTreeSet;

use trifurca_model::{DestinationId, Kind};
use trifurca_storage::Reach;

use super::{Guess, Hole, Lane};
use crate::catalog::{Catalog, Entry};
use crate::ids::PartitionId;
use crate::offline::report::{Consequence, Report, Subject};
use crate::offline::{namespace_name, subject_of};

/// No record with a message is smaller.
const MESSAGE_RECORD_BYTES: u64 = 56;

impl Lane {
    /// Whether a hole may have held anything: it is not one record that names what lives here.
    pub fn has_blind_hole(&self, catalog: &Catalog) -> bool {
        self.contents.holes.iter().any(|hole| self.sole_guess(hole, catalog).is_none())
    }

    /// Whether a hole may have held a record of this partition.
    pub fn may_have_lost(&self, id: PartitionId, catalog: &Catalog) -> bool {
        self.contents.holes.iter().any(|hole| match self.sole_guess(hole, catalog) {
            Some(Guess::Batch(of, _) | Guess::Bookkeeping(of)) => *of == id,
            other => other.is_none(),
        })
    }

    /// Adds its damage to `report`, with what follows from that for all but its partitions.
    pub fn report(&self, catalog: &Catalog, report: &mut Report) {
        let mut holes = self.contents.holes.iter().peekable();
        for (index, damage) in self.survey.damage.iter().enumerate() {
            let hole = holes.next_if(|hole| hole.damage == index);
            report.add(damage.clone(), hole.and_then(|hole| self.describe(hole, catalog)));
        }
        let is_owned = |id| self.queue(id, catalog).is_some();
        let owned = self.contents.queues.iter().filter(|&(&id, _)| is_owned(id));
        report.totals.messages += owned.map(|(_, tally)| tally.len()).sum::<u64>();
        if !self.contents.holes.is_empty() {
            self.report_queues(catalog, &mut report.consequences);
            self.report_nameless(catalog, &mut report.consequences);
        }
    }

    fn report_queues(&self, catalog: &Catalog, found: &mut Vec<Consequence>) {
        let (holes, is_blind) = (&self.contents.holes, self.has_blind_hole(catalog));
        let (mut named, mut settled) = (Vec::new(), BTreeSet::new());
        for hole in holes {
            match &hole.guess {
                Guess::Message(places) => named.extend(places.iter().map(|&(id, _)| id)),
                Guess::Progress(id) => _ = settled.insert(*id),
                _ => {}
            }
        }
        let room =
            holes.iter().map(|hole| match (hole.reach, self.survey.damage[hole.damage].bytes) {
                (Reach::Record, _) => 1,
                (_, bytes) => bytes.map_or(u64::MAX, |bytes| bytes.div_ceil(MESSAGE_RECORD_BYTES)),
            });
        let room = room.fold(0, u64::saturating_add);

        let here = catalog.entries().filter(|it| it.kind() == Kind::Queue && it.lanes == [self.id]);
        let clients = self.contents.residents.clients.keys().copied();
        let ids: BTreeSet<_> = here.map(|it| it.id).chain(clients).collect();
        // A lane's first segment is made before the lane is used, and has no record.
        let (mut queues, is_from_start) = (Vec::new(), self.survey.reclaimed_segments() <= 1);
        for (id, of) in ids.into_iter().filter_map(|id| Some((id, self.queue(id, catalog)?))) {
            let (tally, guessed) =
                (self.contents.queues.get(&id), named.iter().filter(|&&it| it == id));
            let missing = tally.map(|it| it.missing(is_from_start)).unwrap_or_default();
            let guessed = guessed.count() as u64;
            let perhaps = if is_blind || guessed > 0 { missing.perhaps } else { 0 };
            // Of a queue with no intact record, the remains are all that there is to go by.
            let messages =
                if tally.is_some() { missing.messages + perhaps } else { guessed }.min(room);
            if messages > 0 {
                let is_upper_bound = messages > missing.messages.max(guessed);
                found.push(Consequence::MessagesLost { of: of.clone(), messages, is_upper_bound });
            }
            let at_most = tally.map_or(0, |tally| tally.repeatable(holes.len()));
            if at_most > 0 && (is_blind || settled.contains(&id)) {
                found.push(Consequence::MayRepeat { of: of.clone(), at_most });
            }
            queues.push(of);
        }
        found.push(Consequence::LaneUncertain { lane: self.id.0, queues });
    }

    /// The sessions and groups that are left without the one record that names them.
    fn report_nameless(&self, catalog: &Catalog, found: &mut Vec<Consequence>) {
        let residents = &self.contents.residents;
        for client in residents.clients.values().filter(|it| it.resident.is_none()) {
            let (namespace, subscriptions) =
                (namespace_name(catalog, client.namespace), client.subscriptions.len());
            found.extend(
                (subscriptions > 0)
                    .then_some(Consequence::SessionLost { namespace, subscriptions }),
            );
        }
        for (_, group) in residents.groups.iter().filter(|(_, group)| group.name().is_none()) {
            let offsets = group.offsets().filter_map(|(id, offset)| {
                Some((catalog.get(id.stream)?.definition.name.clone(), id.index, offset))
            });
            let (namespace, offsets) =
                (namespace_name(catalog, group.namespace), Vec::from_iter(offsets));
            found.extend(
                (!offsets.is_empty()).then_some(Consequence::GroupLost { namespace, offsets }),
            );
        }
    }

    /// The guess about a hole of one record, if all that it names lives in this lane.
    fn sole_guess<'a>(&self, hole: &'a Hole, catalog: &Catalog) -> Option<&'a Guess> {
        let is_borne_out = match &hole.guess {
            Guess::Message(places) => {
                !places.is_empty()
                    && places.iter().all(|&(id, _)| self.queue(id, catalog).is_some())
            }
            Guess::Progress(id) => self.queue(*id, catalog).is_some(),
            Guess::Batch(id, _) | Guess::Bookkeeping(id) => self.stream(*id, catalog).is_some(),
            Guess::Other(_) | Guess::Nothing => false,
        };
        (is_borne_out && hole.reach == Reach::Record).then_some(&hole.guess)
    }

    fn describe(&self, hole: &Hole, catalog: &Catalog) -> Option<String> {
        let partition = |id: &PartitionId| {
            Some(format!(
                "partition {} of {}",
                id.index,
                subject_of(catalog, self.stream(*id, catalog)?)
            ))
        };
        let first = match &hole.guess {
            Guess::Message(places) => {
                format!("a message for {}", self.queue(places.first()?.0, catalog)?)
            }
            Guess::Progress(id) => {
                format!("deliveries or acknowledgements of {}", self.queue(*id, catalog)?)
            }
            Guess::Batch(id, _) => format!("a batch of {}", partition(id)?),
            Guess::Bookkeeping(id) => format!("part of the index of {}", partition(id)?),
            Guess::Other(what) => (*what).into(),
            Guess::Nothing => return None,
        };
        Some(if hole.reach == Reach::Record { first } else { first + ", and perhaps more" })
    }

    /// The queue, the session or the shared subscription in this lane that has `id`.
    fn queue(&self, id: DestinationId, catalog: &Catalog) -> Option<Subject> {
        let named = catalog.get(id).filter(|it| it.kind() == Kind::Queue && it.lanes == [self.id]);
        let owner = || Some(self.contents.residents.owner_of(id)?.subject(catalog));
        named.map(|entry| subject_of(catalog, entry)).or_else(owner)
    }

    fn stream<'a>(&self, id: PartitionId, catalog: &'a Catalog) -> Option<&'a Entry> {
        let entry = catalog.get(id.stream).filter(|it| it.kind() != Kind::Queue)?;
        (entry.lanes.get(id.index as usize) == Some(&self.id)).then_some(entry)
    }
}
