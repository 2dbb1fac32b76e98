//! What a shard gives its orders to: its end of the mesh, and lists in place of sockets and a disk.

use foldhash::HashSet;
use trifurca_engine::{AdminTicket, Batch, ConnectionId, Departure, DiskTicket, Host};
use trifurca_model::{Inquiry, Refusal, Reply, ShardId};
use trifurca_runtime::Endpoint;
use trifurca_storage::Operation;

pub struct Outside {
    pub endpoint: Endpoint<Batch>,
    /// The sends of the last turn.
    pub sent: Vec<(ConnectionId, Vec<u8>)>,
    pub paused: HashSet<ConnectionId>,
    pub disk_work: Vec<(DiskTicket, Operation)>,
}

impl Outside {
    pub fn new(endpoint: Endpoint<Batch>) -> Self {
        Self { endpoint, sent: Vec::new(), paused: HashSet::default(), disk_work: Vec::new() }
    }
}

impl Host for Outside {
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>) {
        self.sent.push((connection, bytes));
    }

    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool) {
        if receiving {
            self.paused.remove(&connection);
        } else {
            self.paused.insert(connection);
        }
    }

    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch> {
        self.endpoint.send(to.index(), batch)
    }

    fn submit(&mut self, ticket: DiskTicket, operation: Operation) {
        self.disk_work.push((ticket, operation));
    }

    fn close(&mut self, _: ConnectionId) {
        unreachable!("the clients keep to the protocol, and never leave");
    }

    fn detach(&mut self, _: ConnectionId) {
        unreachable!("a client's id belongs on its shard");
    }

    fn hand_over(&mut self, _: ConnectionId, _: Departure) {
        unreachable!("no connection is detached");
    }

    fn verify(&mut self, _: ConnectionId, _: Inquiry) {
        unreachable!("the broker has no users");
    }

    fn answer(&mut self, _: AdminTicket, _: Result<Reply, Refusal>) {
        unreachable!("nobody uses the admin API");
    }
}
