//! What travels on the mesh: the engine's batches, sockets on the move, and the control thread's
//! talk with the shards. Shard `n` is node `n`, and the control thread is the last.

use std::collections::VecDeque;
use std::net::{TcpListener, TcpStream};

use trifurca_engine::{AdminTicket, Batch, ConnectionId, HttpClient, Migrant};
use trifurca_model::{Finding, Inquiry, Refusal, Reply, Request};
use trifurca_runtime::Endpoint;
use trifurca_tls::Acceptor;

#[derive(Debug)]
pub enum Mail {
    Batch(Batch),
    ToShard(Box<ToShard>),
    ToControl(Box<ToControl>),
}

#[derive(Debug)]
pub enum ToShard {
    /// Every shard is running, so clients may come.
    Listen(Vec<TcpListener>),
    /// With its listener's place in that list.
    Accepted(u16, TcpStream),
    Migrant(Migrant, Option<TcpStream>),
    Admin(AdminTicket, String, Request),
    Finding(ConnectionId, Finding),
    /// The certificates for the connections to come.
    Tls(Acceptor),
    /// What can still be written, if the disk's free space is low.
    Room(Option<u64>),
    Ping,
    Stop,
}

#[derive(Debug)]
pub enum ToControl {
    Running,
    /// A connection that speaks HTTP, with the bytes that were read from it.
    Http(TcpStream, HttpClient),
    Answer(AdminTicket, Box<Result<Reply, Refusal>>),
    Verify(ConnectionId, Box<Inquiry>),
    Pong,
}

/// A node's end of the mesh, with a waiting room for the mail that is not a batch. What waits
/// there is bounded by the number of sockets and of admin requests.
#[derive(Debug)]
pub struct Post {
    pub endpoint: Endpoint<Mail>,
    waiting: Vec<VecDeque<Mail>>,
}

impl Post {
    pub fn new(endpoint: Endpoint<Mail>) -> Self {
        Self { waiting: (0..endpoint.nodes()).map(|_| VecDeque::new()).collect(), endpoint }
    }

    pub fn shards(&self) -> usize {
        self.endpoint.nodes() - 1
    }

    pub fn tell_shard(&mut self, shard: usize, mail: ToShard) {
        self.waiting[shard].push_back(Mail::ToShard(Box::new(mail)));
    }

    pub fn tell_shards(&mut self, mail: impl Fn() -> ToShard) {
        (0..self.shards()).for_each(|shard| self.tell_shard(shard, mail()));
    }

    pub fn tell_control(&mut self, mail: ToControl) {
        let control = self.shards();
        self.waiting[control].push_back(Mail::ToControl(Box::new(mail)));
    }

    /// Sends a batch, or gives it back. Other mail goes first, or batches could starve it.
    pub fn send_batch(&mut self, shard: usize, batch: Batch) -> Result<(), Batch> {
        self.send_waiting(shard);
        match self.endpoint.send(shard, Mail::Batch(batch)) {
            Err(Mail::Batch(batch)) => Err(batch),
            _ => Ok(()),
        }
    }

    /// Sends what the rings have room for, and wakes whoever has been sent anything.
    pub fn flush(&mut self) {
        (0..self.waiting.len()).for_each(|node| self.send_waiting(node));
        self.endpoint.notify();
    }

    fn send_waiting(&mut self, node: usize) {
        while let Some(mail) = self.waiting[node].pop_front() {
            if let Err(mail) = self.endpoint.send(node, mail) {
                return self.waiting[node].push_front(mail);
            }
        }
    }
}
