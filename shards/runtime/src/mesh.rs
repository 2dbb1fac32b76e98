//! Bounded single-producer, single-consumer rings between every pair of threads.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use rtrb::{Consumer, Producer, PushError, RingBuffer};

use crate::Doorbell;

/// Connects `nodes` endpoints, each to all (itself too), by rings of `capacity` items.
pub fn mesh<T>(nodes: usize, capacity: usize) -> io::Result<Vec<Endpoint<T>>> {
    assert!(capacity > 0, "a ring holds at least one item");
    let doorbells = (0..nodes).map(|_| Doorbell::new()).collect::<io::Result<Vec<_>>>()?;
    let mut endpoints: Vec<_> = (0..nodes)
        .map(|node| Endpoint {
            node,
            doorbells: doorbells.clone(),
            outgoing: Vec::with_capacity(nodes),
            incoming: Vec::with_capacity(nodes),
            next_peer: 0,
            run_items: 0,
            run_items_max: nodes * capacity,
        })
        .collect();
    for from in 0..nodes {
        for to in 0..nodes {
            let (producer, consumer) = RingBuffer::new(capacity);
            let wants_room = Arc::new(AtomicBool::new(false));
            endpoints[from].outgoing.push(Link {
                ring: producer,
                wants_room: wants_room.clone(),
                used: false,
            });
            endpoints[to].incoming.push(Link { ring: consumer, wants_room, used: false });
        }
    }
    Ok(endpoints)
}

/// One end of a ring.
#[derive(Debug)]
struct Link<R> {
    ring: R,
    /// Set by a sender that found the ring full.
    wants_room: Arc<AtomicBool>,
    /// Whether an item has passed this end since the last `notify`.
    used: bool,
}

/// One node's side of the [`mesh`].
///
/// A thread with a [`Pacer`](crate::Pacer) leaves sleeping to it. Any other calls
/// [`prepare_to_sleep`](Self::prepare_to_sleep) and, if that returns true, waits for its
/// [doorbell](Doorbell::register_with_tokio) to turn readable and then calls [`awake`](Self::awake).
#[derive(Debug)]
pub struct Endpoint<T> {
    node: usize,
    doorbells: Vec<Doorbell>,
    outgoing: Vec<Link<Producer<T>>>,
    incoming: Vec<Link<Consumer<T>>>,
    next_peer: usize,
    /// Items received since `recv` last returned `None`.
    run_items: usize,
    run_items_max: usize,
}

impl<T> Endpoint<T> {
    /// This node's number.
    pub fn node(&self) -> usize {
        self.node
    }

    /// How many nodes the mesh has.
    pub fn nodes(&self) -> usize {
        self.doorbells.len()
    }

    /// A handle with which any thread can wake `node`.
    pub fn doorbell(&self, node: usize) -> Doorbell {
        self.doorbells[node].clone()
    }

    /// Queues `item` for node `to`, which sleeps on until [`notify`](Self::notify).
    ///
    /// A full ring gives the item back, and this node is woken once there is room.
    pub fn send(&mut self, to: usize, item: T) -> Result<(), T> {
        let link = &mut self.outgoing[to];
        if let Err(PushError::Full(item)) = link.ring.push(item) {
            link.wants_room.store(true, Ordering::Relaxed);
            // Pairs with `notify`: either the receiver sees the flag, or this push sees the room.
            fence(Ordering::SeqCst);
            link.ring.push(item).map_err(|PushError::Full(item)| item)?;
        }
        link.used = true;
        Ok(())
    }

    /// Takes the next item and its sender's number, from each peer in rotation.
    ///
    /// Also returns `None` after as many items in a row as the rings hold, so that a loop which
    /// drains the mesh ends however fast the peers send.
    pub fn recv(&mut self) -> Option<(usize, T)> {
        if self.run_items < self.run_items_max {
            for from in (self.next_peer..self.incoming.len()).chain(0..self.next_peer) {
                let link = &mut self.incoming[from];
                if let Ok(item) = link.ring.pop() {
                    link.used = true;
                    self.next_peer = from + 1;
                    self.run_items += 1;
                    return Some((from, item));
                }
            }
        }
        self.run_items = 0;
        None
    }

    /// Wakes the peers that have been sent items or given room. Call it once per turn.
    pub fn notify(&mut self) {
        if !self.outgoing.iter().any(|link| link.used)
            && !self.incoming.iter().any(|link| link.used)
        {
            return;
        }
        fence(Ordering::SeqCst);
        for ((outgoing, incoming), doorbell) in
            self.outgoing.iter_mut().zip(&mut self.incoming).zip(&self.doorbells)
        {
            if std::mem::take(&mut outgoing.used) {
                doorbell.wake_if_asleep();
            }
            if std::mem::take(&mut incoming.used)
                && incoming.wants_room.load(Ordering::Relaxed)
                && incoming.wants_room.swap(false, Ordering::Relaxed)
            {
                doorbell.ring();
            }
        }
    }

    /// Asks the peers for a wake-up. Returns false, and stays awake, if another turn is due first.
    #[must_use]
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.notify();
        self.doorbells[self.node].announce_sleep();
        let wants_turn = self.wants_turn();
        if wants_turn {
            self.awake();
        }
        !wants_turn
    }

    /// Ends a sleep, whatever interrupted it, and empties the eventfd.
    pub fn awake(&mut self) {
        self.doorbells[self.node].announce_awake();
        self.doorbells[self.node].take_ring();
    }
}

/// What a [`Pacer`](crate::Pacer) needs of an [`Endpoint`], whatever its items are.
pub trait Inbox {
    /// Whether an item is waiting, or the doorbell has rung since the last call.
    fn wants_turn(&mut self) -> bool;
    /// Returns the descriptor to sleep on, or `None` if another turn is due first.
    fn begin_sleep(&mut self) -> Option<RawFd>;
    /// Follows every `begin_sleep` that returned a descriptor.
    fn end_sleep(&mut self);
}

impl<T> Inbox for Endpoint<T> {
    fn wants_turn(&mut self) -> bool {
        self.doorbells[self.node].take_ring()
            || self.incoming.iter().any(|link| !link.ring.is_empty())
    }

    fn begin_sleep(&mut self) -> Option<RawFd> {
        self.prepare_to_sleep().then(|| self.doorbells[self.node].as_fd().as_raw_fd())
    }

    fn end_sleep(&mut self) {
        self.awake();
    }
}
