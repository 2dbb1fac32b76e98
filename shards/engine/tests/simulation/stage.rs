//! What every story has: a broker that is cut down again and again, and an audit at the end.

use std::collections::BTreeMap;

use trifurca_model::{
    Binding, Definition, Description, ExchangeSettings, Filter, IfExists, Kind, QueueStats,
    ReplayState, Reply, Request, Settings, Stats, StreamSettings,
};
use trifurca_storage::sim::SimDisk;

use crate::consumers::Reader;
use crate::history::History;
use crate::world::{SIZES, World};
use crate::{Outcome, START};

const CRASHES: usize = 6;
const PARTITIONS: u32 = 2;

/// How often each thing happened that a story is about. A check on what never happens is empty.
pub type Coverage = BTreeMap<&'static str, usize>;

/// One feature's clients, and the rules that what they see must obey.
pub trait Story: Sized {
    /// Creates its destinations.
    fn set_up(stage: &mut Stage) -> Outcome<Self>;
    /// The broker has started, and every earlier connection is gone.
    fn connect(&mut self, stage: &mut Stage) -> Outcome;
    /// Sends something more, perhaps.
    fn act(&mut self, stage: &mut Stage);
    /// Takes in what the broker has sent, which counts from that moment.
    fn listen(&mut self, stage: &mut Stage) -> Outcome;
    /// The broker has started for the last time. Drains its queues, and checks the history.
    fn audit(self, stage: &mut Stage) -> Outcome<Coverage>;
}

pub struct Stage {
    pub world: World,
    pub rng: fastrand::Rng,
}

pub fn tell<S: Story>(seed: u64, disk: SimDisk) -> Outcome<Coverage> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::start(disk, (rng.u16(1..=4), SIZES), START, rng.fork())?;
    let mut stage = Stage { world, rng };
    let mut story = S::set_up(&mut stage)?;
    for _ in 0..CRASHES {
        story.connect(&mut stage)?;
        // A short life ends while the broker still makes up for the crash before.
        let steps = if stage.rng.u8(..4) == 0 { 0..100 } else { 200..2000 };
        for _ in 0..stage.rng.usize(steps) {
            story.act(&mut stage);
            stage.world.pass_time(stage.rng.u64(..3));
            stage.world.step()?;
            story.listen(&mut stage)?;
        }
        if stage.one_in(5) {
            stage.world.stop()?;
            story.listen(&mut stage)?;
        }
        stage = stage.restart()?;
    }
    let coverage = story.audit(&mut stage)?;
    stage.delete_logs()?;
    stage.world.check_space_comes_back()?;
    Ok(coverage)
}

impl Stage {
    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// The next broker has any number of shards, and only the wall clock goes on.
    fn restart(self) -> Outcome<Self> {
        let Self { world, mut rng } = self;
        let mut now = world.now;
        (now.monotonic_ms, now.wall_ms) = (rng.u64(..100_000), now.wall_ms + rng.u64(..200));
        let disk = world.end(rng.u8(..4) > 0);
        Ok(Self { world: World::start(disk, (rng.u16(1..=4), SIZES), now, rng.fork())?, rng })
    }

    pub fn create(
        &mut self,
        name: &str,
        settings: impl Into<Settings>,
        filters: &[&str],
    ) -> Outcome {
        self.world.admin(create(name, settings, filters))??;
        Ok(())
    }

    pub fn create_exchange(&mut self, name: &str, settings: ExchangeSettings) -> Outcome {
        self.create(name, Settings::Exchange(settings), &[])
    }

    pub fn create_stream(&mut self, name: &str, filter: &str) -> Outcome {
        self.create(name, stream(), &[filter])
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, key: &str) -> Outcome {
        let binding =
            Binding { exchange: exchange.into(), key: key.into(), arguments: BTreeMap::new() };
        let (kind, name) = (Kind::Queue, queue.into());
        self.world.admin(Request::Bind { kind, name, binding, is_wanted: true })??;
        Ok(())
    }

    pub fn list(&mut self, kind: Kind) -> Outcome<Vec<Description>> {
        let Reply::Destinations(all) = self.world.admin(Request::List(kind))?? else {
            unreachable!()
        };
        Ok(all)
    }

    pub fn stats(&mut self, queue: &str) -> Outcome<QueueStats> {
        match self.world.admin(Request::Show(Kind::Queue, queue.into()))?? {
            Reply::Destination(Description { stats: Stats::Queue(stats), .. }) => Ok(stats),
            _ => unreachable!(),
        }
    }

    /// Whether they hold nothing, and nothing is being moved either.
    pub fn are_empty(&mut self, queues: &[&str]) -> Outcome<bool> {
        for queue in queues {
            let QueueStats { ready, delayed, unacked, replay, .. } = self.stats(queue)?;
            let is_replaying = replay.is_some_and(|it| it.state == ReplayState::Running);
            if ready + delayed + unacked > 0 || is_replaying {
                return Ok(false);
            }
        }
        self.settle()?;
        Ok(true)
    }

    /// Runs the broker until it has nothing to do.
    pub fn settle(&mut self) -> Outcome {
        Ok(self.world.step_until("it is idle", World::is_idle)?)
    }

    /// The numbers of the messages in a stream, partition by partition.
    pub fn read_stream(&mut self, name: &'static str) -> Outcome<Vec<u32>> {
        let found = self.world.admin(Request::Show(Kind::Stream, name.into()))??;
        let Reply::Destination(Description { stats: Stats::Stream(partitions), .. }) = found else {
            unreachable!()
        };
        let (mut reader, mut history) = (Reader::new(name, partitions.len()), History::default());
        reader.read_to_end(&mut self.world, &mut history, &mut self.rng)?;
        Ok(history.all_seen().map(|(_, number)| number).collect())
    }

    /// Reading these frees nothing. The queues stay, so that whatever they leak shows.
    fn delete_logs(&mut self) -> Outcome {
        for kind in [Kind::Stream, Kind::ReplayLog] {
            for found in self.list(kind)? {
                self.world.admin(delete(kind, &found.definition.name))??;
            }
        }
        Ok(())
    }
}

pub fn create(name: &str, settings: impl Into<Settings>, filters: &[&str]) -> Request {
    let filters = filters.iter().map(|filter| Filter::parse(filter).unwrap()).collect();
    Request::Create(Definition { filters, ..Definition::new(name, settings) }, IfExists::Match)
}

pub fn stream() -> Settings {
    StreamSettings { partitions: PARTITIONS, ..Default::default() }.into()
}

pub fn delete(kind: Kind, name: &str) -> Request {
    Request::Delete { kind, name: name.into(), if_unused: false, if_empty: false }
}
