//! Which of a thread's clients have something to do, so that a turn need not look at the others.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// Numbers below a limit, each at most once, in the order in which they were added.
#[derive(Debug)]
pub struct Agenda {
    queue: VecDeque<usize>,
    is_queued: Box<[bool]>,
}

impl Agenda {
    /// Starts with all the numbers below `limit`.
    pub fn full(limit: usize) -> Self {
        Self { queue: (0..limit).collect(), is_queued: vec![true; limit].into() }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    #[inline]
    pub fn add(&mut self, number: usize) {
        if !std::mem::replace(&mut self.is_queued[number], true) {
            self.queue.push_back(number);
        }
    }

    #[inline]
    pub fn take(&mut self) -> Option<usize> {
        self.queue.pop_front().inspect(|&number| self.is_queued[number] = false)
    }
}

/// The times at which numbers are to go on an [`Agenda`].
#[derive(Debug)]
pub struct Alarms {
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    /// Each number's latest alarm. It is asked for again at every look until it rings.
    latest_ns: Box<[Option<u64>]>,
}

impl Alarms {
    pub fn new(limit: usize) -> Self {
        Self { heap: BinaryHeap::new(), latest_ns: vec![None; limit].into() }
    }

    /// `time_ns` must be later than the last [`ring`](Self::ring).
    pub fn set(&mut self, number: usize, time_ns: u64) {
        if self.latest_ns[number].replace(time_ns) != Some(time_ns) {
            self.heap.push(Reverse((time_ns, number)));
        }
    }

    pub fn next_ns(&self) -> Option<u64> {
        self.heap.peek().map(|&Reverse((time_ns, _))| time_ns)
    }

    /// Adds the numbers whose time has come to `agenda`.
    pub fn ring(&mut self, now_ns: u64, agenda: &mut Agenda) {
        while let Some(&Reverse((time_ns, number))) = self.heap.peek()
            && time_ns <= now_ns
        {
            self.heap.pop();
            agenda.add(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(agenda: &mut Agenda) -> Vec<usize> {
        std::iter::from_fn(|| agenda.take()).collect()
    }

    #[test]
    fn a_number_is_on_the_agenda_once_until_it_is_taken() {
        let mut agenda = Agenda::full(3);
        assert_eq!(agenda.take(), Some(0));
        [2, 0, 0].into_iter().for_each(|number| agenda.add(number));
        assert_eq!(take_all(&mut agenda), [1, 2, 0]);
    }

    #[test]
    fn alarms_ring_by_time_and_do_not_pile_up() {
        let (mut agenda, mut alarms) = (Agenda::full(3), Alarms::new(3));
        take_all(&mut agenda);
        for (number, time_ns) in [(0, 30), (1, 20), (2, 10), (0, 30)] {
            alarms.set(number, time_ns);
        }
        alarms.ring(20, &mut agenda);
        assert_eq!(take_all(&mut agenda), [2, 1]);
        assert_eq!((alarms.next_ns(), alarms.heap.len()), (Some(30), 1));
    }
}
