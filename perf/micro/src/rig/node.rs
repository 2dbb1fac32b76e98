//! One shard with its clients, and its turn.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use foldhash::HashMap;
use trifurca_engine::{Batch, ConnectionId, Shard};
use trifurca_model::ShardId;
use trifurca_runtime::Endpoint;
use trifurca_storage::BlockingDisk;

use super::NOW;
use super::clients::{self, Publisher, Subscriber};
use super::host::Outside;

/// Aligned, so that two which run on different cores share no cache line.
#[repr(align(128))]
pub struct Node {
    pub shard: Shard,
    outside: Outside,
    publishers: Vec<(ConnectionId, Publisher)>,
    subscribers: HashMap<ConnectionId, Subscriber>,
}

impl Node {
    pub(super) fn new(shard: Shard, endpoint: Endpoint<Batch>) -> Self {
        let (publishers, subscribers) = Default::default();
        Self { shard, outside: Outside::new(endpoint), publishers, subscribers }
    }

    pub(super) fn add_publisher(&mut self, id: &str, publisher: Publisher) -> Result<()> {
        let connection = self.connect(&clients::greeting(id, None)?);
        self.publishers.push((connection, publisher));
        Ok(())
    }

    pub(super) fn add_subscriber(
        &mut self,
        id: &str,
        filter: &str,
        subscriber: Subscriber,
    ) -> Result<()> {
        let connection = self.connect(&clients::greeting(id, Some(filter))?);
        self.subscribers.insert(connection, subscriber);
        Ok(())
    }

    fn connect(&mut self, greeting: &[u8]) -> ConnectionId {
        let address = SocketAddr::from(([127, 0, 0, 1], 1));
        self.shard.begin_turn(NOW);
        let connection = self.shard.on_accepted(0, address, address);
        self.shard.on_received(connection, greeting);
        connection
    }

    pub(super) fn order(&mut self, bursts: usize) {
        self.publishers.iter_mut().for_each(|(_, publisher)| publisher.order(bursts));
        self.subscribers.values_mut().for_each(|subscriber| subscriber.order(bursts));
    }

    /// Takes a turn in the order that the broker does, and tells whether it had work. The last
    /// turn's sends end, and each publisher that is not paused sends a burst.
    pub fn turn(&mut self) -> Result<bool> {
        let Self { shard, outside, .. } = self;
        shard.begin_turn(NOW);
        let mut worked = !outside.sent.is_empty();
        while !shard.is_behind()
            && let Some((from, batch)) = outside.endpoint.recv()
        {
            shard.on_batch(ShardId(from as u16), batch);
            worked = true;
        }
        outside.sent.drain(..).for_each(|(connection, buffer)| shard.on_sent(connection, buffer));
        for (connection, publisher) in &mut self.publishers {
            if !outside.paused.contains(connection)
                && let Some(bytes) = publisher.next_burst()
            {
                shard.on_received(*connection, bytes);
                worked = true;
            }
        }
        worked |= shard.end_turn(outside)?;
        outside.endpoint.notify();
        Ok(worked || !outside.sent.is_empty())
    }

    /// Has the subscribers check what the turn has sent them, and tells whether there was any.
    pub fn take_deliveries(&mut self) -> Result<bool> {
        for (connection, bytes) in &self.outside.sent {
            let subscriber = self.subscribers.get_mut(connection);
            subscriber.context("a publisher was sent something")?.receive(bytes)?;
        }
        Ok(!self.outside.sent.is_empty())
    }

    /// Likewise, while the clients connect.
    pub(super) fn take_greetings(&mut self) -> Result<bool> {
        self.outside.sent.iter().try_for_each(|(_, bytes)| clients::check_welcome(bytes))?;
        Ok(!self.outside.sent.is_empty())
    }

    /// Does what the turn has asked of the disk, and tells whether there was anything.
    pub(super) fn run_disk(&mut self, disk: &mut impl BlockingDisk) -> Result<bool> {
        let worked = !self.outside.disk_work.is_empty();
        for (ticket, operation) in self.outside.disk_work.drain(..) {
            self.shard.on_disk(ticket, disk.run(operation)?)?;
        }
        Ok(worked)
    }

    /// Whether its clients have sent and received all that was ordered.
    pub fn is_done(&self) -> bool {
        self.publishers.iter().all(|(_, publisher)| publisher.is_done())
            && self.subscribers.values().all(Subscriber::is_done)
    }
}
