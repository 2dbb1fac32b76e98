//! The live progress line, which is drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use super::board::{Board, Clock};
use crate::report::format::grouped;
use crate::settings::Settings;

const REFRESH_NS: u64 = 250_000_000;

/// What the bar follows.
#[derive(Clone, Copy)]
pub enum Goal {
    Time,
    /// This many messages, while nobody consumes.
    Published(u64),
    Received(u64),
}

impl Goal {
    /// For a run's last phase.
    pub fn of_run(settings: &Settings) -> Self {
        match settings.consumers {
            0 => settings.messages.map_or(Self::Time, Self::Published),
            _ => settings.deliveries().map_or(Self::Time, Self::Received),
        }
    }
}

pub struct Progress {
    goal: Goal,
    bar: ProgressBar,
    clock: Clock,
    shown_ns: u64,
    shown_counts: (u64, u64),
}

impl Progress {
    pub fn new(clock: Clock, goal: Goal) -> Self {
        let style = ProgressStyle::with_template("{prefix:10} {bar:20.cyan/dim} {wide_msg}")
            .expect("the template is valid")
            .progress_chars("━╸─");
        let length = match goal {
            Goal::Time => clock.end_ns,
            Goal::Published(count) | Goal::Received(count) => count,
        };
        let bar = ProgressBar::new(length).with_style(style);
        Self { goal, bar, clock, shown_ns: clock.now_ns(), shown_counts: (0, 0) }
    }

    pub fn update(&mut self, board: &Board) {
        let now_ns = self.clock.now_ns();
        if now_ns - self.shown_ns < REFRESH_NS {
            return;
        }
        let counts = board.progress();
        let elapsed_s = (now_ns - self.shown_ns) as f64 / 1e9;
        let rate = |count: u64| grouped((count as f64 / elapsed_s) as u64);
        let (activity, position) = match self.goal {
            Goal::Published(_) => ("filling", counts.0),
            Goal::Received(_) => ("receiving", counts.1),
            Goal::Time if now_ns < self.clock.warm_ns => ("warming up", now_ns),
            Goal::Time if now_ns < self.clock.end_ns => ("measuring", now_ns),
            Goal::Time => ("draining", self.clock.end_ns),
        };
        self.bar.set_prefix(activity);
        self.bar.set_position(position);
        self.bar.set_message(format!(
            "{}/s published, {}/s received",
            rate(counts.0 - self.shown_counts.0),
            rate(counts.1 - self.shown_counts.1)
        ));
        (self.shown_ns, self.shown_counts) = (now_ns, counts);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
