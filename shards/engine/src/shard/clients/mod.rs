//! Client sessions: what a client id keeps from one connection to the next.
//!
//! A connection moves to the shard of its client id's [slot](crate::slots), so a takeover never
//! involves two shards.
//!
//! | Module | Job |
//! |---|---|
//! | `table` | finding a session, and its subscriptions |
//! | `subscriptions` | subscribing and unsubscribing |
//! | `queue` | where its own messages wait |
//! | `shares` | subscriptions that several sessions share |
//! | `once` | publishes that must arrive exactly once |
//! | `wills` | what is published when a client vanishes |

mod once;
mod queue;
mod shares;
mod subscriptions;
mod table;
mod wills;

use std::num::NonZeroU64;

use trifurca_model::{CloseReason, DestinationId, OpenSession, Reply, Source, limits};

pub use self::once::{Attempt, Unreleased};
pub use self::shares::{Membership, Shares};
pub use self::subscriptions::{Occasion, Subscribing};
pub use self::table::{Client, Clients};
use super::Shard;
use super::connection::{Connection, Ending, Exit};
use super::readers::Bookmark;
use super::tasks::Work;
use super::timers::Timer;
use crate::ids::{ClientKey, ConnectionId, LaneId};
use crate::slots::Slot;
use crate::store::{Cargo, ClientRecord, ClientTerms, LaneSlot, StoredClient, StoredSubscription};

/// The expiry of a session that never ends by itself.
const NEVER: u32 = u32::MAX;

/// A session that is about to be opened, perhaps on another shard.
#[derive(Debug)]
pub struct Opening {
    terms: OpenSession,
    is_id_assigned: bool,
}

impl Shard {
    /// Takes in the sessions that recovery found, and returns their slots.
    pub(super) fn restore_clients(&mut self, stored: Vec<StoredClient>) -> Vec<(Slot, LaneId)> {
        let mut slots = Vec::new();
        for client in stored {
            let StoredClient { id, namespace, lane, terms: (terms, pin), .. } = client;
            slots.push((Slot::of_name(&terms.client_id), lane));
            let key =
                self.clients.insert(id, namespace, LaneSlot::of(lane, self.config.shards), terms);
            self.books[namespace].status.sessions += 1;
            let restored = &mut self.clients[key];
            restored.terms_pin = Some(pin);
            restored.will = client.will.map(|stored| Box::new(stored.into()));
            if self.store.queues.contains(id) {
                self.clients.note_queue(key);
            }
            self.unreleased.restore((id, key), client.unreleased);
            for StoredSubscription { subscribe: (subscribe, pin), pages } in client.subscriptions {
                self.install_subscription(key, subscribe, Some(pin), Bookmark::restore(pages));
            }
        }
        self.resume_attempts();
        slots
    }

    /// Starts the timers of the sessions that were restored, now that a will reaches everybody.
    pub(super) fn start_absences(&mut self) {
        self.clients.absent().into_iter().for_each(|key| self.start_absence(key));
    }

    pub(super) fn open_session(&mut self, id: ConnectionId, mut terms: OpenSession) {
        let (is_id_assigned, shards) = (terms.client_id.is_empty(), self.config.shards);
        let shard_of = |client_id: &str| self.slots.shard_of(Slot::of_name(client_id));
        if is_id_assigned {
            // An id that belongs here saves the move, but this shard may have no slot at all.
            for _ in 0..4 * shards {
                terms.client_id = format!("auto-{:016x}", self.rng.u64(..));
                debug_assert_eq!(terms.client_id.len(), limits::ASSIGNED_ID_BYTES);
                if shard_of(&terms.client_id) == self.me {
                    break;
                }
            }
        }
        let shard = shard_of(&terms.client_id);
        let opening = Opening { terms, is_id_assigned };
        if shard == self.me {
            self.open_session_here(id, opening)
        } else {
            self.leave(id, Exit::Shard(shard, opening))
        }
    }

    pub(super) fn open_session_here(&mut self, id: ConnectionId, opening: Opening) {
        let Opening { terms: mut asked, is_id_assigned } = opening;
        if let Err(refusal) = self.judge_opening(id, &asked) {
            return self.reply_to_connection(id, Err(refusal));
        }
        let (namespace, will) = (self.connections[id].namespace(), asked.will.take());
        let existing = |clients: &Clients| clients.named((namespace, &asked.client_id));
        let mut must_sync = asked.expiry_s > 0;
        if let Some(key) = existing(&self.clients) {
            must_sync |= self.clients[key].slot.is_durable();
            if let Some(previous) = self.clients[key].connection {
                self.close(previous, Ending::Imposed(CloseReason::TakenOver));
            }
        }
        if let Some(key) = existing(&self.clients).filter(|_| asked.clean_start) {
            self.end_client(key);
        }

        let (resumed, expiry_s) = (existing(&self.clients), asked.expiry_s);
        let rights = self.connections[id].rights.clone();
        let (client_id, user) =
            (asked.client_id.as_str().into(), rights.as_ref().and_then(|it| it.user.clone()));
        let terms = ClientTerms { client_id, user, expiry_s, left_at_ms: None };
        let lane = self.slots.lane_of(Slot::of_name(&asked.client_id));
        let key = resumed.unwrap_or_else(|| {
            let slot = if expiry_s > 0 { lane } else { LaneSlot::SPILL };
            self.clients.insert(DestinationId(self.ids.next()), namespace, slot, terms.clone())
        });
        self.set_terms(key, terms);
        self.set_will(key, will);
        self.timers.cancel(Timer::Expiry(key));
        let status = &mut self.books[namespace].status;
        status.sessions += u64::from(resumed.is_none());
        status.sessions_connected += 1;
        self.give_rights(key, rights);
        let client = &mut self.clients[key];
        (client.connection, client.window, client.version) =
            (Some(id), asked.window, asked.version);
        self.connections[id].client = Some(key);
        self.announce_arrival(id, &asked);

        let reply = Reply::Session {
            resumed: resumed.is_some(),
            assigned_client_id: is_id_assigned.then_some(asked.client_id),
            memo: self.clients[key].memo,
        };
        let task = self.start(Work::Greet(id, reply));
        if must_sync {
            self.await_sync(task);
        }
        // What its last connection has published, the will too, comes before anything new.
        for slot in [LaneSlot::SPILL, lane] {
            if !self.store.forwards.is_clear(slot) {
                self.tasks[task].waiting += 1;
                self.store.forwards.push(slot, Cargo::Nothing, Some(task), &mut self.store.lanes);
            }
        }
        self.step(task);
    }

    /// Tells a connection that its session is open, once its named subscriptions are in force.
    pub(super) fn greet(&mut self, id: ConnectionId, reply: Reply) {
        let Some(key) = self.connections.get(id).and_then(|it| it.client) else { return };
        let named = self.subscriptions_to(key, |source| matches!(source, Source::Subscription(_)));
        if named.is_empty() {
            self.reply_to_connection(id, Ok(reply))
        } else {
            self.subscribe(id, named, Occasion::Opening(reply.into()))
        }
    }

    /// Starts the flow of all that is stored to a client that has just been told that its session
    /// is open.
    pub(super) fn resume_consumers(&mut self, id: ConnectionId) {
        let key = self.client_of(id);
        self.clients.attach_queue(key, &mut self.store, &mut self.connections, self.me);
        let is_stored =
            |it: &Source| matches!(it, Source::Shared(_) | Source::Queue(_) | Source::Stream(_));
        let stored = self.subscriptions_to(key, is_stored);
        if !stored.is_empty() {
            self.subscribe(id, stored, Occasion::Opened);
        }
    }

    /// The client's connection has ended.
    pub(super) fn client_left(&mut self, key: ClientKey, connection: &Connection, ending: &Ending) {
        let (keeps_will, expiry_s) = match *ending {
            Ending::Goodbye { publish_will, session_expiry_s } => (publish_will, session_expiry_s),
            _ => (true, None),
        };
        let client = &mut self.clients[key];
        self.books[client.namespace].status.sessions_connected -= 1;
        client.connection = None;
        client.subscriptions.for_each_mut(|subscription| subscription.consumer = None);
        let expiry_s = expiry_s.unwrap_or(client.terms.expiry_s);
        let lasts = expiry_s > 0 && client.slot.is_durable();
        self.announce_departure(connection, ending);
        if !keeps_will {
            self.set_will(key, None);
        }
        if lasts {
            self.set_terms(key, ClientTerms { expiry_s, ..self.clients[key].terms.clone() });
            self.start_absence(key);
        } else {
            self.end_client(key);
        }
    }

    /// Discards a session that has no connection.
    pub(super) fn end_client(&mut self, key: ClientKey) {
        for subscribe in self.subscriptions_to(key, |_| true) {
            self.uninstall_subscription(key, &subscribe.source);
        }
        self.publish_will(key);
        self.timers.cancel(Timer::Expiry(key));
        self.backfills.forget(key);
        let Client { id, namespace, slot, terms_pin, .. } = self.clients.remove(key);
        self.books[namespace].status.sessions -= 1;
        self.store.queues.delete(id, &mut self.store.lanes, &mut self.outbox);
        self.store.write_client(slot, namespace, &ClientRecord::Ended(id));
        let pins = self.unreleased.forget(id).chain(terms_pin);
        pins.for_each(|pin| self.store.lanes[slot].unpin(pin));
    }

    /// Discards a session with its connection, which is told the `reason`.
    pub(super) fn evict_client(&mut self, key: ClientKey, reason: CloseReason) {
        if let Some(id) = self.clients[key].connection {
            self.close(id, Ending::Imposed(reason));
        }
        if self.clients.get(key).is_some() {
            self.end_client(key);
        }
    }

    fn client_of(&self, id: ConnectionId) -> ClientKey {
        self.connections[id].client.expect("a protocol opens its session first")
    }

    /// Starts the count to a session's will and to its expiry. One whose client was connected when
    /// the broker stopped counts from now.
    fn start_absence(&mut self, key: ClientKey) {
        if self.clients[key].will.as_ref().is_some_and(|it| it.delay_s() == 0) {
            self.publish_will(key);
        }
        let Client { terms, will, .. } = &self.clients[key];
        let left_at_ms = terms.left_at_ms.map_or(self.now.wall_ms, NonZeroU64::get);
        let expiry = (terms.expiry_s != NEVER).then_some((Timer::Expiry(key), terms.expiry_s));
        let will = will.as_ref().map(|it| (Timer::Will(key), it.delay_s()));
        for (timer, wait_s) in expiry.into_iter().chain(will) {
            let left_ms = (left_at_ms + u64::from(wait_s) * 1000).saturating_sub(self.now.wall_ms);
            self.timers.set(timer, self.now.monotonic_ms + left_ms);
        }
        if expiry.or(will).is_some() {
            self.set_terms(
                key,
                ClientTerms { left_at_ms: NonZeroU64::new(left_at_ms), ..terms.clone() },
            );
        }
    }

    /// Changes a session's terms, and records them unless the lane has the same.
    fn set_terms(&mut self, key: ClientKey, terms: ClientTerms) {
        let client = &mut self.clients[key];
        if client.terms == terms && (client.terms_pin.is_some() || !client.slot.is_durable()) {
            return;
        }
        client.terms = terms.clone();
        let record = ClientRecord::Terms(client.id, terms);
        let pin = self.store.write_client(client.slot, client.namespace, &record);
        if let Some(earlier) = std::mem::replace(&mut client.terms_pin, pin) {
            self.store.lanes[client.slot].unpin(earlier);
        }
    }
}
