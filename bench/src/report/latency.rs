//! A latency histogram, and its form in a result file.

use anyhow::{Context, Error, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};
use serde::{Deserialize, Serialize};

/// The rows of a percentile table.
pub const PERCENTILES: [(&str, f64); 8] = [
    ("min", 0.0),
    ("p50", 0.5),
    ("p90", 0.9),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("p99.99", 0.9999),
    ("p99.999", 0.99999),
    ("max", 1.0),
];

/// The V2 encoding's header. Its second field of four bytes is the size of the rest.
const HEADER_BYTES: usize = 40;

/// Latencies in nanoseconds; at least one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub struct Latency(Histogram<u64>);

impl Latency {
    pub fn new(histogram: Histogram<u64>) -> Option<Self> {
        (!histogram.is_empty()).then_some(Self(histogram))
    }

    pub fn samples(&self) -> u64 {
        self.0.len()
    }

    pub fn at_ns(&self, quantile: f64) -> u64 {
        self.0.value_at_quantile(quantile)
    }
}

/// Only the histogram is read back. The rest spares other programs from decoding it.
#[derive(Serialize, Deserialize)]
struct Saved {
    samples: u64,
    percentiles_ns: serde_json::Map<String, serde_json::Value>,
    hdr_v2_base64: String,
}

impl From<Latency> for Saved {
    fn from(latency: Latency) -> Self {
        let mut bytes = Vec::new();
        V2Serializer::new().serialize(&latency.0, &mut bytes).expect("the counts fit in 63 bits");
        let entry = |(name, quantile): (&str, f64)| (name.into(), latency.at_ns(quantile).into());
        Self {
            samples: latency.samples(),
            percentiles_ns: PERCENTILES.into_iter().map(entry).collect(),
            hdr_v2_base64: BASE64_STANDARD.encode(bytes),
        }
    }
}

impl TryFrom<Saved> for Latency {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        const DAMAGED: &str = "a histogram is damaged";
        let bytes = BASE64_STANDARD.decode(saved.hdr_v2_base64).context(DAMAGED)?;
        // The decoder would reserve whatever size the header claims.
        let (header, counts) = bytes.split_at_checked(HEADER_BYTES).context(DAMAGED)?;
        ensure!(header[4..8] == (counts.len() as u32).to_be_bytes(), DAMAGED);
        let histogram = Deserializer::new().deserialize(&mut &bytes[..]).context(DAMAGED)?;
        Self::new(histogram).filter(|latency| latency.samples() == saved.samples).context(DAMAGED)
    }
}
