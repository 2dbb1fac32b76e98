//! Pausing publishers while the disk is nearly full, and letting paused publishers go on.

use trifurca_model::{Command, Message, NamespaceId};

use super::Shard;
use super::connection::{Connection, Gate, Throttle};
use crate::books::Book;
use crate::host::Shortage;
use crate::ids::ConnectionId;
use crate::routing::{Need, Target};

/// The part of a consumer's usual window that a publisher may overdraw: 32 KiB.
const OVERDRAFT_PARTS: u32 = 16;

impl Shard {
    /// Lets a publisher that has sent `bytes` go on although `throttle` says to pause, until it has
    /// had a small share. Credit comes back once per commit, and a flooder takes all of it at once.
    /// Without this, a modest publisher beside it would get in only one message per commit.
    #[inline]
    pub(super) fn unless_modest(
        &mut self,
        id: ConnectionId,
        bytes: usize,
        throttle: Option<Throttle>,
    ) -> Option<Throttle> {
        let Some(Throttle::Credit(_) | Throttle::Mesh(_)) = throttle else { return throttle };
        let most_bytes = (self.config.sizes.consumer_bytes / OVERDRAFT_PARTS) as usize;
        let overdrawn_bytes = usize::from(self.connections[id].overdrawn_bytes) + bytes;
        let most_in_all_bytes = self.config.sizes.credit_bytes;
        match u16::try_from(overdrawn_bytes) {
            Ok(overdrawn)
                if overdrawn_bytes <= most_bytes
                    && self.ledger.overdrawn_bytes() < most_in_all_bytes
                    && !self.store.is_flooded() =>
            {
                self.connections[id].overdrawn_bytes = overdrawn;
                None
            }
            _ => throttle,
        }
    }

    /// Tells it whether the disk is nearly full. While it is, a client is paused at its first
    /// message that would be stored, and is told so if its protocol has a way. Batches are refused.
    #[inline]
    pub fn set_shortage(&mut self, shortage: Option<Shortage>) {
        if shortage == self.shortage {
            return;
        }
        self.grace_bytes = match (self.shortage, shortage) {
            (_, Some(Shortage { is_full: true, .. })) => 0,
            (None, _) => self.config.sizes.credit_bytes / 4,
            (Some(_), _) => self.grace_bytes,
        };
        self.shortage = shortage;
        self.store.set_shortage(shortage);
    }

    /// Whether publishers wait for space. When the broker stops, it finishes what it has read.
    #[inline]
    pub(super) fn is_short_of_space(&self) -> bool {
        self.shortage.is_some() && !self.lifecycle.is_stopping()
    }

    /// Whether any destination may keep a message, rather than pass it to whoever is connected.
    pub(super) fn may_store(&mut self, namespace: NamespaceId, message: &Message<'_>) -> bool {
        let route = self.router.route(&self.catalog, namespace, message.topic);
        let is_guaranteed = message.guarantee.is_assured();
        let stores = |target: &Target| match *target {
            Target::Client { options, .. } => options.acknowledged && is_guaranteed,
            Target::Subscription(_) => false,
            Target::Share(_) => is_guaranteed,
            Target::Queue(_) | Target::Stream(_) | Target::Exchange(_) => true,
        };
        message.retain
            || route.is_relayed
            || route.targets.iter().any(stores)
            || route.peers.iter().any(|peer| peer.need == Need::Stored)
            || self.is_logged(namespace, message.guarantee)
    }

    /// Keeps a command back until there is space, and with it all that follows.
    pub(super) fn park(&mut self, id: ConnectionId, command: Command<'static>) {
        self.connections[id].parked = Some(Box::new(command));
        self.connections.throttle(id, Throttle::Space);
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
            Throttle::Credit(shard) if publisher.is_none() => {
                self.ledger.has_credit_to_forward(shard)
            }
            Throttle::Credit(shard) => self.ledger.has_credit(shard),
            Throttle::Mesh(shard) => {
                self.outbox.waiting_bytes(shard) < self.config.sizes.mesh_bytes
            }
            Throttle::Receipts => connection.is_none_or(|it| !it.has_full_receipts()),
            Throttle::Session => connection.is_none_or(|it| !it.is_blocked()),
            Throttle::Forwards(slot) => !self.store.forwards.is_full(slot),
            Throttle::Disk => !self.store.is_flooded(),
            Throttle::Quota => {
                let book = |it: &Connection| &self.books[it.namespace()];
                let is_waiting = |it: &Book| it.messages.is_asking || it.bytes.is_asking;
                self.lifecycle.is_stopping() || !connection.map(book).is_some_and(is_waiting)
            }
            Throttle::Space => !self.is_short_of_space(),
        }
    }
}
