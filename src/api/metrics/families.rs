//! Writing families of metrics whose values are already known.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;
use trifurca_model::Latencies;

/// One family over things of type `T`: its type, name and help, and how a thing's value is read.
pub type Family<T> = (MetricType, &'static str, &'static str, fn(&T) -> u64);

pub struct Families<'a>(pub DescriptorEncoder<'a>);

impl Families<'_> {
    /// Writes each of `families` with a series for each of `things`.
    pub fn table<L: EncodeLabelSet, T>(
        &mut self,
        families: &[Family<T>],
        things: &[(L, &T)],
    ) -> fmt::Result {
        families.iter().try_for_each(|&(kind, name, help, read)| {
            self.family(kind, name, help, things.iter().map(|(labels, it)| (labels, read(it))))
        })
    }

    /// Writes a family of counters or of gauges. A counter's name gains `_total`.
    pub fn family<'l, L: EncodeLabelSet + 'l>(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (&'l L, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| {
            let mut metric = family.encode_family(labels)?;
            match kind {
                MetricType::Counter => metric.encode_counter::<NoLabelSet, _, u64>(&value, None),
                // The encoder fails on more, and a quota may be set to anything.
                _ => metric.encode_gauge(&value.min(i64::MAX as u64)),
            }
        })
    }

    /// Writes a family of counters of time, from nanoseconds.
    pub fn seconds<'l, L: EncodeLabelSet + 'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (&'l L, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, time_ns)| {
            let time_s = time_ns as f64 / 1e9;
            family.encode_family(labels)?.encode_counter::<NoLabelSet, _, u64>(&time_s, None)
        })
    }

    pub fn histograms<'l, L: EncodeLabelSet + 'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (&'l L, Latencies)>,
    ) -> fmt::Result {
        let bounds_s = Latencies::BOUNDS_US.map(|bound_us| bound_us as f64 / 1e6);
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.into_iter().try_for_each(|(labels, Latencies { counts, sum_ns })| {
            let buckets: Vec<_> = bounds_s.into_iter().chain([f64::INFINITY]).zip(counts).collect();
            let (sum_s, count) = (sum_ns as f64 / 1e9, counts.iter().sum());
            family
                .encode_family(labels)?
                .encode_histogram::<NoLabelSet>(sum_s, count, &buckets, None)
        })
    }
}
