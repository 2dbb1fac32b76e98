//! What a shard needs from whatever runs it: the real runtime, or a simulation.

use std::net::SocketAddr;

use trifurca_model::{BackupId, Inquiry, Refusal, Reply, ShardId};
use trifurca_storage::{Chunk, JournalTicket, Operation, Purpose};
use trifurca_tls::Tunnel;

use crate::ids::PartitionId;
use crate::store::LaneSlot;
use crate::{Batch, ConnectionId, Migrant};

/// The time, read once per turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// For timeouts. It starts anywhere and never goes back.
    pub monotonic_ms: u64,
    /// For what is stored. Milliseconds since 1970.
    pub wall_ms: u64,
}

/// How the disk stands while its free space is low.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// What all shards together can still write.
    pub room_bytes: u64,
    /// That is only what the host has kept back.
    pub is_full: bool,
}

/// A shard's sockets, mesh and disk.
///
/// A call that names a connection whose socket has gone must do nothing.
pub trait Host {
    /// Sends `bytes`, and hands the buffer to [`Shard::on_sent`](crate::Shard::on_sent) after.
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>);

    /// Stops or resumes receiving. What is already on its way may still arrive.
    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool);

    /// Closes the socket after what was sent. The shard has forgotten the connection.
    fn close(&mut self, connection: ConnectionId);

    /// Drops the socket with whatever it has not sent. A [`close`](Self::close) follows.
    fn reset(&mut self, _connection: ConnectionId) {}

    /// While this is on, each connection should get only a small piece of input in a turn, so that
    /// little more arrives once it is paused.
    fn set_sipping(&mut self, _is_on: bool) {}

    /// Stops receiving for good and then calls [`Shard::on_input_end`](crate::Shard::on_input_end),
    /// but keeps the socket for [`hand_over`](Self::hand_over).
    fn detach(&mut self, connection: ConnectionId);

    /// Passes a connection on, with its socket if that is still open.
    fn hand_over(&mut self, connection: ConnectionId, departure: Departure);

    /// Sends a batch to another shard, or gives it back if the ring is full.
    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch>;

    /// Starts a disk operation, whose output goes to [`Shard::on_disk`](crate::Shard::on_disk).
    fn submit(&mut self, ticket: DiskTicket, operation: Operation);

    /// Has a proof checked, and gives the result to [`Shard::on_finding`](crate::Shard::on_finding).
    fn verify(&mut self, connection: ConnectionId, inquiry: Inquiry);

    /// Answers a [`Shard::on_admin`](crate::Shard::on_admin).
    fn answer(&mut self, ticket: AdminTicket, result: Result<Reply, Refusal>);
}

/// Where a connection goes when it leaves its shard.
#[derive(Debug)]
pub enum Departure {
    /// To the HTTP server.
    Http(HttpClient),
    /// To [`Shard::adopt`](crate::Shard::adopt) on the shard that owns its client session.
    Shard(ShardId, Migrant),
}

/// A connection that has turned out to speak HTTP.
#[derive(Debug)]
pub struct HttpClient {
    /// Its place in [`Config::listeners`](crate::Config::listeners).
    pub listener: u16,
    /// The client's address, as a PROXY header has it if there was one.
    pub peer: SocketAddr,
    /// The address that it has dialled, likewise.
    pub local: SocketAddr,
    /// What it has sent so far, as plain text.
    pub read: Vec<u8>,
    /// Its handshake is done, but it may still owe the client something.
    pub tunnel: Option<Box<Tunnel>>,
}

/// The host's name for a request of the admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdminTicket(pub u64);

/// The shard's name for a disk operation.
#[derive(Clone, Copy, Debug)]
pub struct DiskTicket(pub(crate) DiskUser);

impl DiskTicket {
    /// Whether it is a lane's, whose writes are what [`Shard::note_commit`](crate::Shard::note_commit)
    /// is to be told of.
    pub fn is_lanes(self) -> bool {
        matches!(self.0, DiskUser::Lane(..))
    }

    /// Whether it is the catalog's, without whose writes nothing can be deleted.
    pub fn is_catalogs(self) -> bool {
        matches!(self.0, DiskUser::Catalog(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum DiskUser {
    Catalog(JournalTicket),
    Lane(LaneSlot, JournalTicket),
    Partition(PartitionId, PartitionStep),
    Backup(BackupId),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum PartitionStep {
    Write(Purpose),
    Read(Chunk),
    /// One file.
    Remove,
    RemoveAll,
}
