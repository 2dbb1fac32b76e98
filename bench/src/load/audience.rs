//! Checking and timing what the consumers of one topic receive.

use anyhow::{Result, bail};

use super::board::{Board, Clock};
use super::sequence::Trail;
use super::stamp::Stamp;
use super::tally::Tally;
use crate::settings::{Settings, Spread};

/// A late message is recognised if it is within this many windows of the latest.
const SPAN_WINDOWS: u64 = 4;
const SPAN_MIN: u64 = 4096;

/// One thread's consumers of one topic.
#[derive(Debug)]
pub struct Audience {
    topic: u16,
    settings: Settings,
    spread: Spread,
    shares_queues: bool,
    /// For each copy of the topic that should arrive, a trail per publisher. A consumer gets a
    /// copy of its own, unless they all share a queue.
    copies: Vec<Box<[Trail]>>,
    /// For each consumer, one past the highest number from each publisher on each way. Order
    /// holds per consumer, even on a shared queue.
    seats: Vec<Box<[u64]>>,
}

impl Audience {
    pub fn new(settings: &Settings, topic: u16) -> Self {
        let (spread, copies, seats) = (settings.spread(), Vec::new(), Vec::new());
        let shares_queues = settings.shares_queues();
        Self { topic, settings: settings.clone(), spread, shares_queues, copies, seats }
    }

    pub fn topic(&self) -> u16 {
        self.topic
    }

    /// Makes room for a consumer, and returns its seat.
    pub fn join(&mut self) -> usize {
        let publishers = self.settings.publishers_of(self.topic).len();
        if self.copies.is_empty() || !self.shares_queues {
            let span = (SPAN_WINDOWS * u64::from(self.settings.window)).max(SPAN_MIN);
            self.copies.push(vec![Trail::new(self.spread.ways(), span); publishers].into());
        }
        self.seats.push(vec![0; publishers * self.spread.ways()].into());
        self.seats.len() - 1
    }

    /// Where the consumer in `seat` puts what it has just read.
    pub fn deliveries<'a>(
        &'a mut self,
        seat: usize,
        clock: &Clock,
        tally: &'a mut Tally,
    ) -> Deliveries<'a> {
        let now_ns = clock.now_ns();
        tally.receiving_ns = now_ns.saturating_sub(clock.warm_ns);
        Deliveries {
            topic: self.topic,
            payload_bytes: self.settings.payload_bytes,
            spread: self.spread,
            trails: &mut self.copies[if self.shares_queues { 0 } else { seat }],
            frontiers: &mut self.seats[seat],
            tally,
            now_ns,
            // In a backlog, latency would only tell a message's place in its queue.
            is_timed: now_ns >= clock.warm_ns && !self.settings.backlog,
            is_measuring: clock.is_measuring(now_ns),
        }
    }

    /// Tells the topic's publishers how far the slowest consumer here has got.
    pub fn report(&self, thread: usize, board: &Board) {
        for (rank, publisher) in self.settings.publishers_of(self.topic).enumerate() {
            if let Some(slowest) = self.copies.iter().map(|copy| copy[rank].passed()).min() {
                board.set_frontier(thread, publisher, slowest);
            }
        }
    }

    /// How many deliveries have not come; `None` until the topic's publishers have finished.
    pub fn missing(&self, board: &Board) -> Option<u64> {
        let of_publisher = |(rank, publisher): (usize, usize)| {
            let total = board.total(publisher)?;
            let missing =
                self.copies.iter().map(|copy| total.saturating_sub(copy[rank].distinct()));
            Some(missing.sum::<u64>())
        };
        self.settings.publishers_of(self.topic).enumerate().map(of_publisher).sum()
    }
}

/// Takes the messages in one piece of a consumer's input.
#[derive(Debug)]
pub struct Deliveries<'a> {
    topic: u16,
    payload_bytes: usize,
    spread: Spread,
    trails: &'a mut [Trail],
    frontiers: &'a mut [u64],
    tally: &'a mut Tally,
    now_ns: u64,
    is_timed: bool,
    is_measuring: bool,
}

impl Deliveries<'_> {
    /// Takes a payload of `size_bytes` that starts with `head`.
    #[inline(always)]
    pub fn accept(&mut self, head: &[u8], size_bytes: usize) -> Result<()> {
        let is_ours = |stamp: &Stamp| {
            size_bytes == self.payload_bytes
                && stamp.topic == self.topic
                && usize::from(stamp.rank) < self.trails.len()
                && stamp.time_ns <= self.now_ns
                && stamp.sequence < u64::MAX
        };
        let Some(stamp) = Stamp::read(head).filter(is_ours) else { return foreign(size_bytes) };
        let (rank, tally) = (usize::from(stamp.rank), &mut *self.tally);
        let (way, number) = self.spread.place(stamp.sequence);
        if !self.trails[rank].observe(way, number) {
            tally.counts.duplicated += 1;
            return Ok(());
        }
        let frontier = &mut self.frontiers[rank * self.spread.ways() + way];
        if number < *frontier {
            tally.counts.reordered += 1;
        } else {
            *frontier = number + 1;
        }
        tally.counts.received += 1;
        tally.measured_received += u64::from(self.is_measuring);
        if self.is_timed {
            tally.end_to_end.record(self.now_ns - stamp.time_ns);
        }
        Ok(())
    }
}

#[cold]
fn foreign(size_bytes: usize) -> Result<()> {
    bail!("got a message of {size_bytes} bytes that this run did not publish to its topic")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Publishes four messages, and returns how many deliveries were lost, duplicated and reordered.
    fn verdict(options: &str, seen: [&[u64]; 2]) -> (u64, u64, u64) {
        let settings = Settings::parse(options).unwrap();
        let (clock, board) = (Clock::start(&settings), Board::new(1, 1));
        let (mut audience, mut tally) = (Audience::new(&settings, 0), Tally::default());
        for sequences in seen {
            let seat = audience.join();
            for &sequence in sequences {
                let mut payload = [0; 64];
                Stamp { topic: 0, rank: 0, sequence, time_ns: 0 }.write(&mut payload);
                audience.deliveries(seat, &clock, &mut tally).accept(&payload, 64).unwrap();
            }
        }
        assert_eq!(audience.missing(&board), None);
        board.set_total(0, 4);
        (audience.missing(&board).unwrap(), tally.counts.duplicated, tally.counts.reordered)
    }

    #[test]
    fn in_a_fan_out_each_consumer_must_get_everything() {
        assert_eq!(verdict("--consumers 2", [&[0, 2, 1, 3, 3], &[0, 2]]), (2, 1, 1));
    }

    #[test]
    fn order_holds_in_each_queue_and_not_between_them() {
        let options = "--consumers 2 --protocol amqp --queues 2";
        assert_eq!(verdict(options, [&[1, 3, 0, 2], &[0, 2, 1, 3]]), (0, 0, 0));
        assert_eq!(verdict(options, [&[2, 1, 0, 3], &[0, 2, 2, 3]]), (1, 1, 1));
    }

    #[test]
    fn order_holds_in_each_partition_and_not_between_them() {
        let options = "--consumers 2 --protocol kafka --partitions 2 --batch 2";
        assert_eq!(verdict(options, [&[2, 3, 0, 1], &[0, 2, 1, 3]]), (0, 0, 0));
        assert_eq!(verdict(options, [&[1, 0, 2, 3], &[2, 2, 0, 1]]), (1, 1, 1));
    }

    #[test]
    fn on_a_shared_queue_each_message_must_come_once() {
        let options = "--consumers 2 --protocol amqp --shared-queue";
        assert_eq!(verdict(options, [&[1, 3], &[0, 2]]), (0, 0, 0));
        assert_eq!(verdict(options, [&[1, 3], &[0, 1]]), (1, 1, 0));
    }
}
