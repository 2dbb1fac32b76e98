//! The shards' host: their sockets, their mesh and their queues to the disk.

use std::collections::{BTreeMap, VecDeque};

use trifurca_engine::{AdminTicket, Batch, ConnectionId, Departure, DiskTicket, Host, Migrant};
use trifurca_model::{Inquiry, Refusal, Reply, ShardId};
use trifurca_storage::Operation;

use super::logbook::Logbook;

pub const RING_BATCHES: usize = 2;

/// A connection, from its client's side.
#[derive(Debug, Default)]
pub struct Wire {
    pub to_broker: Vec<u8>,
    pub to_client: Vec<u8>,
    pub is_hung_up: bool,
    /// Its socket is full, so no send to it finishes.
    pub is_deaf: bool,
    /// By the broker.
    pub is_closed: bool,
    pub(super) is_paused: bool,
    pub(super) is_detaching: bool,
    pub(super) has_input_ended: bool,
}

/// What lies around one shard.
#[derive(Default)]
pub struct Surroundings {
    pub wires: BTreeMap<ConnectionId, usize>,
    pub sent: Vec<(ConnectionId, Vec<u8>)>,
    /// By sender.
    pub rings: Vec<VecDeque<Batch>>,
    pub migrants: VecDeque<(Migrant, usize)>,
    pub disk_work: Vec<(DiskTicket, Operation)>,
    /// The engine has said that it has more to do, or something has come for it.
    pub wants_turn: bool,
}

#[derive(Default)]
pub struct Outside {
    /// The shard whose turn it is.
    pub current: usize,
    pub around: Vec<Surroundings>,
    pub wires: Vec<Wire>,
    pub answers: BTreeMap<u64, Result<Reply, Refusal>>,
    pub tickets: u64,
    pub logbook: Logbook,
}

impl Outside {
    pub fn new(shards: usize, logbook: Logbook) -> Self {
        let around = |_| Surroundings {
            rings: (0..shards).map(|_| VecDeque::new()).collect(),
            wants_turn: true,
            ..Default::default()
        };
        Self { around: (0..shards).map(around).collect(), logbook, ..Default::default() }
    }

    fn here(&mut self) -> &mut Surroundings {
        &mut self.around[self.current]
    }

    fn wire(&mut self, connection: ConnectionId) -> &mut Wire {
        let index = self.here().wires[&connection];
        &mut self.wires[index]
    }
}

impl Host for Outside {
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>) {
        self.logbook.absorb(&bytes);
        self.wire(connection).to_client.extend_from_slice(&bytes);
        self.here().sent.push((connection, bytes));
    }

    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool) {
        self.wire(connection).is_paused = !receiving;
    }

    fn close(&mut self, connection: ConnectionId) {
        if let Some(wire) = self.here().wires.remove(&connection) {
            self.wires[wire].is_closed = true;
        }
    }

    fn detach(&mut self, connection: ConnectionId) {
        self.wire(connection).is_detaching = true;
    }

    fn hand_over(&mut self, connection: ConnectionId, departure: Departure) {
        let Departure::Shard(to, migrant) = departure else { panic!("no client here speaks HTTP") };
        let wire = self.wire(connection);
        (wire.is_detaching, wire.has_input_ended, wire.is_paused) = (false, false, false);
        let wire = self.here().wires.remove(&connection).unwrap();
        self.around[to.index()].migrants.push_back((migrant, wire));
    }

    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch> {
        let ring = &mut self.around[to.index()].rings[self.current];
        if ring.len() == RING_BATCHES {
            return Err(batch);
        }
        ring.push_back(batch);
        Ok(())
    }

    fn submit(&mut self, ticket: DiskTicket, operation: Operation) {
        self.logbook.note_submitted(&operation);
        self.here().disk_work.push((ticket, operation));
    }

    fn verify(&mut self, _: ConnectionId, _: Inquiry) {
        panic!("no client here has a password");
    }

    fn answer(&mut self, ticket: AdminTicket, result: Result<Reply, Refusal>) {
        self.answers.insert(ticket.0, result);
    }
}
