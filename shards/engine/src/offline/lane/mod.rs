//! What a lane holds, as far as its intact records tell. It keeps numbers and names, and no message.

mod guess;
mod losses;
mod residents;
mod tally;

use std::collections::BTreeMap;
use std::error::Error as StdError;

use trifurca_model::{DestinationId, NamespaceId};
use trifurca_storage::{BlockingDisk, Damage, Error, Finding, Location, Reach, Survey};

pub use self::guess::Guess;
pub use self::residents::Resident;
use self::residents::Residents;
use self::tally::Tally;
use super::partition::Claims;
use crate::ids::{LaneId, PartitionId};
use crate::store::record::{Record, check_namespace};
use crate::store::{Cargo, ClientRecord, Plan, whole_batch};
use crate::{layout, packed};

#[derive(Debug)]
pub struct Lane {
    pub id: LaneId,
    pub survey: Survey,
    pub contents: Contents,
    /// The records that a repair adds.
    pub additions: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub struct Hole {
    /// Its place in the survey's damage.
    damage: usize,
    reach: Reach,
    pub guess: Guess,
}

#[derive(Debug, Default)]
pub struct Contents {
    pub holes: Vec<Hole>,
    pub queues: BTreeMap<DestinationId, Tally>,
    pub partitions: BTreeMap<PartitionId, Claims>,
    pub residents: Residents,
    pub replays: BTreeMap<DestinationId, (NamespaceId, Plan)>,
    /// How far partitions of any lane have reached, going by their readers and producers.
    reached: BTreeMap<PartitionId, u64>,
    /// The greatest id or forward's number, which has the epoch of the latest run.
    greatest_id: u64,
    /// One past the greatest namespace's id.
    pub namespaces: u32,
    /// What the catalog says of that, if it can.
    next_namespace: Option<NamespaceId>,
}

impl Lane {
    pub fn read(
        disk: &mut dyn BlockingDisk,
        id: LaneId,
        next_namespace: Option<NamespaceId>,
    ) -> Result<Self, Error> {
        let mut contents = Contents { next_namespace, ..Contents::default() };
        let survey = Survey::take(disk, &layout::lane(id), |finding| {
            match finding {
                Finding::Record(location, body) => {
                    contents.take(location, body).map_err(|error| error.to_string())?
                }
                Finding::Hole(it) => contents.hole(it.damage, it.reach, Guess::of(it.remains)),
            }
            Ok(())
        })?;
        Ok(Self { id, survey, contents, additions: Vec::new() })
    }

    /// The catalog counts this lane, so it was synced once.
    pub fn must_exist(&mut self) {
        if self.survey.is_blank() {
            self.contents.hole(self.survey.damage.len(), Reach::Unknown, Guess::Nothing);
            self.survey.damage.push(Damage::new(layout::lane(self.id), 0, None, "it is missing"));
        }
    }
}

impl Contents {
    pub fn greatest_id(&self) -> u64 {
        let queues = self.queues.keys().chain(self.partitions.keys().map(|it| &it.stream));
        let groups = self.residents.groups.iter().map(|(id, _)| id.0);
        queues.map(|id| id.0).chain(groups).fold(self.greatest_id, u64::max)
    }

    /// Offsets that partitions of any lane are known to have reached.
    pub fn reached(&self) -> impl Iterator<Item = (PartitionId, u64)> {
        let groups = self.residents.groups.iter().flat_map(|(_, group)| group.offsets());
        let committed = groups.filter_map(|(id, offset)| Some((id, offset.try_into().ok()?)));
        self.reached.iter().map(|(&id, &offset)| (id, offset)).chain(committed)
    }

    fn hole(&mut self, damage: usize, reach: Reach, guess: Guess) {
        if let Guess::Message(places) = &guess {
            for (id, sequence) in places {
                self.queues.entry(*id).and_modify(|tally| tally.suspect(*sequence));
            }
        }
        self.holes.push(Hole { damage, reach, guess });
    }

    /// Fails on whatever the broker's recovery would.
    fn take(&mut self, location: Location, bytes: &[u8]) -> Result<(), Box<dyn StdError>> {
        let ((namespace, record), holes) = (Record::decode(bytes)?, self.holes.len());
        record.check()?;
        self.next_namespace.map_or(Ok(()), |next| check_namespace(namespace, next))?;
        self.namespaces = self.namespaces.max(namespace.0.saturating_add(1));
        match record {
            Record::Enqueue(enqueue) => {
                packed::unpack(enqueue.message)?;
                for (id, sequence) in enqueue.places.iter() {
                    self.queue(namespace, DestinationId(id)).enqueue(sequence, holes);
                }
            }
            Record::Settled(settled) => {
                self.queue(namespace, settled.queue).settle(&settled, holes)
            }
            Record::Batch { partition, stored_at_ms, batch } => {
                self.partition(namespace, partition).batch(location, stored_at_ms, batch)?
            }
            Record::Chunk { partition, chunk } => {
                self.partition(namespace, partition).chunk(location, chunk)?
            }
            Record::Marks(partition, marks) => self.partition(namespace, partition).marks(marks),
            Record::Producer { partition, state, .. } => {
                self.reach(partition, state.end_offset().0)
            }
            Record::Client(record) => {
                if let ClientRecord::Reached(_, _, page) = &record {
                    for (index, offset) in page.partitions().zip(&page.offsets) {
                        self.reach(PartitionId { stream: page.stream, index }, offset.0);
                    }
                }
                let id = self.residents.client(namespace, record);
                self.greatest_id = self.greatest_id.max(id.0);
            }
            Record::Forward(number, cargo) => {
                if let Cargo::Batch(it) = cargo {
                    let id = PartitionId { stream: it.outlet.stream, index: it.partition };
                    self.reach(id, whole_batch(&it.batch).next_offset().0);
                }
                self.greatest_id = self.greatest_id.max(number);
            }
            Record::Forwarded(number) => self.greatest_id = self.greatest_id.max(number),
            Record::Received(_, it) => self.greatest_id = self.greatest_id.max(it.through),
            Record::Replay(queue, []) => _ = self.replays.remove(&queue),
            Record::Replay(queue, json) => {
                let plan: Plan = serde_json::from_slice(json)?;
                for (index, (_, end)) in (0..).zip(&plan.ranges) {
                    self.reach(PartitionId { stream: plan.source, index }, end.0);
                }
                self.replays.insert(queue, (namespace, plan));
            }
            Record::Group(body) => self.residents.groups.take(namespace, location, body)?,
            Record::Retained(record) => self.residents.retain(namespace, record),
            Record::Will(..) => {}
        }
        Ok(())
    }

    fn queue(&mut self, namespace: NamespaceId, id: DestinationId) -> &mut Tally {
        let tally = self.queues.entry(id).or_default();
        tally.namespace = namespace;
        tally
    }

    fn partition(&mut self, namespace: NamespaceId, id: PartitionId) -> &mut Claims {
        let claims = self.partitions.entry(id).or_default();
        claims.namespace = namespace;
        claims
    }

    fn reach(&mut self, id: PartitionId, offset: u64) {
        self.reached.entry(id).and_modify(|it| *it = offset.max(*it)).or_insert(offset);
    }
}
