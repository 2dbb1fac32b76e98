//! The live progress line, which is drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use super::board::{Board, Clock};
use crate::report::format::grouped;

const REFRESH_NS: u64 = 250_000_000;

pub struct Progress {
    bar: ProgressBar,
    clock: Clock,
    shown_ns: u64,
    shown_counts: (u64, u64),
}

impl Progress {
    pub fn new(clock: Clock) -> Self {
        let style = ProgressStyle::with_template("{prefix:10} {bar:20.cyan/dim} {wide_msg}")
            .expect("the template is valid")
            .progress_chars("━╸─");
        let bar = ProgressBar::new(clock.end_ns).with_style(style);
        Self { bar, clock, shown_ns: 0, shown_counts: (0, 0) }
    }

    pub fn update(&mut self, board: &Board) {
        let now_ns = self.clock.now_ns();
        if now_ns - self.shown_ns < REFRESH_NS {
            return;
        }
        let counts = board.progress();
        let elapsed_s = (now_ns - self.shown_ns) as f64 / 1e9;
        let rate = |count: u64| grouped((count as f64 / elapsed_s) as u64);
        self.bar.set_prefix(match now_ns {
            _ if now_ns < self.clock.warm_ns => "warming up",
            _ if now_ns < self.clock.end_ns => "measuring",
            _ => "draining",
        });
        self.bar.set_position(now_ns.min(self.clock.end_ns));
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
