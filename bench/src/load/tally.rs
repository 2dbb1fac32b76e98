//! What a thread counts and times.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const SIGNIFICANT_DIGITS: u8 = 3;
/// Longer than any run.
const LATENCY_MAX_NS: u64 = 1 << 51;

/// Counts over the whole run, warm-up and drain included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub published: u64,
    pub acknowledged: u64,
    /// Deliveries, not counting duplicates.
    pub received: u64,
    /// Deliveries that should have come and did not.
    pub lost: u64,
    pub duplicated: u64,
    /// Deliveries that came after a later one from the same publisher.
    pub reordered: u64,
    /// Messages that were due, by the rate or the count, and never sent.
    pub unsent: u64,
}

/// Records latencies. A batch of messages shares one, so equal values are recorded together.
#[derive(Debug)]
pub struct Recorder {
    histogram: Histogram<u64>,
    latency_ns: u64,
    repeats: u64,
}

impl Default for Recorder {
    fn default() -> Self {
        let histogram = Histogram::new_with_max(LATENCY_MAX_NS, SIGNIFICANT_DIGITS)
            .expect("the bounds are valid");
        Self { histogram, latency_ns: 0, repeats: 0 }
    }
}

impl Recorder {
    #[inline]
    pub fn record(&mut self, latency_ns: u64) {
        if latency_ns != self.latency_ns {
            self.flush();
            self.latency_ns = latency_ns;
        }
        self.repeats += 1;
    }

    pub fn finish(mut self) -> Histogram<u64> {
        self.flush();
        self.histogram
    }

    fn flush(&mut self) {
        if self.repeats > 0 {
            self.histogram.saturating_record_n(self.latency_ns, std::mem::take(&mut self.repeats));
        }
    }

    fn absorb(&mut self, other: Self) {
        self.histogram.add(other.finish()).expect("the bounds are the same");
    }
}

/// The measurements of one thread, or of all.
#[derive(Debug, Default)]
pub struct Tally {
    pub counts: Counts,
    /// Published between the end of the warm-up and the end of the run.
    pub measured_published: u64,
    /// Received in that time.
    pub measured_received: u64,
    /// The share of that time that went on turns with work to do; of several threads, the most.
    pub busy_fraction: f64,
    /// From the start of the run to the latest publish or acknowledgement.
    pub publishing_ns: u64,
    /// From the end of the warm-up, or the start of a backlog's drain, to the latest delivery.
    pub receiving_ns: u64,
    pub end_to_end: Recorder,
    pub acknowledgement: Recorder,
}

impl Tally {
    /// Adds the measurements of another thread, or of another phase.
    pub fn absorb(&mut self, other: Self) {
        let Counts { published, acknowledged, received, lost, duplicated, reordered, unsent } =
            other.counts;
        self.counts.published += published;
        self.counts.acknowledged += acknowledged;
        self.counts.received += received;
        self.counts.lost += lost;
        self.counts.duplicated += duplicated;
        self.counts.reordered += reordered;
        self.counts.unsent += unsent;
        self.measured_published += other.measured_published;
        self.measured_received += other.measured_received;
        self.busy_fraction = self.busy_fraction.max(other.busy_fraction);
        self.publishing_ns = self.publishing_ns.max(other.publishing_ns);
        self.receiving_ns = self.receiving_ns.max(other.receiving_ns);
        self.end_to_end.absorb(other.end_to_end);
        self.acknowledgement.absorb(other.acknowledgement);
    }
}
