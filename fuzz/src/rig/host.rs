//! The sockets, mesh and disk queue around the shards. Whatever is ordered is done by the next round.

use std::collections::BTreeMap;

use trifurca_engine::{AdminTicket, Batch, ConnectionId, Departure, DiskTicket, Host, Migrant};
use trifurca_model::{Finding, Inquiry, Proof, Refusal, Reply, ShardId};
use trifurca_storage::Operation;

use crate::speakers::PASSWORD;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WireId(pub(super) usize);

/// A connection, from its client's side.
#[derive(Debug, Default)]
pub struct Wire {
    pub to_broker: Vec<u8>,
    pub to_client: Vec<u8>,
    /// The client does not read, so no send ends.
    pub is_stalled: bool,
    pub is_hung_up: bool,
    pub(super) inflow: Inflow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Inflow {
    #[default]
    Open,
    Paused,
    Detaching,
    Ended,
    Closed,
}

impl Wire {
    pub fn is_closed(&self) -> bool {
        self.inflow == Inflow::Closed
    }
}

/// What waits for one shard.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub wires: BTreeMap<ConnectionId, WireId>,
    pub sent: Vec<(ConnectionId, WireId, Vec<u8>)>,
    pub batches: Vec<(ShardId, Batch)>,
    pub migrants: Vec<(Migrant, WireId)>,
    pub disk_work: Vec<(DiskTicket, Operation)>,
    pub findings: Vec<(ConnectionId, Finding)>,
    pub wants_turn: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outside {
    /// The shard whose turn it is.
    pub current: usize,
    pub inboxes: Vec<Inbox>,
    pub wires: Vec<Wire>,
    pub answers: BTreeMap<u64, Result<Reply, Refusal>>,
}

impl Outside {
    fn inbox(&mut self) -> &mut Inbox {
        &mut self.inboxes[self.current]
    }

    fn wire(&mut self, connection: ConnectionId) -> (WireId, &mut Wire) {
        let id = self.inbox().wires[&connection];
        (id, &mut self.wires[id.0])
    }
}

impl Host for Outside {
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>) {
        let (id, wire) = self.wire(connection);
        wire.to_client.extend_from_slice(&bytes);
        self.inbox().sent.push((connection, id, bytes));
    }

    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool) {
        if let inflow @ (Inflow::Open | Inflow::Paused) = &mut self.wire(connection).1.inflow {
            *inflow = if receiving { Inflow::Open } else { Inflow::Paused };
        }
    }

    fn close(&mut self, connection: ConnectionId) {
        self.wire(connection).1.inflow = Inflow::Closed;
        self.inbox().wires.remove(&connection);
    }

    fn detach(&mut self, connection: ConnectionId) {
        self.wire(connection).1.inflow = Inflow::Detaching;
    }

    fn hand_over(&mut self, connection: ConnectionId, departure: Departure) {
        let Departure::Shard(to, migrant) = departure else { return self.close(connection) };
        let (id, wire) = self.wire(connection);
        wire.inflow = Inflow::Open;
        self.inbox().wires.remove(&connection);
        self.inboxes[to.index()].migrants.push((migrant, id));
    }

    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch> {
        self.inboxes[to.index()].batches.push((ShardId(self.current as u16), batch));
        Ok(())
    }

    fn submit(&mut self, ticket: DiskTicket, operation: Operation) {
        self.inbox().disk_work.push((ticket, operation));
    }

    fn verify(&mut self, connection: ConnectionId, inquiry: Inquiry) {
        let is_right = matches!(inquiry.proof, Proof::Password(it) if it.0 == PASSWORD.as_bytes());
        let finding = match inquiry.secret.filter(|_| is_right) {
            Some(_) => Finding::Right { server_final: None, rehashed: None },
            None => Finding::Wrong,
        };
        self.inbox().findings.push((connection, finding));
    }

    fn answer(&mut self, ticket: AdminTicket, result: Result<Reply, Refusal>) {
        assert!(self.answers.insert(ticket.0, result).is_none(), "a request is answered twice");
    }
}
