//! Deciding when one publisher sends, and how much.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::board::{Board, Clock};
use super::schedule::Schedule;
use super::stamp::Burst;
use super::tally::Tally;
use super::window::{Acks, Unacknowledged, Window};
use crate::protocol::Publishing;
use crate::settings::Settings;

/// How long after the end a message that was due before it may still go out.
const GRACE_NS: u64 = 100_000_000;

/// What a publisher is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its socket, or nothing because it has finished.
    Socket,
    /// Its consumers, which may be on other threads.
    Consumers,
    /// The time at which its next message is due.
    Until(u64),
}

pub struct Publisher {
    pub codec: Box<dyn Publishing>,
    index: u16,
    topic: u16,
    rank: u16,
    schedule: Option<Schedule>,
    /// How many messages it is to send, if they are counted.
    share: Option<u64>,
    burst_max: u64,
    window: Window,
    /// `None` if the broker does not acknowledge.
    open: Option<Unacknowledged>,
    open_max: u64,
    /// The oldest open message at the last check, and since when it has been that.
    watched: (u64, u64),
    sent: u64,
    is_finished: bool,
}

impl Publisher {
    pub fn new(settings: &Settings, index: u16, codec: Box<dyn Publishing>) -> Self {
        Self {
            index,
            topic: index % settings.topics,
            rank: index / settings.topics,
            schedule: settings
                .rate_per_s
                .map(|rate| Schedule::new(rate, settings.publishers, index)),
            share: settings.share_of(index),
            burst_max: settings.burst_max().into(),
            window: Window::new(settings.window),
            open: settings.publish.is_acknowledged().then(Unacknowledged::default),
            open_max: settings.window.min(codec.unacknowledged_max()).into(),
            watched: (0, 0),
            sent: 0,
            is_finished: false,
            codec,
        }
    }

    /// Writes what is due and allowed to `out`, which is `None` while the socket is busy.
    pub fn publish(
        &mut self,
        now_ns: u64,
        clock: &Clock,
        board: &Board,
        tally: &mut Tally,
        out: Option<&mut Vec<u8>>,
    ) -> Wait {
        if self.is_finished {
            return Wait::Socket;
        }
        let left = self.share.map(|share| share - self.sent);
        let due = match self.schedule {
            Some(schedule) => schedule.due_before(clock.end_ns.min(now_ns + 1)) - self.sent,
            None if now_ns < clock.end_ns => u64::MAX,
            None => 0,
        };
        let due = left.map_or(due, |left| left.min(due));
        let is_over = now_ns >= clock.end_ns && (due == 0 || now_ns >= clock.end_ns + GRACE_NS);
        if is_over || left == Some(0) {
            self.is_finished = true;
            tally.counts.unsent += left.unwrap_or(due);
            board.set_total(self.index.into(), self.sent);
            return Wait::Socket;
        }
        if let (0, Some(schedule)) = (due, self.schedule) {
            return Wait::Until(schedule.time_ns(self.sent));
        }
        let ack_room = self.open_max - self.open.as_ref().map_or(0, Unacknowledged::len);
        let Some(out) = out.filter(|_| ack_room > 0) else { return Wait::Socket };
        let room = self.window.room(self.sent, board.frontier(self.index.into()), now_ns);
        let count = due.min(room).min(ack_room).min(self.burst_max);
        if count == 0 {
            return Wait::Consumers;
        }

        let Self { topic, rank, schedule, sent, .. } = *self;
        let burst = Burst { topic, rank, sequences: sent..sent + count, schedule, now_ns };
        if let Some(open) = &mut self.open {
            open.extend(burst.clone().map(|stamp| stamp.time_ns));
        }
        self.codec.publish(burst, out);
        self.sent += count;
        tally.counts.published += count;
        tally.publishing_ns = now_ns;
        if clock.is_measuring(now_ns) {
            tally.measured_published += count;
        }
        Wait::Socket
    }

    /// Reads the broker's answers, and returns how much of `input` they took.
    pub fn receive(&mut self, input: &[u8], clock: &Clock, tally: &mut Tally) -> Result<usize> {
        let now_ns = clock.now_ns();
        let mut none = Unacknowledged::default();
        let open = self.open.as_mut().unwrap_or(&mut none);
        let is_warm = now_ns >= clock.warm_ns;
        self.codec.receive(input, &mut Acks { open, tally, now_ns, is_warm })
    }

    /// Fails once the same message has been the oldest unacknowledged one for `timeout`.
    pub fn check_acks(&mut self, now_ns: u64, timeout: Duration) -> Result<()> {
        let Some(open) = &self.open else { return Ok(()) };
        if open.len() == 0 || open.oldest() != self.watched.0 {
            self.watched = (open.oldest(), now_ns);
        }
        ensure!(
            Duration::from_nanos(now_ns - self.watched.1) < timeout,
            "the broker has not acknowledged message {} within --timeout {timeout:?}",
            open.oldest()
        );
        Ok(())
    }

    /// How many messages from its first on are all acknowledged, if the broker does that.
    pub fn acknowledged(&self) -> Option<u64> {
        self.open.as_ref().map(Unacknowledged::oldest)
    }

    /// Whether it has stopped publishing and expects no more answers.
    pub fn is_settled(&self) -> bool {
        self.is_finished && self.open.as_ref().is_none_or(|open| open.len() == 0)
    }
}
