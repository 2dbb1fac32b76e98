//! How often each fault and each situation has come up. A check on what never happens is empty.

use std::fmt;

use trifurca_storage::sim::{Failure, Loss};

use crate::world::{Blow, Moment};

const BLOWS: [Blow; 3] = [Blow::PowerCut, Blow::Kill, Blow::Failure];

/// What is done with a bit, and what comes of it. The flips that are not reported have no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flip {
    AtRest,
    WhileRunning,
    ReportedAtStart,
    ReportedWhileRunning,
    ReportedInAudit,
    /// It lay in a last commit with records at a start, and so was taken back.
    Unvouched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Blow(Blow, Moment),
    Failure(Failure),
    Loss(Loss),
    Flip(Flip),
    ClockBack,
    ClockForward,
    Restart,
    CleanStop,
    /// The next broker has started from a backup.
    Backup,
    BackupGivenUp,
    /// The disk has been short of space for a while.
    Shortage,
    /// One of the things that the named story is about.
    Story(&'static str, &'static str),
}

/// In the order of their first mention.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(Vec<(Case, usize)>);

impl Tally {
    /// With a zero for each fault that a set of seeds must hit.
    pub fn of_all_faults() -> Self {
        use Flip::*;
        let blows = Moment::all().flat_map(|moment| BLOWS.map(|blow| Case::Blow(blow, moment)));
        let flips = [AtRest, WhileRunning, ReportedAtStart, ReportedWhileRunning, Unvouched];
        let cases = (blows.chain(Failure::ALL.map(Case::Failure)))
            .chain(Loss::ALL.map(Case::Loss))
            .chain(flips.map(Case::Flip))
            .chain([Case::ClockBack, Case::ClockForward, Case::Restart, Case::CleanStop])
            .chain([Case::Backup, Case::BackupGivenUp, Case::Shortage]);
        Self(cases.map(|case| (case, 0)).collect())
    }

    pub fn note(&mut self, case: Case) {
        self.add(case, 1);
    }

    pub fn add(&mut self, case: Case, count: usize) {
        match self.0.iter_mut().find(|it| it.0 == case) {
            Some((_, sum)) => *sum += count,
            None => self.0.push((case, count)),
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(case, count)| self.add(case, count));
    }

    pub fn never_hit(&self) -> impl Iterator<Item = Case> {
        self.0.iter().filter(|it| it.1 == 0).map(|it| it.0)
    }

    /// Whether more seeds of `story` could hit something new. One kind of blow does for a moment.
    pub fn wants_more_of(&self, story: &str) -> bool {
        self.never_hit().any(|case| match case {
            Case::Blow(_, moment) => {
                BLOWS.iter().all(|&it| self.count(Case::Blow(it, moment)) == 0)
            }
            Case::Story(name, _) => name == story,
            _ => true,
        })
    }

    fn count(&self, case: Case) -> usize {
        self.0.iter().find(|it| it.0 == case).map_or(0, |it| it.1)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:24}{:>12}{:>12}{:>12}",
            "In the middle of", "power cuts", "kills", "failures"
        )?;
        for moment in Moment::all() {
            let name = match moment {
                Moment::Upkeep(upkeep) => format!("{upkeep:?}"),
                other => format!("{other:?}"),
            };
            let [cuts, kills, failures] = BLOWS.map(|blow| self.count(Case::Blow(blow, moment)));
            writeln!(f, "  {name:22}{cuts:12}{kills:12}{failures:12}")?;
        }
        let mut lines: Vec<_> = (self.0.iter())
            .filter_map(|&(case, count)| match case {
                Case::Blow(..) => None,
                Case::Failure(it) => Some(((0, "Failed operations"), format!("{it:?}"), count)),
                Case::Loss(it) => Some(((1, "Lost to power cuts"), format!("{it:?}"), count)),
                Case::Flip(it) => Some(((2, "Flipped bits"), format!("{it:?}"), count)),
                Case::Story(story, what) => Some(((4, story), what.into(), count)),
                other => Some(((3, "Other events"), format!("{other:?}"), count)),
            })
            .collect();
        lines.sort();
        for section in lines.chunk_by(|a, b| a.0 == b.0) {
            writeln!(f, "{}", section[0].0.1)?;
            section.iter().try_for_each(|(_, name, count)| writeln!(f, "  {name:46}{count:12}"))?;
        }
        Ok(())
    }
}
