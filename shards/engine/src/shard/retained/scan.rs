//! Filling one page with the retained messages that match some filters, a step in each turn.

use std::sync::Arc;

use trifurca_model::{Filter, NamespaceId};
use trifurca_storage::Error;

use crate::mesh::{Answer, Caller};
use crate::shard::Shard;
use crate::shard::chores::{Budget, Pace};
use crate::store::{RetainedBookmark, Stride};

/// What the pages of all shards hold together. Each ends with the message that reaches its share.
const MESSAGES: usize = 1024;
const BYTES: usize = 256 * 1024;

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
}

impl Scan {
    pub fn new(caller: Caller, query: Query) -> Self {
        Self { caller, page: Page { found: Vec::new(), query }, bytes: 0 }
    }

    pub fn finish(self) -> (Caller, Answer) {
        (self.caller, Answer::Retained(self.page))
    }
}

impl Shard {
    pub(in crate::shard) fn step_scan(&mut self, scan: &mut Scan) -> Result<Pace, Error> {
        let (mut budget, shards) = (Budget::new(), usize::from(self.config.shards));
        let (Page { found, query }, store) = (&mut scan.page, &mut self.store);
        while !query.is_done() && found.len() * shards < MESSAGES && scan.bytes * shards < BYTES {
            if budget.is_spent() {
                return Ok(Pace::Busy);
            }
            budget.spend(0);
            let filter = (query.namespace, &query.filters[query.filter]);
            match store.retained.step(
                filter,
                &mut query.bookmark,
                &mut store.lanes,
                self.now.wall_ms,
            )? {
                Stride::Found(stored_at_ms, message) => {
                    scan.bytes += message.len();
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
