//! A set of numbers that mostly come in runs, such as sequence numbers and offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each run's first number, by its end. No two touch.
#[derive(Debug, Default)]
pub struct Runs(BTreeMap<u64, u64>);

impl Runs {
    pub fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&its_end, &its_start)) = self.0.range(start..).next()
            && its_start <= end
        {
            self.0.remove(&its_end);
            (start, end) = (start.min(its_start), end.max(its_end));
        }
        self.0.insert(end, start);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        for run in Vec::from_iter(self.overlapping(range.clone())) {
            self.0.remove(&run.end);
            self.insert(run.start..range.start);
            self.insert(range.end..run.end);
        }
    }

    pub fn contains(&self, number: u64) -> bool {
        self.count(number..number.saturating_add(1)) == 1
    }

    /// How many it has in `range`.
    pub fn count(&self, range: Range<u64>) -> u64 {
        let Range { start, end } = range;
        self.overlapping(range).map(|run| run.end.min(end) - run.start.max(start)).sum()
    }

    /// The runs in `range` that it has not.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut next) = (Vec::new(), range.start);
        for run in self.overlapping(range.clone()).chain(std::iter::once(range.end..range.end)) {
            gaps.extend((next < run.start).then_some(next..run.start));
            next = run.end;
        }
        gaps
    }

    fn overlapping(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = self.0.range(start.saturating_add(1)..).map(|(&end, &start)| start..end);
        later.take_while(move |run| start < end && run.start < end)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_behaves_as_a_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut runs, mut model) = (Runs::default(), BTreeSet::new());
        for _ in 0..5000 {
            let [changed, asked] = [10, 60].map(|most| {
                let start = rng.u64(..200);
                start..start + rng.u64(..most)
            });
            if rng.bool() {
                runs.insert(changed.clone());
                model.extend(changed);
            } else {
                runs.remove(changed.clone());
                model.retain(|number| !changed.contains(number));
            }
            assert_eq!(runs.count(asked.clone()), model.range(asked.clone()).count() as u64);
            let missing = asked.clone().filter(|number| !model.contains(number));
            assert!(runs.gaps(asked).into_iter().flatten().eq(missing));
        }
    }
}
