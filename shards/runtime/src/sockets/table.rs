//! The slab of connections, and the ids that point into it.

use super::connection::Connection;

/// Names a connection within one [`Sockets`](super::Sockets). It goes stale when the connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SocketId {
    pub(super) slot: u32,
    generation: u32,
}

impl SocketId {
    /// A small number to index the caller's own table with. A later connection may reuse it.
    pub fn index(self) -> usize {
        self.slot as usize
    }
}

#[derive(Debug, Default)]
struct Slot {
    generation: u32,
    connection: Option<Connection>,
}

// All that an idle connection costs outside the kernel.
const _: () = assert!(size_of::<Slot>() <= 56);

#[derive(Debug, Default)]
pub(super) struct Table {
    slots: Vec<Slot>,
    free: Vec<u32>,
}

impl Table {
    pub(super) fn insert(&mut self, connection: Connection) -> SocketId {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            (self.slots.len() - 1) as u32
        });
        self.slots[slot as usize].connection = Some(connection);
        self.id_at(slot)
    }

    pub(super) fn id_at(&self, slot: u32) -> SocketId {
        SocketId { slot, generation: self.slots[slot as usize].generation }
    }

    pub(super) fn get(&mut self, id: SocketId) -> Option<&mut Connection> {
        self.slots
            .get_mut(id.index())
            .filter(|slot| slot.generation == id.generation)?
            .connection
            .as_mut()
    }

    pub(super) fn remove(&mut self, id: SocketId) -> Connection {
        let slot = &mut self.slots[id.index()];
        slot.generation = slot.generation.wrapping_add(1);
        self.free.push(id.slot);
        slot.connection.take().expect("the slot is in use")
    }

    /// One more than the highest slot that has been used.
    pub(super) fn slots(&self) -> u32 {
        self.slots.len() as u32
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }
}
