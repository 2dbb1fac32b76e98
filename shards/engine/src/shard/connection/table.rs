//! The table of a shard's connections, and what is counted across them.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use slotmap::SlotMap;

use super::claims::Claims;
use super::output::Order;
use super::{Connection, Gate, Throttle};
use crate::Sizes;
use crate::budget::Budget;
use crate::ids::ConnectionId;
use crate::mesh::Crowding;

/// The connections, and the lists that let a turn visit only those with something to do.
#[derive(Debug)]
pub struct Connections {
    pub(super) sizes: Sizes,
    pub(super) table: SlotMap<ConnectionId, Connection>,
    /// It wraps.
    pub(super) turn: u32,
    pub(super) fanned_out_bytes: u64,
    /// What that was when the turn began.
    pub(super) fanned_out_before_bytes: u64,
    pub(super) due: Vec<ConnectionId>,
    /// Those with input for their TLS handshake.
    pub(super) handshakes: VecDeque<ConnectionId>,
    pub(super) throttled: Vec<ConnectionId>,
    pub(super) touched: Vec<ConnectionId>,
    pub(super) orders: Vec<(ConnectionId, Order)>,
    /// Sends that wait for a sync, the oldest first.
    pub(super) held: VecDeque<(ConnectionId, Vec<u8>)>,
    /// Output buffers. An idle connection has none of its own.
    pub(super) spare_buffers: Vec<Vec<u8>>,
    pub(super) spare_bytes: usize,

    pub budget: Budget,
    pub(super) claims: Claims,
    /// The input that no claim covers.
    pub(super) unclaimed_bytes: usize,
    pub(super) is_sipping: bool,
    /// All output as of the last flush, and the at-most-once messages written since.
    pub(super) output_bytes: usize,
    pub(super) uncounted_bytes: usize,
    /// What closed connections may still be sending, and until when.
    pub(super) lingering: VecDeque<(u64, usize)>,
    pub(super) crowding: Crowding,
    /// How many consumers queues and streams have here.
    pub(super) consumers: usize,
}

impl Connections {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            table: SlotMap::with_key(),
            turn: 0,
            fanned_out_bytes: 0,
            fanned_out_before_bytes: 0,
            due: Vec::new(),
            handshakes: VecDeque::new(),
            throttled: Vec::new(),
            touched: Vec::new(),
            orders: Vec::new(),
            held: VecDeque::new(),
            spare_buffers: Vec::new(),
            spare_bytes: 0,
            budget: Budget::of(&sizes),
            claims: Claims::new(sizes.largest_claim_bytes()),
            unclaimed_bytes: 0,
            is_sipping: false,
            output_bytes: 0,
            uncounted_bytes: 0,
            lingering: VecDeque::new(),
            crowding: Crowding::None,
            consumers: 0,
        }
    }

    pub fn begin_turn(&mut self) {
        self.turn = self.turn.wrapping_add(1);
        self.fanned_out_before_bytes = self.fanned_out_bytes;
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        self.table.iter()
    }

    /// Runs up with all that publishes cause, so that a publisher can be charged for its fan-out.
    #[inline]
    pub fn fanned_out_bytes(&self) -> u64 {
        self.fanned_out_bytes
    }

    #[inline]
    pub fn count_fan_out(&mut self, bytes: usize) {
        self.fanned_out_bytes += bytes as u64;
    }

    pub fn ids(&self) -> Vec<ConnectionId> {
        self.table.keys().collect()
    }

    #[inline]
    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.table.get(id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.table.get_mut(id)
    }

    /// Ends a connection's wait.
    pub fn reopen(&mut self, id: ConnectionId) {
        self.table[id].gate = Gate::Due;
        self.due.push(id);
    }

    pub fn throttle(&mut self, id: ConnectionId, throttle: Throttle) {
        let before = std::mem::replace(&mut self.table[id].gate, Gate::Throttled(throttle));
        self.throttled.push(id);
        if throttle == Throttle::Space && !matches!(before, Gate::Throttled(_)) {
            self.speak(id, |session, out| session.blocked(Some("low on disk"), out));
        }
    }

    /// Ends a publisher's pause.
    pub fn release(&mut self, id: ConnectionId) {
        if matches!(self.table[id].gate, Gate::Throttled(Throttle::Space)) {
            self.speak(id, |session, out| session.blocked(None, out));
        }
        self.table[id].overdrawn_bytes = 0;
        self.reopen(id);
    }

    pub fn take_throttled(&mut self) -> Vec<ConnectionId> {
        std::mem::take(&mut self.throttled)
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty() || !self.handshakes.is_empty()
    }

    /// Whether any connection has input that only the broker keeps it from getting through.
    pub fn has_unread_input(&self) -> bool {
        self.has_due() || !self.throttled.is_empty()
    }
}

impl Index<ConnectionId> for Connections {
    type Output = Connection;

    #[inline]
    fn index(&self, id: ConnectionId) -> &Connection {
        &self.table[id]
    }
}

impl IndexMut<ConnectionId> for Connections {
    #[inline]
    fn index_mut(&mut self, id: ConnectionId) -> &mut Connection {
        &mut self.table[id]
    }
}
