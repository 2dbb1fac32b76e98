//! A session's queue, which exists only while it is in use. With its consumer it takes three times
//! the memory of all the rest, and most devices get a message now and then.

use std::mem;

use trifurca_model::{ConsumerId, ShardId};

use super::Clients;
use crate::ids::{ClientKey, ConnectionRef, ConsumerRef};
use crate::mesh::Terms;
use crate::shard::Shard;
use crate::shard::connection::{Attachment, Connections, Consumer};
use crate::store::Store;

/// The most queues that one tick looks at.
const SWEPT: usize = 4096;

impl Clients {
    /// Gives a session a queue if it has none.
    #[inline]
    pub fn need_queue(
        &mut self,
        key: ClientKey,
        store: &mut Store,
        connections: &mut Connections,
        me: ShardId,
    ) {
        let client = &self[key];
        if !client.has_queue {
            store.queues.create(client.id, (client.namespace, client.client_id()), client.slot);
            store.queues.go_on_from(client.id, client.next_sequence);
            self.note_queue(key);
            self.attach_queue(key, store, connections, me);
        }
    }

    pub(super) fn note_queue(&mut self, key: ClientKey) {
        self[key].has_queue = true;
        self.with_queues.push_back(key);
    }

    /// Makes a session's connection the consumer of its queue, if it has both.
    pub(super) fn attach_queue(
        &self,
        key: ClientKey,
        store: &mut Store,
        connections: &mut Connections,
        me: ShardId,
    ) {
        let client = &self[key];
        let Some(id) = client.connection.filter(|_| client.has_queue) else { return };
        if connections[id].consumer(ConsumerId::SESSION).is_none() {
            let attached = Consumer::of_session(Attachment::Queue(client.id, me));
            let credit_bytes = connections.add_consumer((id, ConsumerId::SESSION), attached);
            let connection = ConnectionRef { shard: me, id };
            let consumer = ConsumerRef { connection, id: ConsumerId::SESSION };
            let terms = Terms { window: client.window.into(), credit_bytes, ..Terms::default() };
            store.queues.attach(client.id, consumer, terms).expect("nobody else consumes it");
        }
    }
}

impl Shard {
    /// Drops the queues that are empty, and have had no message since they were last looked at.
    pub(in crate::shard) fn sweep_session_queues(&mut self) {
        let sessions = self.clients.with_queues.len();
        // Those of sessions that have ended are only passed over, and may be many.
        let mut keys = mem::take(&mut self.clients.with_queues);
        let mut swept = 0;
        for _ in 0..sessions {
            let Some(key) = keys.pop_front_if(|_| swept < SWEPT) else { break };
            if self.clients.get(key).is_some() {
                swept += 1;
                keys.extend((!self.drop_queue_if_idle(key)).then_some(key));
            }
        }
        keys.shrink_to(2 * keys.len());
        self.clients.with_queues = keys;
    }

    fn drop_queue_if_idle(&mut self, key: ClientKey) -> bool {
        let client = &mut self.clients[key];
        let Some(next_sequence) = self.store.queues.next_sequence_if_idle(client.id) else {
            return false;
        };
        if mem::replace(&mut client.next_sequence, next_sequence) != next_sequence {
            return false;
        }
        let (queue, connection) = (client.id, client.connection);
        client.has_queue = false;
        if let Some(id) = connection {
            self.drop_consumer(id, ConsumerId::SESSION);
            self.connections[id].rest();
        }
        self.store.queues.delete(queue, &mut self.store.lanes, &mut self.outbox);
        true
    }
}
