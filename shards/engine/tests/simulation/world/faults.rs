//! What can be done to a running broker, and what it may do in return.

use std::{io, mem};

use trifurca_engine::{Phase, Upkeep};
use trifurca_storage::sim::{Failure, Loss};
use trifurca_storage::{Error, Operation};

use super::World;
use crate::tally::{Case, Flip, Tally};

/// What ends a run of the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    PowerCut,
    Kill,
    /// An operation fails, and the broker exits by itself.
    Failure,
}

/// Something that a [`Blow`] may come in the middle of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Recovery,
    /// The part of recovery that writes the catalog's snapshot.
    FirstCheckpoint,
    Starting,
    Stopping,
    Writing,
    Creating,
    Renaming,
    Removing,
    Upkeep(Upkeep),
}

impl Moment {
    /// Those that come and go under traffic.
    pub const PASSING: [Self; 10] = [
        Self::Writing,
        Self::Creating,
        Self::Renaming,
        Self::Removing,
        Self::Upkeep(Upkeep::Checkpointing),
        Self::Upkeep(Upkeep::Reclaiming),
        Self::Upkeep(Upkeep::MovingChunk),
        Self::Upkeep(Upkeep::Compacting),
        Self::Upkeep(Upkeep::Forwarding),
        Self::Upkeep(Upkeep::Replaying),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        let rest = [Self::Recovery, Self::FirstCheckpoint, Self::Starting, Self::Stopping];
        rest.into_iter().chain(Self::PASSING)
    }

    fn of(operation: &Operation) -> Option<Self> {
        match operation {
            Operation::Write { .. } => Some(Self::Writing),
            Operation::Create(_) => Some(Self::Creating),
            Operation::Rename { .. } => Some(Self::Renaming),
            Operation::Remove(_) => Some(Self::Removing),
            _ => None,
        }
    }
}

#[derive(Default)]
pub enum Health {
    #[default]
    Sound,
    /// The next operation that can fail in this way will.
    Doomed(Failure),
    /// One shard has failed, and the others go on until the process has heard of it.
    Failing {
        shard: usize,
        error: Error,
        steps_left: u8,
    },
    Exited,
}

impl Health {
    pub fn take_failure(&mut self, operation: &Operation) -> Option<Failure> {
        let Self::Doomed(failure) = *self else { return None };
        failure.can_befall(operation).then(|| {
            *self = Self::Sound;
            failure
        })
    }

    /// Whether a shard is still alive. Fails when the process ends.
    pub fn lets_run(&mut self, index: usize) -> Result<bool, Error> {
        match self {
            Self::Sound | Self::Doomed(_) => Ok(true),
            Self::Failing { shard, steps_left: steps_left @ 1.., .. } => {
                *steps_left -= 1;
                Ok(*shard != index)
            }
            _ => match mem::replace(self, Self::Exited) {
                Self::Failing { error, .. } => Err(error),
                _ => panic!("the broker has exited"),
            },
        }
    }
}

impl World {
    /// Has the next operation fail that can do so in this way.
    pub fn doom(&mut self, failure: Failure) {
        if let Health::Sound = self.health {
            self.health = Health::Doomed(failure);
        }
    }

    /// Whether the broker has exited for a failure or a flip that it was given.
    pub fn has_exited(&self) -> bool {
        matches!(self.health, Health::Exited)
    }

    pub fn flip_bit(&mut self) {
        if self.outside.logbook.flip_bit(&mut self.disk, &mut self.rng) {
            self.outside.logbook.tally.note(Case::Flip(Flip::WhileRunning));
        }
    }

    /// Takes back the flips that nothing has come upon yet.
    pub fn mend_all(&mut self) {
        for (file, len) in self.disk.files() {
            self.disk.mend(&file, 0..len);
        }
    }

    /// Moves the wall clock alone, as an administrator or a time server might.
    pub fn set_clock(&mut self, by_ms: i64) {
        self.now.wall_ms = self.now.wall_ms.strict_add_signed(by_ms);
        self.outside.logbook.set_back_ms += by_ms.min(0).unsigned_abs();
        self.note(if by_ms < 0 { Case::ClockBack } else { Case::ClockForward });
    }

    pub fn was_clock_set_back(&self) -> bool {
        self.outside.logbook.set_back_ms > 0
    }

    /// Puts the wall clock past every time that anybody has seen, so that what is due comes.
    pub fn catch_up_clock(&mut self) {
        self.now.wall_ms = self.client_ms();
    }

    pub fn is_amid(&self, moment: Moment) -> bool {
        (0..self.shards.len()).any(|index| self.is_shard_amid(index, moment))
    }

    pub fn note(&mut self, case: Case) {
        self.outside.logbook.tally.note(case);
    }

    /// What has happened in all runs so far, and a hash of all that the broker has put out.
    pub fn conclude(self) -> (Tally, u64) {
        let mut tally = self.outside.logbook.tally;
        Loss::ALL.into_iter().for_each(|loss| tally.add(Case::Loss(loss), self.disk.losses(loss)));
        (tally, self.outside.logbook.digest)
    }

    /// Counts what `blow` would cut off.
    pub(super) fn note_blow(&mut self, blow: Blow) {
        for moment in Moment::all() {
            if self.is_amid(moment) {
                self.note(Case::Blow(blow, moment));
            }
        }
    }

    /// A shard has failed. That ends the process soon if it had a reason, and the seed if not.
    pub(super) fn on_error(&mut self, shard: usize, error: Error) -> Result<(), Error> {
        if is_injected(&error) {
            for moment in Moment::all() {
                if self.is_shard_amid(shard, moment) {
                    self.note(Case::Blow(Blow::Failure, moment));
                }
            }
            self.failed = None;
        } else if self.outside.logbook.mend_reported(&mut self.disk, &error) {
            self.note(Case::Flip(Flip::ReportedWhileRunning));
        } else {
            return Err(error);
        }
        let is_second = matches!(self.health, Health::Failing { .. });
        let steps_left = if is_second { 0 } else { self.rng.u8(..30) };
        self.health = Health::Failing { shard, error, steps_left };
        Ok(())
    }

    fn is_shard_amid(&self, index: usize, moment: Moment) -> bool {
        let shard = &self.shards[index];
        match moment {
            Moment::Starting => shard.phase() == Phase::Starting,
            Moment::Stopping => (Phase::Draining..Phase::Stopped).contains(&shard.phase()),
            Moment::Upkeep(upkeep) => shard.is_amid(upkeep),
            _ => {
                let in_flight = self.outside.around[index].disk_work.iter().map(|it| &it.1);
                in_flight.chain(&self.failed).any(|it| Moment::of(it) == Some(moment))
            }
        }
    }
}

pub(super) fn is_injected(error: &Error) -> bool {
    matches!(error, Error::Io(error) if error.kind() == io::ErrorKind::Other)
}
