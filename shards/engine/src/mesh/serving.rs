//! Whether a shard's consumers may be served now, and the lines of those who wait to serve them.
//!
//! Credit alone would let one large message for a thousand consumers be copied for all at once. So
//! a batch carries only so much for consumers, and a shard whose clients have too much to read says
//! so. It turns large servings away first, or those who stall on them would hold up everybody.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::ShardId;

use super::Outbox;

/// How much a shard's clients have yet to read, against its budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Crowding {
    #[default]
    None,
    /// It takes no large serving.
    Crowded,
    /// It takes none at all.
    Full,
}

/// Each has its own share of a batch, so that neither can starve the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Server {
    Queue,
    Stream,
}

/// A message or an answer that is ready for a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serving {
    pub(super) is_large: bool,
    pub(super) to: ShardId,
    pub(super) server: Server,
}

/// Who waits with which serving. No line is empty.
#[derive(Debug)]
pub(crate) struct Lines<T> {
    lines: BTreeMap<Serving, VecDeque<T>>,
    is_newests_turn: bool,
}

impl<T> Default for Lines<T> {
    fn default() -> Self {
        Self { lines: BTreeMap::new(), is_newests_turn: false }
    }
}

impl<T> Lines<T> {
    pub fn join(&mut self, serving: Serving, waiter: T) {
        self.lines.entry(serving).or_default().push_back(waiter);
    }

    pub fn can_move(&self, outbox: &Outbox) -> bool {
        self.lines.keys().any(|&serving| outbox.can_serve(serving))
    }

    /// The next that may go on. A line for large servings can be a crowd of clients that will stall
    /// one after another, so it is served from both ends by turns.
    pub fn next(&mut self, outbox: &Outbox) -> Option<(Serving, T)> {
        let can_move = |(serving, _): &(&Serving, _)| outbox.can_serve(**serving);
        let (&serving, line) = self.lines.iter_mut().find(can_move)?;
        self.is_newests_turn ^= serving.is_large;
        let is_newests_turn = serving.is_large && self.is_newests_turn;
        let waiter = if is_newests_turn { line.pop_back() } else { line.pop_front() };
        if line.is_empty() {
            self.lines.remove(&serving);
        }
        Some((serving, waiter.expect("no line is empty")))
    }
}
