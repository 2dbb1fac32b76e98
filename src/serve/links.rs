//! Which socket each of the engine's connections has, and the reverse.

use std::hash::BuildHasher;
use std::net::TcpStream;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use trifurca_engine::ConnectionId;
use trifurca_runtime::SocketId;

#[derive(Default)]
pub struct Links {
    /// By [`SocketId::index`].
    pairs: Vec<(ConnectionId, Option<SocketId>)>,
    /// Places in `pairs`, by the whole id: a new connection may take a slot of the engine's before
    /// the last one's orders have run.
    places: HashTable<u32>,
    /// Those that are about to be handed over.
    pub detached: HashMap<ConnectionId, TcpStream>,
}

impl Links {
    pub fn insert(&mut self, connection: ConnectionId, socket: SocketId) {
        self.pairs.resize(self.pairs.len().max(socket.index() + 1), Default::default());
        self.pairs[socket.index()] = (connection, Some(socket));
        let rehash = |&place: &u32| hash(self.pairs[place as usize].0);
        self.places.insert_unique(hash(connection), socket.index() as u32, rehash);
    }

    pub fn remove(&mut self, connection: ConnectionId) -> Option<SocketId> {
        let is_it = |&place: &u32| self.pairs[place as usize].0 == connection;
        let (place, _) = self.places.find_entry(hash(connection), is_it).ok()?.remove();
        self.pairs[place as usize].1.take()
    }

    #[inline]
    pub fn connection_of(&self, socket: SocketId) -> ConnectionId {
        self.pairs[socket.index()].0
    }

    #[inline]
    pub fn socket_of(&self, connection: ConnectionId) -> Option<SocketId> {
        let is_it = |&place: &u32| self.pairs[place as usize].0 == connection;
        self.places.find(hash(connection), is_it).and_then(|&place| self.pairs[place as usize].1)
    }
}

#[inline]
fn hash(connection: ConnectionId) -> u64 {
    FixedState::default().hash_one(connection)
}
