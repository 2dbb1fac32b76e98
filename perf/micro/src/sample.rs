//! Timing a piece of work, and printing figures.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

const SAMPLES: usize = 9;

/// A sample repeats the work as often as it takes to last at least this long.
const SAMPLE_TIME: Duration = Duration::from_millis(25);

/// Prints what one operation costs, where each call of `work` does `operations` of them.
pub fn time(label: &str, operations: usize, mut work: impl FnMut() -> Result<()>) -> Result<()> {
    let mut repeat = |calls: usize| {
        let began_at = Instant::now();
        (0..calls).try_for_each(|_| work()).map(|()| began_at.elapsed())
    };
    // This is the warm-up too.
    let mut calls = 1;
    while repeat(calls)? < SAMPLE_TIME {
        calls *= 2;
    }
    let each = |total: f64| total / (calls * operations) as f64;
    let (mut times_ns, mut allocations) = (Vec::new(), 0);
    for _ in 0..SAMPLES {
        let (elapsed, heap) = with_heap_use(|| repeat(calls));
        times_ns.push(each(elapsed?.as_nanos() as f64));
        allocations += heap.count_total;
    }
    let allocations = each(allocations as f64) / SAMPLES as f64;
    print(label, format_args!("{:.1} ns, {allocations:.2} allocations", Spread::of(times_ns)));
    Ok(())
}

/// The result of `work`, and what this thread has allocated for it.
pub fn with_heap_use<T>(work: impl FnOnce() -> T) -> (T, allocation_counter::AllocationInfo) {
    let mut result = None;
    let heap = allocation_counter::measure(|| result = Some(work()));
    (result.expect("the work has been done"), heap)
}

pub fn print(label: &str, figure: impl fmt::Display) {
    println!("  {label:<56}{figure}");
}

/// The median of some samples, and their range.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted = Vec::from_iter(samples);
        sorted.sort_by(f64::total_cmp);
        Self { median: sorted[sorted.len() / 2], least: sorted[0], most: sorted[sorted.len() - 1] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, least, most }, digits) = (self, f.precision().unwrap_or(2));
        write!(f, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}
