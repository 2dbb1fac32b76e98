//! Letting paused publishers go on.

use super::Shard;
use super::connection::{Gate, Throttle};
use crate::ids::ConnectionId;

impl Shard {
    /// Tells it whether the disk is nearly full. While it is, a client is paused after the next
    /// message of its that is stored, and is told so if its protocol has a way.
    pub fn set_disk_low(&mut self, is_low: bool) {
        self.is_disk_low = is_low;
    }

    /// Lets the paused publishers go on whose reason to wait has passed.
    pub(super) fn release_throttled(&mut self) {
        for id in self.connections.take_throttled() {
            let Some(connection) = self.connections.get(id) else { continue };
            let Gate::Throttled(throttle) = connection.gate else { continue };
            if self.has_passed(throttle, Some(id)) {
                self.connections.release(id)
            } else {
                self.connections.throttle(id, throttle)
            }
        }
    }

    pub(super) fn has_passed(&self, throttle: Throttle, publisher: Option<ConnectionId>) -> bool {
        let connection = publisher.map(|id| &self.connections[id]);
        match throttle {
            Throttle::Credit(shard) => self.ledger.has_credit(shard),
            Throttle::Mesh(shard) => {
                self.outbox.waiting_bytes(shard) < self.config.sizes.mesh_bytes
            }
            Throttle::Receipts => connection.is_none_or(|it| !it.receipts.is_full()),
            Throttle::Session => connection.is_none_or(|it| !it.is_blocked()),
            Throttle::Disk => !self.store.is_flooded(),
            Throttle::Space => !self.is_disk_low || self.lifecycle.is_stopping(),
        }
    }
}
