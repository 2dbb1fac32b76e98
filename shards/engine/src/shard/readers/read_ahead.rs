//! Keeping what readers have read ahead within the memory budget. It is still in its stream, so a
//! reader that cannot deliver it gives it up, and reads it again later.

use super::{ReaderId, Readers, Standing};
use crate::shard::Shard;

impl Readers {
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Brings the count up to date with what a reader holds.
    pub(super) fn count(&mut self, id: ReaderId) {
        let Some(reader) = self.table.get_mut(&id) else { return };
        self.held_bytes -= reader.held_bytes;
        reader.held_bytes = reader.feed.held_bytes() + reader.stage.held_bytes();
        self.held_bytes += reader.held_bytes;
    }
}

impl Shard {
    /// Takes the room back from the readers that came first and have stalled since. Call it about
    /// once a second.
    pub(in crate::shard) fn review_readers(&mut self) {
        if self.readers.held_bytes > self.connections.budget.read_ahead_bytes / 2 {
            let table = self.readers.table.iter();
            let waiting = table.filter(|(_, it)| it.held_bytes > 0 && it.standing != Standing::Due);
            let ids: Vec<_> = waiting.map(|(&id, _)| id).collect();
            ids.into_iter().for_each(|id| self.give_up_read_ahead(id));
        }
    }

    /// For a reader that waits for its client.
    pub(super) fn give_up_read_ahead(&mut self, id: ReaderId) {
        let reader = self.readers.table.get_mut(&id).expect("the caller has found it");
        reader.is_lean = true;
        let untaken = reader.stage.clear();
        reader.feed.rewind(untaken);
        self.readers.count(id);
        if untaken.is_some() {
            self.hurry_reader(id);
        }
    }
}
