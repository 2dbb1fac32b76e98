//! Appending to a journal and sealing its commits. Each write is reported done, and never made.

use std::hint::black_box;

use anyhow::{Result, ensure};
use trifurca_engine::Sizes;
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{Journal, JournalConfig, Output};

use crate::{PAYLOAD_BYTES, sample};

pub fn run() -> Result<()> {
    for (record_bytes, records) in [(PAYLOAD_BYTES, 1), (PAYLOAD_BYTES, 1000), (1024, 1000)] {
        let Sizes { segment_bytes, cache_bytes, .. } = Sizes::default();
        let config = JournalConfig { directory: "lane".into(), segment_bytes, cache_bytes };
        let mut journal = Journal::open(&mut SimDisk::new(1), config, 1, |_, _| Ok(()))?;
        let record = vec![0; record_bytes];
        let label = format!("a record of {record_bytes} bytes, {records} in a commit");
        sample::time(&label, records, || {
            for _ in 0..records {
                journal.append(|out| out.extend_from_slice(black_box(&record)));
            }
            while let Some((ticket, operation)) = journal.poll_disk() {
                black_box(operation);
                journal.on_disk(ticket, Output::Done);
            }
            ensure!(journal.is_settled(), "the commit was not written");
            if journal.take_reclaim_hint() {
                journal.reclaim();
            }
            Ok(())
        })?;
    }
    Ok(())
}
