//! The leases that wait for the client's answer, by packet identifier.
//!
//! Identifiers up to [`SPAN`] are for the client session's own messages and follow from their
//! sequence numbers, so a resumed session resends each under the identifier that it had. Those
//! above go to messages from named queues and streams, in a rotation that carries on from one
//! connection to the next, so a late or repeated PUBACK meets no new message.

use trifurca_model::{ConsumerId, Lease, limits};

const SPAN: u16 = limits::SESSION_SEQUENCE_SPAN as u16;
const NAMED_IDS: u16 = u16::MAX - SPAN;
const _: () = assert!(SPAN.is_power_of_two() && NAMED_IDS <= SPAN);

/// The packet that a lease waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "they are the protocol's")]
pub enum Awaited {
    PubAck,
    PubRec,
    PubComp,
}

#[derive(Debug, Default)]
pub struct InFlight {
    /// An idle connection has none.
    tables: Option<Box<Tables>>,
    next_named: u16,
}

#[derive(Debug, Default)]
struct Tables {
    own: Table,
    named: Table,
}

impl InFlight {
    pub fn resume(memo: u32) -> Self {
        Self { next_named: (memo % u32::from(NAMED_IDS)) as u16, tables: None }
    }

    pub fn memo(&self) -> u32 {
        self.next_named.into()
    }

    #[inline]
    pub fn has_room(&self, consumer: ConsumerId, receive_maximum: u16) -> bool {
        self.tables.as_deref().is_none_or(|Tables { own, named }| {
            own.len + named.len < receive_maximum
                && (consumer == ConsumerId::SESSION || named.len < NAMED_IDS)
        })
    }

    /// Keeps `lease`, and returns its packet identifier.
    #[inline]
    pub fn insert(&mut self, lease: Lease, awaited: Awaited) -> u16 {
        let Tables { own, named } = &mut **self.tables.get_or_insert_default();
        if lease.consumer == ConsumerId::SESSION {
            let key = (lease.sequence.0 % u64::from(SPAN)) as u16;
            own.insert(key, awaited, lease);
            return 1 + key;
        }
        assert!(named.len < NAMED_IDS, "a lease was delivered without room for it");
        // Keys whose slot is taken are passed over, so that a straggler does not grow the table.
        if usize::from(named.len) * 2 >= named.slots.len() {
            named.grow();
        }
        loop {
            let key = self.next_named;
            self.next_named = (key + 1) % NAMED_IDS;
            if named.slot(key).is_some_and(|slot| slot.is_none()) {
                named.insert(key, awaited, lease);
                return 1 + SPAN + key;
            }
        }
    }

    #[inline]
    pub fn get(&mut self, packet_id: u16) -> Option<(Lease, &mut Awaited)> {
        let (table, key) = self.table_of(packet_id)?;
        let (_, awaited, lease) = table.slot(key)?.as_mut().filter(|(held, ..)| *held == key)?;
        Some((*lease, awaited))
    }

    #[inline]
    pub fn remove(&mut self, packet_id: u16) -> Option<Lease> {
        self.table_of(packet_id).and_then(|(table, key)| table.remove(key))
    }

    /// Whether a lease from a named queue still waits for its PUBACK. This is a scan.
    pub fn holds_named(&self, lease: Lease) -> bool {
        let slots = self.tables.iter().flat_map(|tables| &tables.named.slots);
        slots.flatten().any(|(.., held)| *held == lease)
    }

    /// Frees the tables if they hold nothing.
    pub fn release_unused(&mut self) {
        self.tables.take_if(|tables| tables.own.len + tables.named.len == 0);
    }

    pub fn into_leases(self) -> Vec<Lease> {
        let Tables { own, named } = self.tables.map(|tables| *tables).unwrap_or_default();
        let slots = own.slots.into_iter().chain(named.slots);
        let mut leases: Vec<_> = slots.flatten().map(|(.., lease)| lease).collect();
        leases.sort_unstable_by_key(|lease| (lease.queue, lease.sequence));
        leases
    }

    #[inline]
    fn table_of(&mut self, packet_id: u16) -> Option<(&mut Table, u16)> {
        let (tables, key) = (self.tables.as_mut()?, packet_id.checked_sub(1)?);
        Some(if key < SPAN { (&mut tables.own, key) } else { (&mut tables.named, key - SPAN) })
    }
}

type Slot = Option<(u16, Awaited, Lease)>;

/// A map from keys below [`SPAN`], indexed by their low bits. It doubles when two keys collide;
/// keys in flight are close together, so it stays about as large as the window in use.
#[derive(Debug, Default)]
struct Table {
    slots: Box<[Slot]>,
    len: u16,
}

impl Table {
    /// `None` while there are no slots.
    #[inline]
    fn slot(&mut self, key: u16) -> Option<&mut Slot> {
        self.slots.get_mut(usize::from(key) & self.slots.len().wrapping_sub(1))
    }

    #[inline]
    fn insert(&mut self, key: u16, awaited: Awaited, lease: Lease) {
        loop {
            match self.slot(key) {
                Some(slot) if slot.is_none_or(|(held, ..)| held == key) => {
                    let is_new = slot.replace((key, awaited, lease)).is_none();
                    self.len += u16::from(is_new);
                    return;
                }
                _ => self.grow(),
            }
        }
    }

    #[inline]
    fn remove(&mut self, key: u16) -> Option<Lease> {
        let (.., lease) = self.slot(key)?.take_if(|(held, ..)| *held == key)?;
        self.len -= 1;
        Some(lease)
    }

    /// Doubles, up to the size at which every key has a slot of its own.
    #[cold]
    fn grow(&mut self) {
        let size = (self.slots.len() * 2).max(2);
        if size <= SPAN.into() {
            for entry in
                std::mem::replace(&mut self.slots, vec![None; size].into()).iter().flatten()
            {
                self.slots[usize::from(entry.0) & (size - 1)] = Some(*entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use trifurca_model::{DestinationId, Offset, ShardId};

    use super::*;

    fn lease(consumer: u32, sequence: u64) -> Lease {
        let (queue, shard) = (DestinationId(consumer.into()), ShardId(0));
        Lease { queue, sequence: Offset(sequence), consumer: ConsumerId(consumer), shard }
    }

    #[test]
    fn every_packet_id_can_be_in_flight_at_once() {
        let mut in_flight = InFlight::default();
        let mut held = BTreeMap::new();
        for consumer in [1, 0] {
            for sequence in 70_000.. {
                if !in_flight.has_room(ConsumerId(consumer), u16::MAX) {
                    break;
                }
                let lease = lease(consumer, sequence);
                assert_eq!(held.insert(in_flight.insert(lease, Awaited::PubAck), lease), None);
            }
        }
        assert!(held.keys().copied().eq(1..=u16::MAX));
        for (id, lease) in held {
            assert_eq!((in_flight.remove(id), in_flight.remove(id)), (Some(lease), None));
        }
    }

    #[test]
    fn a_straggler_from_a_named_queue_keeps_its_id_in_a_small_table() {
        let mut in_flight = InFlight::default();
        let straggler = in_flight.insert(lease(1, 0), Awaited::PubAck);
        for sequence in 1..100_000 {
            let id = in_flight.insert(lease(1, sequence), Awaited::PubAck);
            assert_eq!(in_flight.remove(id), Some(lease(1, sequence)));
        }
        assert_eq!(in_flight.tables.as_ref().unwrap().named.slots.len(), 4);
        assert_eq!(in_flight.remove(straggler), Some(lease(1, 0)));
        in_flight.release_unused();
        assert!(in_flight.tables.is_none());
    }
}
