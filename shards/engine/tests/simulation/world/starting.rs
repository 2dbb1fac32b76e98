//! Ending one run of the broker and starting the next, which may take several tries.

use std::io;

use trifurca_engine::{Config, Listener, Now, Phase, Shard, Sizes};
use trifurca_storage::sim::{Failure, SimDisk};
use trifurca_storage::{BlockingDisk, Error, FileName, Operation, Output};

use super::World;
use super::faults::{Blow, Health, Moment, is_injected};
use super::logbook::Logbook;
use super::outside::Outside;
use crate::tally::{Case, Flip};

/// How many shards there are, and their sizes.
type Shape = (u16, Sizes);

/// The disk during one try at recovery.
struct Recovering<'a> {
    disk: &'a mut SimDisk,
    logbook: &'a mut Logbook,
    doom: Option<Doom>,
    last_created: Option<FileName>,
}

#[derive(Clone, Copy)]
struct Doom {
    blow: Blow,
    /// Which failure it is, if the blow is one.
    failure: Failure,
    /// Only few operations create something, and so some dooms wait for one of those.
    is_for_creation: bool,
    /// How many of the operations that it could befall are let through first.
    spared: usize,
}

impl Doom {
    fn draw(rng: &mut fastrand::Rng) -> Self {
        let blow = [Blow::PowerCut, Blow::Kill, Blow::Failure][rng.usize(..3)];
        let failure = Failure::ALL[rng.usize(..Failure::ALL.len())];
        let is_for_creation = blow != Blow::Failure && rng.u8(..3) == 0;
        let most_spared = if blow == Blow::Failure || is_for_creation { 6 } else { 20 };
        // Some are kept for the moment after recovery.
        let spared = if rng.u8(..5) == 0 { usize::MAX } else { rng.usize(..most_spared) };
        Self { blow, failure, is_for_creation, spared }
    }

    fn strikes(&mut self, operation: &Operation) -> bool {
        let is_target = match self.blow {
            Blow::Failure => self.failure.can_befall(operation),
            _ if self.is_for_creation => matches!(operation, Operation::Create(_)),
            // A crash in a read is the same as one before the next write.
            Blow::PowerCut | Blow::Kill => !Failure::Read.can_befall(operation),
        };
        let strikes = is_target && self.spared == 0;
        self.spared -= usize::from(is_target && !strikes);
        strikes
    }
}

impl BlockingDisk for Recovering<'_> {
    fn run(&mut self, operation: Operation) -> io::Result<Output> {
        self.logbook.note_submitted(&operation);
        if let Operation::Create(file) = &operation {
            self.last_created = Some(file.clone());
        }
        let Some(Doom { blow, failure, .. }) = self.doom.take_if(|it| it.strikes(&operation))
        else {
            return self.logbook.run(self.disk, operation, None);
        };
        self.logbook.tally.note(Case::Blow(blow, Moment::Recovery));
        // Of the journals that recovery opens, it writes more than a header only to the catalog.
        if matches!(&operation, Operation::Write { file, offset: 1.., .. }
            if self.last_created.as_ref() == Some(file))
        {
            self.logbook.tally.note(Case::Blow(blow, Moment::FirstCheckpoint));
        }
        match blow {
            Blow::PowerCut => self.disk.cut_power([operation]),
            Blow::Kill => self.disk.kill([operation]),
            Blow::Failure => return self.logbook.run(self.disk, operation, Some(failure)),
        }
        Err(io::Error::other("the broker has crashed"))
    }
}

impl World {
    /// Starts a broker on `disk`, sometimes only after crashes and failures during its start.
    pub fn start(disk: SimDisk, shape: Shape, now: Now, rng: fastrand::Rng) -> Result<Self, Error> {
        Self::start_with((disk, Logbook::default()), shape, now, rng)
    }

    /// Ends the run at this very moment.
    pub fn end(self, cut_power: bool) -> SimDisk {
        self.cut_down(cut_power).0
    }

    /// Ends the run at this very moment, and starts another. With `rots`, a bit flips in between.
    pub fn restart(mut self, cut_power: bool, rots: bool, shape: Shape) -> Result<Self, Error> {
        let (mut now, mut rng) = (self.now, self.rng.fork());
        (now.monotonic_ms, now.wall_ms) = (rng.u64(..100_000), now.wall_ms + rng.u64(..200));
        let (mut disk, mut logbook) = self.cut_down(cut_power);
        if rots && logbook.flip_bit(&mut disk, &mut rng) {
            logbook.tally.note(Case::Flip(Flip::AtRest));
        }
        Self::start_with((disk, logbook), shape, now, rng)
    }

    /// Ends the run, and starts another from a `copy` of its disk.
    pub fn restore(mut self, copy: SimDisk, shape: Shape) -> Result<Self, Error> {
        let (now, rng) = (self.now, self.rng.fork());
        let logbook = self.outside.logbook.for_another_disk(&self.disk);
        Self::start_with((copy, logbook), shape, now, rng)
    }

    fn cut_down(mut self, cut_power: bool) -> (SimDisk, Logbook) {
        if !self.has_exited() {
            self.note_blow(if cut_power { Blow::PowerCut } else { Blow::Kill });
        }
        let work = self.outside.around.into_iter().flat_map(|around| around.disk_work);
        let in_flight = work.map(|(_, operation)| operation);
        if cut_power {
            self.disk.cut_power(in_flight)
        } else {
            self.disk.kill(in_flight)
        }
        (self.disk, self.outside.logbook)
    }

    fn start_with(
        (mut disk, mut logbook): (SimDisk, Logbook),
        (shards, sizes): Shape,
        now: Now,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Error> {
        loop {
            let (kafka, mqtt) = Default::default();
            let listeners = [Listener { is_local: true, ..Default::default() }].into();
            let config = Config { shards, seed: rng.u64(..), sizes, kafka, mqtt, listeners };
            let doom = (rng.u8(..3) == 0).then(|| Doom::draw(&mut rng));
            logbook.excuse_unvouched(&mut disk);
            let mut recovering =
                Recovering { disk: &mut disk, logbook: &mut logbook, doom, last_created: None };
            let (recovered, doom) = (recover(&mut recovering, config, now), recovering.doom);
            match recovered {
                Ok(shards) => {
                    let mut world = Self::new(shards, (disk, logbook), now, rng.fork());
                    match world.greet(doom) {
                        Ok(()) if doom.is_none() => return Ok(world),
                        Err(error) if !world.has_exited() => return Err(error),
                        _ => {}
                    }
                    let cut_power = doom.is_some_and(|it| it.blow == Blow::PowerCut);
                    (disk, logbook) = world.cut_down(cut_power);
                }
                Err(error) if is_injected(&error) => {}
                Err(error) if logbook.mend_reported(&mut disk, &error) => {
                    logbook.tally.note(Case::Flip(Flip::ReportedAtStart))
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn new(
        shards: Vec<Shard>,
        (disk, logbook): (SimDisk, Logbook),
        now: Now,
        mut rng: fastrand::Rng,
    ) -> Self {
        let (outside, health) = (Outside::new(shards.len(), logbook), Health::Sound);
        let disk_slowness = [2, 3, 3, 8][rng.usize(..4)];
        Self {
            shards,
            outside,
            disk,
            now,
            rng,
            disk_slowness,
            health,
            failed: None,
            steps: 0,
            clog: None,
            shortage: None,
        }
    }

    /// Lets the shards hear of each other. A doom that recovery has outlived cuts that short.
    fn greet(&mut self, doom: Option<Doom>) -> Result<(), Error> {
        let Some(Doom { blow, failure, .. }) = doom else {
            return self.step_until("the start", |world| world.are_all(Phase::Running));
        };
        if blow == Blow::Failure {
            self.doom(failure);
        }
        // One shard may wait long for another's hello, and work on its lanes meanwhile.
        let steps = if self.rng.bool() { 10 } else { 40 } * self.shards.len() as u32;
        self.clog_ring(steps.saturating_sub(40));
        (0..self.rng.u32(..steps)).try_for_each(|_| self.step())
    }
}

fn recover(disk: &mut dyn BlockingDisk, config: Config, now: Now) -> Result<Vec<Shard>, Error> {
    let blueprints = trifurca_engine::open(disk, config)?;
    blueprints.into_iter().map(|blueprint| Shard::recover(blueprint, disk, now)).collect()
}
