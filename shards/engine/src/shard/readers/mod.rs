//! Readers: the AMQP and MQTT consumers of streams.
//!
//! A reader lives on its connection's shard, and the partitions' owners know nothing of it but its
//! reads. Its [`Feed`] fetches batches, its [`Stage`] unpacks them, and it delivers while its window
//! and its socket have room. A client session's reader also moves a [`Bookmark`].

mod bookmark;
mod feed;
mod read_ahead;
mod serving;
mod stage;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use trifurca_model::{
    Consume, ConsumerId, DestinationId, Offset, ShardId, Source, StreamStart, limits,
};

pub use self::bookmark::Bookmark;
use self::feed::{Feed, Results};
use self::stage::Stage;
use super::tasks::Work;
use super::{Shard, position};
use crate::IdMap;
use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::mesh::{Call, CallId, Control};

type ReaderId = (ConnectionId, ConsumerId);

/// A lease's sequence number is the record's offset, with its partition above that.
const OFFSET_BITS: u32 = 50;
const _: () = assert!(limits::PARTITIONS < 1 << (u64::BITS - OFFSET_BITS));

fn sequence_of(partition: u32, offset: Offset) -> u64 {
    u64::from(partition) << OFFSET_BITS | offset.0
}

fn place_of(sequence: u64) -> (u32, Offset) {
    ((sequence >> OFFSET_BITS) as u32, Offset(sequence & ((1 << OFFSET_BITS) - 1)))
}

#[derive(Debug)]
struct Reader {
    stream: DestinationId,
    /// It reads every partition, and so those that are added.
    reads_all: bool,
    feed: Feed,
    stage: Stage,
    /// `None` if it is not acknowledged.
    window: Option<u32>,
    /// The sequence numbers of its leases.
    unacked: BTreeSet<u64>,
    /// Its start is known in every partition.
    has_start: bool,
    /// Its client is ready for messages.
    is_listening: bool,
    standing: Standing,
    /// What it counts for in [`Readers::held_bytes`].
    held_bytes: usize,
    /// It has given up what it had read ahead, and reads again only once it can deliver.
    is_lean: bool,
    subscriber: Option<Subscriber>,
}

/// Which of the lists in [`Readers`] has a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// None: it waits for its own acks or reads.
    Resting,
    Due,
    Crowded,
}

/// The client session's subscription that a reader serves.
#[derive(Debug)]
struct Subscriber {
    client: ClientKey,
    source: Source,
    /// The partitions whose position may be past the bookmark.
    moved: BTreeSet<u32>,
    /// As [`Bookmark::sent`].
    sent: BTreeMap<u32, Offset>,
}

#[derive(Debug, Default)]
pub struct Readers {
    table: IdMap<ReaderId, Box<Reader>>,
    /// How many each connection has, unless that is none.
    counts: IdMap<ConnectionId, usize>,
    due: VecDeque<ReaderId>,
    /// Those that wait for room in what a connection's consumers share: its socket, or a window.
    /// The ones that found none at all come first in each pair, and go first next time.
    crowded: IdMap<ConnectionId, [Vec<ConsumerId>; 2]>,
    /// Those that may have a bookmark to move.
    moved: BTreeSet<ReaderId>,
    turn_work_bytes: usize,
    held_bytes: usize,
}

/// A reader's calls to the partitions' owners.
#[derive(Debug)]
pub struct ReaderWork {
    reader: ReaderId,
    purpose: Purpose,
    pub results: Results,
}

#[derive(Debug)]
enum Purpose {
    /// With the task that confirms the consumer afterwards.
    Start(StreamStart, TaskKey),
    Feed(ShardId),
}

impl Readers {
    pub fn begin_turn(&mut self) {
        self.turn_work_bytes = 0;
    }

    /// Whether the next turn has work for them.
    pub fn has_due(&self) -> bool {
        !self.due.is_empty() || !self.moved.is_empty()
    }

    pub fn count_of(&self, connection: ConnectionId) -> usize {
        self.counts.get(&connection).copied().unwrap_or(0)
    }

    pub fn start_listening(&mut self, id: ReaderId) {
        self.update(id, |reader| reader.is_listening = true);
    }

    pub fn set_window(&mut self, id: ReaderId, window: u32) {
        self.update(id, |reader| reader.window = reader.window.map(|_| window));
    }

    /// Ends leases, and tells whether they were a reader's. However they end, they only make room.
    #[inline]
    pub fn settle(&mut self, id: ReaderId, sequences: Range<u64>) -> bool {
        !self.table.is_empty()
            && self.update(id, |reader| {
                reader.note_move(place_of(sequences.start).0);
                sequences.for_each(|sequence| _ = reader.unacked.remove(&sequence));
            })
    }

    /// A connection's socket has taken its output, or its client may have made room.
    #[inline]
    pub fn make_room(&mut self, connection: ConnectionId) {
        if self.crowded.is_empty() {
            return;
        }
        for consumer in self.crowded.remove(&connection).into_iter().flatten().flatten() {
            if let Some(reader) = self.table.get_mut(&(connection, consumer)) {
                reader.standing = Standing::Due;
                self.due.push_back((connection, consumer));
            }
        }
    }

    fn insert(&mut self, id: ReaderId, reader: Reader) {
        self.table.insert(id, reader.into());
        *self.counts.entry(id.0).or_default() += 1;
    }

    fn remove(&mut self, id: ReaderId) {
        if let Some(reader) = self.table.remove(&id) {
            self.held_bytes -= reader.held_bytes;
            match self.counts.get_mut(&id.0).expect("it was counted") {
                1 => _ = self.counts.remove(&id.0),
                count => *count -= 1,
            }
        }
    }

    /// Changes a reader and has it served, if there is one.
    fn update(&mut self, id: ReaderId, change: impl FnOnce(&mut Reader)) -> bool {
        let Some(reader) = self.table.get_mut(&id) else { return false };
        change(reader);
        if reader.standing == Standing::Resting {
            reader.standing = Standing::Due;
            self.due.push_back(id);
        }
        if reader.has_moved() {
            self.moved.insert(id);
        }
        true
    }

    fn of_stream(&self, stream: DestinationId) -> Vec<ReaderId> {
        self.table.iter().filter(|(_, it)| it.stream == stream).map(|(&id, _)| id).collect()
    }
}

impl Reader {
    /// The lowest offset of a partition that its client is not done with.
    fn position(&self, partition: u32) -> Offset {
        let leases = sequence_of(partition, Offset(0))..sequence_of(partition + 1, Offset(0));
        let unacked = self.unacked.range(leases).next().map(|&sequence| place_of(sequence).1);
        unacked.or(self.stage.first_in(partition)).unwrap_or_else(|| self.feed.next_in(partition))
    }

    fn has_moved(&self) -> bool {
        self.subscriber.as_ref().is_some_and(|it| !it.moved.is_empty())
    }

    fn note_move(&mut self, partition: u32) {
        if let Some(subscriber) = &mut self.subscriber {
            subscriber.moved.insert(partition);
        }
    }
}

impl Shard {
    /// Has `task` wait until the reader's start is known, and for a session's, synced.
    pub(super) fn attach_reader(
        &mut self,
        task: TaskKey,
        connection: ConnectionId,
        stream: DestinationId,
        consume: &Consume,
    ) {
        let (id, terms) = ((connection, consume.consumer), &consume.reading);
        let entry = self.catalog.get(stream).expect("the caller has found it");
        let client = self.connections[connection].client;
        let bookmark = client
            .and_then(|it| self.clients[it].subscriptions.get(&consume.source)?.place.as_ref())
            .map(|place| &place.bookmark);
        let mut feed = Feed::new(stream);
        for partition in terms.partition.map_or(0..entry.lanes.len() as u32, |it| it..it + 1) {
            let next = bookmark.map_or(Offset(0), |it| it.position(stream, partition));
            feed.add(partition, self.catalog.shard_of(entry, partition), next);
        }
        let (start, has_start) =
            (terms.start.unwrap_or_default(), bookmark.is_some_and(Bookmark::is_set));
        let to = position::to_look_up(start, self.now.wall_ms);
        let look_ups = if has_start { Vec::new() } else { feed.look_ups(to) };
        let dialect = self.connections[connection].dialect();
        let reader = Reader {
            stream,
            reads_all: terms.partition.is_none(),
            feed,
            stage: Stage::new(dialect, &entry.definition.name, terms.filter.clone()),
            window: consume.acknowledged.then_some(consume.window),
            unacked: BTreeSet::new(),
            has_start,
            is_listening: false,
            standing: Standing::Resting,
            held_bytes: 0,
            is_lean: false,
            subscriber: client.zip(bookmark).map(|(client, bookmark)| Subscriber {
                client,
                source: consume.source.clone(),
                moved: BTreeSet::new(),
                sent: bookmark.sent(stream),
            }),
        };
        self.readers.insert(id, reader);
        if !has_start {
            self.tasks[task].waiting += 1;
            let seeking = self.start_reader_work(id, Purpose::Start(start, task));
            for (owner, read) in look_ups {
                self.call(seeking, owner, Call::Read(read));
            }
            self.step(seeking);
        }
    }

    pub(super) fn detach_reader(&mut self, id: ReaderId) {
        self.hurry_reader(id);
        self.save_bookmark(id);
        self.note_unacked(id);
        self.readers.remove(id);
        // Else the list would outlast its connection.
        self.readers.make_room(id.0);
    }

    pub(super) fn finish_reader_work(&mut self, work: ReaderWork) {
        let ReaderWork { reader: id, purpose, results } = work;
        match purpose {
            Purpose::Feed(owner) => {
                self.readers.update(id, |reader| reader.feed.take(owner, results));
                self.readers.count(id);
            }
            Purpose::Start(start, task) => {
                self.readers.update(id, |reader| {
                    reader.feed.start(start, results);
                    reader.has_start = true;
                });
                if self.place_bookmark(id) {
                    self.await_sync(task);
                }
                self.step(task);
            }
        }
    }

    /// A stream has gained the partitions from `first` on.
    pub(super) fn grow_readers(&mut self, stream: DestinationId, first: u32) {
        for id in self.readers.of_stream(stream) {
            let entry = self.catalog.get(stream).expect("it has just grown");
            self.readers.update(id, |reader| {
                for partition in (first..entry.lanes.len() as u32).filter(|_| reader.reads_all) {
                    reader.feed.add(partition, self.catalog.shard_of(entry, partition), Offset(0));
                }
            });
            self.hurry_reader(id);
        }
    }

    pub(super) fn cancel_readers(&mut self, stream: DestinationId) {
        for (connection, consumer) in self.readers.of_stream(stream) {
            self.cancel_consumer(connection, consumer, "its stream was deleted");
        }
    }

    /// Ends every reader's long polls. None starts again while the broker stops.
    pub(super) fn stop_readers(&mut self) {
        let ids: Vec<_> = self.readers.table.keys().copied().collect();
        ids.into_iter().for_each(|id| self.hurry_reader(id));
    }

    fn hurry_reader(&mut self, id: ReaderId) {
        for (owner, task) in self.readers.table[&id].feed.open_reads() {
            self.outbox.control(owner, Control::Hurry(CallId { task, part: 0 }));
        }
    }

    fn start_reader_work(&mut self, reader: ReaderId, purpose: Purpose) -> TaskKey {
        self.start(Work::Reader(ReaderWork { reader, purpose, results: Vec::new() }))
    }
}
