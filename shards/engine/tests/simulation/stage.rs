//! What every story has: a broker that is cut down again and again, and an audit at the end.

use std::collections::BTreeMap;

use trifurca_engine::Upkeep;
use trifurca_model::{
    Binding, Definition, Description, ExchangeSettings, Filter, IfExists, Kind, QueueStats,
    ReplayState, Reply, Request, Settings, Stats, StreamSettings,
};
use trifurca_storage::Error;
use trifurca_storage::sim::SimDisk;

use crate::consumers::Reader;
use crate::fate::Fate;
use crate::history::History;
use crate::tally::{Case, Flip, Tally};
use crate::world::{SIZES, World};
use crate::{Outcome, START};

const CRASHES: usize = 5;
const PARTITIONS: u32 = 2;

/// How often each thing happened that a story is about.
pub type Coverage = BTreeMap<&'static str, usize>;

/// One feature's clients, and the rules that what they see must obey.
pub trait Story: Sized {
    /// What its crashes are aimed at more often than at anything else.
    const CLIMAX: Option<Upkeep> = None;
    /// How far the wall clock may jump at once.
    const LONGEST_JUMP_MS: i64 = 3_600_000;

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

/// What has become of a seed that has broken no rule.
#[derive(Debug, PartialEq, Eq)]
pub struct Account {
    pub tally: Tally,
    /// Of every byte that the broker has sent or written.
    pub digest: u64,
}

pub fn tell<S: Story>(name: &'static str, seed: u64, disk: SimDisk) -> Outcome<Account> {
    // An audit cannot go on after a restart. If it comes upon a flip, the seed is told once more.
    let (mut world, mut coverage) = perform::<S>(seed, disk.clone(), |_| {})?;
    if coverage.is_none() {
        (world, coverage) = perform::<S>(seed, disk, World::mend_all)?;
        world.note(Case::Flip(Flip::ReportedInAudit));
    }
    let (mut tally, digest) = world.conclude();
    for (case, count) in coverage.expect("no fault is left").into_iter().chain([("seeds", 1)]) {
        tally.add(Case::Story(name, case), count);
    }
    Ok(Account { tally, digest })
}

/// There is no coverage if the broker has exited during the audit.
fn perform<S: Story>(
    seed: u64,
    disk: SimDisk,
    before_audit: fn(&mut World),
) -> Outcome<(World, Option<Coverage>)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::start(disk, (rng.u16(1..=4), SIZES), START, rng.fork())?;
    let mut stage = Stage { world, rng };
    let mut story = S::set_up(&mut stage)?;
    let has_backups = stage.one_in(6);
    for crash in 1..=CRASHES {
        let fate = Fate::draw::<S>(&mut stage, has_backups);
        let played = fate.play(&mut stage, &mut story);
        let backup = stage.unless_exited(played)?.flatten();
        stage = fate.restart(stage, backup, crash == CRASHES)?;
    }
    stage.world.catch_up_clock();
    before_audit(&mut stage.world);
    let audited = story.audit(&mut stage).and_then(|coverage| {
        stage.delete_logs()?;
        stage.world.check_space_comes_back()?;
        Ok(coverage)
    });
    let coverage = stage.unless_exited(audited)?;
    Ok((stage.world, coverage))
}

impl Stage {
    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Moves the clients, the clock and the broker on a little.
    pub fn beat(&mut self, story: &mut impl Story) -> Outcome {
        story.act(self);
        self.world.pass_time(self.rng.u64(..3));
        let stepped = self.world.step();
        story.listen(self)?;
        Ok(stepped?)
    }

    /// A broker that exits for a fault that it was given breaks no rule.
    fn unless_exited<T>(&self, outcome: Outcome<T>) -> Outcome<Option<T>> {
        match outcome {
            Err(error) if error.is::<Error>() && self.world.has_exited() => Ok(None),
            other => other.map(Some),
        }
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
