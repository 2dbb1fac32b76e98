//! Publishes that must arrive exactly once.
//!
//! The message becomes a [forward](crate::store::Forward) of the session's lane, in the commit that
//! also records its id as held. So after any crash there are either both or neither: a retry is
//! known for one, and the lane sees to it that each destination gets the first try once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use smallvec::SmallVec;
use trifurca_model::{
    Command, DestinationId, Outcome, OwnedMessage, Publication, PublishId, Receipt,
};

use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::routing::Passage;
use crate::shard::Shard;
use crate::shard::connection::Throttle;
use crate::shard::publish::RECORD_BYTES;
use crate::shard::tasks::{Task, Work};
use crate::store::{ClientRecord, Errand, IdPage, Pin};
use crate::verdict::Verdict;

/// The ids that sessions hold: from their publish until the client releases them.
#[derive(Debug, Default)]
pub struct Unreleased {
    /// By session and by the high byte of the ids, so that a change rewrites a small record.
    pages: BTreeMap<(DestinationId, u8), Page>,
    changed: Vec<(DestinationId, u8)>,
    /// The held ids whose message is still on its way.
    attempts: BTreeMap<(DestinationId, PublishId), TaskKey>,
}

#[derive(Debug)]
struct Page {
    client: ClientKey,
    ids: IdPage,
    pin: Option<Pin>,
    is_changed: bool,
}

/// A message on its way, and the receipts of the tries that wait for it.
#[derive(Debug)]
pub struct Attempt {
    id: (DestinationId, PublishId),
    pub client: ClientKey,
    /// No crash may publish it again after its client has been told, and has perhaps removed it.
    is_retained: bool,
    receipts: SmallVec<[(ConnectionId, u32); 1]>,
    pub outcome: Outcome,
}

impl Attempt {
    fn new(id: (DestinationId, PublishId), client: ClientKey, message: &OwnedMessage) -> Self {
        let is_retained = message.view().retain;
        Self { id, client, is_retained, receipts: SmallVec::new(), outcome: Outcome::Routed }
    }
}

impl Unreleased {
    pub fn restore(
        &mut self,
        (session, client): (DestinationId, ClientKey),
        pages: Vec<(u8, IdPage, Pin)>,
    ) {
        for (number, ids, pin) in pages {
            let page = Page { client, ids, pin: Some(pin), is_changed: false };
            self.pages.insert((session, number), page);
        }
    }

    /// The session that holds an id, if it still does.
    fn holder(&self, (session, id): (DestinationId, PublishId)) -> Option<ClientKey> {
        let [number, low] = id.0.to_be_bytes();
        self.pages.get(&(session, number)).filter(|it| it.ids.has(low)).map(|it| it.client)
    }

    /// Drops all that a session holds, and returns the records of that.
    pub fn forget(&mut self, session: DestinationId) -> impl Iterator<Item = Pin> {
        let attempts = (session, PublishId(0))..=(session, PublishId(u16::MAX));
        self.attempts.extract_if(attempts, |_, _| true).for_each(drop);
        let pages = self.pages.extract_if((session, 0)..=(session, u8::MAX), |_, _| true);
        pages.filter_map(|(_, page)| page.pin)
    }

    fn set(&mut self, (session, id): (DestinationId, PublishId), client: ClientKey, is_held: bool) {
        let [number, low] = id.0.to_be_bytes();
        let blank = Page { client, ids: IdPage::default(), pin: None, is_changed: false };
        let page = self.pages.entry((session, number)).or_insert(blank);
        page.ids.set(low, is_held);
        if !std::mem::replace(&mut page.is_changed, true) {
            self.changed.push((session, number));
        }
    }

    /// Tells whether the id was held.
    fn release(&mut self, id: (DestinationId, PublishId)) -> bool {
        self.attempts.remove(&id);
        self.holder(id).map(|client| self.set(id, client, false)).is_some()
    }
}

impl Shard {
    pub(in crate::shard) fn publish_once(
        &mut self,
        connection: ConnectionId,
        message: Box<OwnedMessage>,
        publish_id: PublishId,
        receipt: Receipt,
    ) {
        let key = self.client_of(connection);
        let (namespace, slot) = (self.clients[key].namespace, self.clients[key].slot);
        let id = (self.clients[key].id, publish_id);
        let (mut verdict, bytes) = (Verdict::new(1), message.view().size() + RECORD_BYTES);
        if self.unreleased.holder(id).is_none() {
            if self.judge_publish(connection, &message.view(), &[]).is_err() {
                return self.await_outcome(connection, receipt, Verdict::denied(), None);
            }
            if self.is_short_of_space()
                && (slot.is_durable() || self.may_store(namespace, &message.view()))
            {
                return self.park(connection, Command::PublishOnce(message, publish_id, receipt));
            }
            self.unreleased.set(id, key, true);
            if self.probe(connection, message.view().topic) == Some(Passage::Internal) {
                verdict = Verdict::new(0);
            } else {
                let task = self.start(Work::Attempt(Attempt::new(id, key, &message)));
                self.unreleased.attempts.insert(id, task);
                let publication = Publication { message: *message, copies: Vec::new() };
                self.take_on((slot, task), namespace, publication, Errand::Once(id.0, id.1));
            }
        }
        if let Some(&task) = self.unreleased.attempts.get(&id)
            && let Work::Attempt(attempt) = &mut self.tasks[task].work
        {
            attempt
                .receipts
                .push((connection, self.connections[connection].receipts().next_number()));
            verdict.syncs = 1;
        }
        let throttle = self.store.forwards.is_full(slot).then_some(Throttle::Forwards(slot));
        let throttle = self.spend(namespace, 1, bytes).or(throttle);
        self.await_outcome(connection, receipt, verdict, throttle);
    }

    /// Every destination has synced the message, or has refused it.
    pub(in crate::shard) fn finish_attempt(&mut self, task: TaskKey, attempt: Attempt) {
        let Attempt { id, is_retained, receipts, outcome, .. } = attempt;
        let is_freed = match self.unreleased.attempts.entry(id) {
            Entry::Occupied(entry) if *entry.get() == task => {
                entry.remove();
                outcome == Outcome::Rejected && self.unreleased.release(id)
            }
            _ => false,
        };
        for (connection, number) in receipts {
            if (is_freed || is_retained) && self.connections.get(connection).is_some() {
                self.hold_output(connection);
            }
            self.on_receipt_synced(connection, number, outcome);
        }
    }

    pub(in crate::shard) fn release(&mut self, connection: ConnectionId, id: PublishId) {
        let was_held = self.unreleased.release((self.clients[self.client_of(connection)].id, id));
        self.connections.speak(connection, |session, out| session.released(id, was_held, out));
        // The client may now use the id again, so no crash may bring it back.
        self.hold_output(connection);
    }

    /// Has retries wait for the messages that recovery has found on their way.
    pub(super) fn resume_attempts(&mut self) {
        self.store.forwards.adopt(|forward| {
            let Errand::Once(session, id) = forward.errand else { return None };
            let client = self.unreleased.holder((session, id))?;
            let work =
                Work::Attempt(Attempt::new((session, id), client, &forward.publication.message));
            let task = self.tasks.insert(Task { waiting: 1, work });
            self.unreleased.attempts.insert((session, id), task);
            Some(task)
        });
    }

    /// Writes the pages that have changed, into the commit of whatever has changed them.
    pub(in crate::shard) fn record_unreleased(&mut self) {
        let Unreleased { pages, changed, .. } = &mut self.unreleased;
        for (session, number) in changed.drain(..) {
            let Entry::Occupied(mut entry) = pages.entry((session, number)) else { continue };
            let (page, client) = (entry.get(), &self.clients[entry.get().client]);
            let record = ClientRecord::Unreleased(session, number, page.ids);
            let pin = self.store.write_client(client.slot, client.namespace, &record);
            page.pin.into_iter().for_each(|old| self.store.lanes[client.slot].unpin(old));
            if page.ids.is_empty() {
                entry.remove();
            } else {
                (entry.get_mut().pin, entry.get_mut().is_changed) = (pin, false);
            }
        }
    }
}
