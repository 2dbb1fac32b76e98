//! Filling one page with the retained messages that match some filters.

use std::sync::Arc;

use trifurca_model::{Filter, NamespaceId};
use trifurca_storage::Error;

use crate::mesh::{Answer, Caller};
use crate::shard::Shard;
use crate::shard::chores::Pace;
use crate::store::{RetainedBookmark, Stride};

/// What the pages of all shards hold together. Each ends with the message that reaches its share.
const MESSAGES: usize = 1024;
const BYTES: usize = 256 * 1024;

/// A page also ends, perhaps empty, after so many steps. A long walk that finds little then takes
/// turns with the others, and ends with its session.
const STEPS: usize = 2 * MESSAGES;

/// What the scans of one turn share.
pub const TURN_STEPS: usize = 2 * STEPS;

/// Some filters, and how far one shard has come with them.
#[derive(Clone, Debug)]
pub struct Query {
    pub namespace: NamespaceId,
    pub filters: Arc<[Filter]>,
    filter: usize,
    bookmark: RetainedBookmark,
}

impl Query {
    pub fn new(namespace: NamespaceId, filters: Arc<[Filter]>) -> Self {
        Self { namespace, filters, filter: 0, bookmark: RetainedBookmark::default() }
    }

    pub fn is_done(&self) -> bool {
        self.filter == self.filters.len()
    }
}

#[derive(Debug)]
pub struct Page {
    /// Each with the place of its filter, and when it was stored. The message is packed.
    pub found: Vec<(usize, u64, Box<[u8]>)>,
    /// Where the next page starts.
    pub query: Query,
}

#[derive(Debug)]
pub struct Scan {
    caller: Caller,
    page: Page,
    bytes: usize,
    steps: usize,
}

impl Scan {
    pub fn new(caller: Caller, query: Query) -> Self {
        Self { caller, page: Page { found: Vec::new(), query }, bytes: 0, steps: 0 }
    }

    pub fn finish(self) -> (Caller, Answer) {
        (self.caller, Answer::Retained(self.page))
    }
}

impl Shard {
    pub(in crate::shard) fn step_scan(
        &mut self,
        scan: &mut Scan,
        turn_steps: &mut usize,
    ) -> Result<Pace, Error> {
        let shards = usize::from(self.config.shards);
        let (Page { found, query }, store) = (&mut scan.page, &mut self.store);
        while !query.is_done()
            && scan.steps < STEPS
            && found.len() * shards < MESSAGES
            && scan.bytes * shards < BYTES
        {
            if *turn_steps == 0 {
                return Ok(Pace::Busy);
            }
            (*turn_steps, scan.steps) = (*turn_steps - 1, scan.steps + 1);
            let filter = (query.namespace, &query.filters[query.filter]);
            match store.retained.step(
                filter,
                &mut query.bookmark,
                &mut store.lanes,
                self.now.wall_ms,
            )? {
                Stride::Found(stored_at_ms, message) => {
                    scan.bytes += message.len();
                    *turn_steps = turn_steps.saturating_sub(message.len() / 1024);
                    found.push((query.filter, stored_at_ms, message.into()));
                }
                Stride::Skipped => {}
                Stride::Stalled => return Ok(Pace::Waiting),
                Stride::End => {
                    (query.filter, query.bookmark) = (query.filter + 1, Default::default())
                }
            }
        }
        Ok(Pace::Done)
    }
}
