//! What befalls one run of the broker: when a bit flips, when the clock jumps, and how it ends.

use std::ops::Range;

use trifurca_engine::{Shortage, Sizes};
use trifurca_storage::sim::{Failure, SimDisk};

use crate::stage::{Stage, Story};
use crate::tally::Case;
use crate::world::{Blow, Moment, SIZES};
use crate::{Outcome, backup};

/// How long a run goes on for the moment that its blow is aimed at, or for an operation to fail.
const PATIENCE_STEPS: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Timing {
    AtOnce,
    Amid(Moment),
    WhileStopping,
    AfterStopping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rot {
    None,
    AtStep(usize),
    AtRest,
}

#[derive(Debug)]
pub struct Fate {
    /// Of traffic, before its end is near.
    steps: usize,
    timing: Timing,
    blow: Blow,
    /// One flip at most. Two could hit a commit and the one that vouches for it.
    rot: Rot,
    /// The step at which the wall clock jumps, and how far.
    jump: Option<(usize, i64)>,
    /// The steps during which the disk is short of space.
    shortage: Option<(Range<usize>, Shortage)>,
    /// It ends with a backup instead of the blow, unless that is given up.
    is_backed_up: bool,
}

impl Fate {
    /// A seed that `has_backups` has no flips, since those would be copied.
    pub fn draw<S: Story>(stage: &mut Stage, has_backups: bool) -> Self {
        let length = match stage.rng.u8(..32) {
            // It ends while the broker still makes up for the crash before.
            0..8 => 1..100,
            8 => 1000..4000,
            _ => 150..900,
        };
        let steps = stage.rng.usize(length);
        let timing = match stage.rng.u8(..12) {
            0..3 => Timing::AtOnce,
            3..7 => Timing::Amid(stage.pick(&Moment::PASSING)),
            7..10 => S::CLIMAX.map_or(Timing::AtOnce, |it| Timing::Amid(Moment::Upkeep(it))),
            10 => Timing::WhileStopping,
            _ => Timing::AfterStopping,
        };
        let blow = stage.pick(&[Blow::PowerCut, Blow::PowerCut, Blow::Kill, Blow::Failure]);
        let rot = match stage.rng.u8(..8) {
            _ if has_backups => Rot::None,
            0 => Rot::AtStep(stage.rng.usize(..steps)),
            1 => Rot::AtRest,
            _ => Rot::None,
        };
        let most_ms = stage.pick(&[50, 2000, S::LONGEST_JUMP_MS]);
        let jump = (stage.rng.usize(..steps), stage.rng.i64(-most_ms..=most_ms));
        let jump = stage.one_in(6).then_some(jump);
        let room_bytes = stage.pick(&[0, 8, 1000]) * u64::from(SIZES.segment_bytes);
        let (first, is_full) = (stage.rng.usize(..steps), stage.rng.bool());
        let shortage =
            (first..stage.rng.usize(first + 1..=steps), Shortage { room_bytes, is_full });
        let shortage = stage.one_in(6).then_some(shortage);
        let is_backed_up = has_backups && stage.rng.bool();
        Self { steps, timing, blow, rot, jump, shortage, is_backed_up }
    }

    /// Runs the story until the broker's end has come, and returns the backup if it has taken one.
    pub fn play(&self, stage: &mut Stage, story: &mut impl Story) -> Outcome<Option<SimDisk>> {
        self.run(stage, story)?;
        if self.is_backed_up {
            return backup::take(stage, story);
        }
        self.end(stage, story).map(|()| None)
    }

    fn run(&self, stage: &mut Stage, story: &mut impl Story) -> Outcome {
        story.connect(stage)?;
        for step in 0..self.steps {
            if self.rot == Rot::AtStep(step) {
                stage.world.flip_bit();
            }
            if let Some((_, by_ms)) = self.jump.filter(|jump| jump.0 == step) {
                stage.world.set_clock(by_ms);
            }
            if let Some((steps, shortage)) = &self.shortage {
                stage.world.set_shortage(steps.contains(&step).then_some(*shortage));
            }
            stage.beat(story)?;
        }
        if let Timing::Amid(moment) = self.timing {
            for _ in 0..PATIENCE_STEPS {
                // Not always at its very start.
                if stage.world.is_amid(moment) && stage.one_in(3) {
                    break;
                }
                stage.beat(story)?;
            }
        }
        Ok(())
    }

    fn end(&self, stage: &mut Stage, story: &mut impl Story) -> Outcome {
        if self.blow == Blow::Failure {
            let failure = self.failure(stage);
            stage.world.doom(failure);
        }
        match self.timing {
            Timing::WhileStopping | Timing::AfterStopping => {
                let stopped = self.stop(stage);
                story.listen(stage).and(stopped)
            }
            _ if self.blow == Blow::Failure => {
                (0..PATIENCE_STEPS).try_for_each(|_| stage.beat(story))
            }
            _ => Ok(()),
        }
    }

    /// The next broker has any number of shards. Its segments are often smaller, unless it `is_last`.
    pub fn restart(&self, stage: Stage, backup: Option<SimDisk>, is_last: bool) -> Outcome<Stage> {
        let Stage { mut world, mut rng } = stage;
        let shrinkage = if is_last { 1 } else { [1, 2, 4, 4][rng.usize(..4)] };
        let sizes = Sizes { segment_bytes: SIZES.segment_bytes / shrinkage, ..SIZES };
        let cut_power = self.blow == Blow::PowerCut || (world.has_exited() && rng.u8(..5) == 0);
        world.note(Case::Restart);
        let shape = (rng.u16(1..=4), sizes);
        let world = match backup {
            Some(copy) => world.restore(copy, shape)?,
            None => world.restart(cut_power, self.rot == Rot::AtRest, shape)?,
        };
        Ok(Stage { world, rng })
    }

    fn failure(&self, stage: &mut Stage) -> Failure {
        use Failure::*;
        match self.timing {
            Timing::Amid(Moment::Creating | Moment::Renaming | Moment::Removing) => Naming,
            _ => stage.pick(&[Read, Write, Write, Sync, Sync, Sync]),
        }
    }

    fn stop(&self, stage: &mut Stage) -> Outcome {
        if self.timing == Timing::WhileStopping {
            stage.world.signal()?;
            return Ok((0..stage.rng.usize(..60)).try_for_each(|_| stage.world.step())?);
        }
        stage.world.stop()?;
        stage.world.note(Case::CleanStop);
        Ok(())
    }
}
