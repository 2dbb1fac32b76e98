//! Validating a produced batch: its checksum, its compression and each record's framing.

use std::hint::black_box;

use anyhow::Result;
use trifurca_kafka::batch::{Batch, Builder, Compression};
use trifurca_model::limits::INFLATED_BATCH_BYTES;

use crate::{PAYLOAD_BYTES, sample};

const RECORDS: usize = 200;

pub fn run() -> Result<()> {
    for compression in Compression::ALL {
        let (bytes, mut inflated) = (produce(compression), Vec::new());
        let label = format!("a record in a batch of {RECORDS}, compression {compression:?}");
        sample::time(&label, RECORDS, || {
            let (batch, _) = Batch::split_first(black_box(&bytes))?;
            black_box(batch.validate(&mut inflated, INFLATED_BATCH_BYTES)?);
            Ok(())
        })?;
    }
    Ok(())
}

/// Half of each value is random, so that the codecs have both literals and matches to decode.
fn produce(compression: Compression) -> Vec<u8> {
    let (mut builder, mut rng) = (Builder::default(), fastrand::Rng::with_seed(1));
    let (mut value, mut bytes) = ([0; PAYLOAD_BYTES], Vec::new());
    for timestamp_ms in 0..RECORDS as i64 {
        rng.fill(&mut value[..PAYLOAD_BYTES / 2]);
        builder.push(timestamp_ms, None, Some(&value), &[]);
    }
    builder.finish_with(None, compression, &mut bytes);
    bytes
}
