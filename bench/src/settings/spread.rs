//! How a publisher deals its messages out to queues, partitions or subtopics.

/// Each of several ways gets a run of consecutive messages in turn. Order holds on each way, so a
/// consumer can tell from a message's sequence number alone what should have come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    ways: u16,
    run: u32,
}

impl Spread {
    pub fn new(ways: Option<u16>, run: u32) -> Self {
        Self { ways: ways.unwrap_or(1), run }
    }

    pub fn ways(self) -> usize {
        self.ways.into()
    }

    /// Which way a message goes, and its number among those that go there.
    #[inline]
    pub fn place(self, sequence: u64) -> (usize, u64) {
        // Dividing would take much of a delivery's time.
        match (u64::from(self.ways), u64::from(self.run)) {
            (1, _) => (0, sequence),
            (ways, 1) => ((sequence % ways) as usize, sequence / ways),
            (ways, run) => {
                let turn = sequence / run;
                ((turn % ways) as usize, turn / ways * run + sequence % run)
            }
        }
    }

    /// How many messages from number `sequence` on make one run.
    pub fn run_from(self, sequence: u64) -> usize {
        let begun = if self.ways == 1 { 0 } else { sequence % u64::from(self.run) };
        (u64::from(self.run) - begun) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_numbers_its_messages_without_gaps() {
        let spread = Spread::new(Some(2), 3);
        let places: Vec<_> = (0..8).map(|sequence| spread.place(sequence)).collect();
        assert_eq!(places, [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (0, 4)]);
    }

    #[test]
    fn a_run_that_was_cut_short_is_finished_only_if_there_is_another_way() {
        assert_eq!([3, 4, 5].map(|it| Spread::new(Some(2), 3).run_from(it)), [3, 2, 1]);
        assert_eq!(Spread::new(None, 3).run_from(4), 3);
    }
}
