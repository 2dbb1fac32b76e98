//! Keeping a namespace within its quotas, over all shards.
//!
//! One shard, the keeper, counts connections and hands out the right to publish in slices. What a
//! namespace stores each shard finds out for itself, whenever its publishers have used up their
//! part of what was free. Either way a message costs one subtraction, and a publisher that
//! overdraws is paused until the answer has come.

use trifurca_model::{NamespaceId, Quotas, Refusal, RefusalKind, ShardId, ShardStatus};

use super::Shard;
use super::connection::Throttle;
use super::tasks::Requester;
use super::timers::Timer;
use crate::IdMap;
use crate::books::{Allowance, Book};
use crate::mesh::Control;

pub const KEEPER: ShardId = ShardId(0);

/// A slice is what a namespace may publish in this part of a second.
const SLICES_PER_SECOND: u64 = 100;

/// A namespace that has been quiet may publish this long's worth at once.
const BURST_NS: u128 = 1_000_000_000;

/// A shard stores at least this part of a quota between two measures.
const MEASURES_PER_QUOTA: u64 = 64;

/// What the keeper knows of each namespace.
#[derive(Debug, Default)]
pub struct Keeper(IdMap<NamespaceId, Account>);

#[derive(Debug, Default)]
struct Account {
    /// Below zero for a moment, if a connection has moved and its end is heard of first.
    connections: i64,
    /// When all that has been granted is paid for: monotonic time, plus the burst.
    paid_at_ns: u128,
}

impl Keeper {
    pub fn count(&mut self, namespace: NamespaceId, change: i8) {
        self.0.entry(namespace).or_default().connections += i64::from(change);
    }
}

impl Shard {
    pub(super) fn quotas_of(&self, namespace: NamespaceId) -> Quotas {
        self.catalog.tenants.get(namespace).map(|it| it.definition.quotas).unwrap_or_default()
    }

    /// Puts a namespace's quotas in force, which may have changed.
    pub(super) fn adopt_quotas(&mut self, namespace: NamespaceId) {
        let (quotas, book) = (self.quotas_of(namespace), &mut self.books[namespace]);
        book.messages.left = quotas.publish_rate.map_or(i64::MAX, |_| 0);
        if self.timers.is_set(Timer::Grant(namespace)) {
            book.granted = 0;
            self.timers.set(Timer::Grant(namespace), self.now.monotonic_ms);
        }
        self.quotas.0.entry(namespace).and_modify(|account| account.paid_at_ns = 0);
        match quotas.storage_bytes {
            Some(_) => self.ask_for_measure(namespace),
            None => (book.bytes.left, book.is_full) = (i64::MAX, false),
        }
    }

    /// At the keeper.
    pub(super) fn admit_connection(&mut self, namespace: NamespaceId) -> Result<(), Refusal> {
        let most = self.quotas_of(namespace).connections.unwrap_or(u64::MAX);
        let account = self.quotas.0.entry(namespace).or_default();
        if account.connections.max(0) as u64 >= most {
            let reason = format!("the namespace has reached its quota of {most} connections");
            return Err(Refusal::new(RefusalKind::Limit, reason));
        }
        account.connections += 1;
        Ok(())
    }

    /// Charges a namespace for what a client has published, and tells whether that must pause.
    #[inline]
    pub(super) fn spend(
        &mut self,
        namespace: NamespaceId,
        messages: u32,
        stored_bytes: usize,
    ) -> Option<Throttle> {
        let book = &mut self.books[namespace];
        book.messages.left -= i64::from(messages);
        book.bytes.left -= stored_bytes as i64;
        (book.messages.left < 0 || book.bytes.left < 0).then(|| self.replenish(namespace))
    }

    #[cold]
    fn replenish(&mut self, namespace: NamespaceId) -> Throttle {
        self.ask_for_messages(namespace);
        if self.books[namespace].bytes.left < 0 {
            self.ask_for_measure(namespace);
        }
        Throttle::Quota
    }

    fn ask_for_messages(&mut self, namespace: NamespaceId) {
        let Allowance { left, is_asking } = &mut self.books[namespace].messages;
        if *left < 0 && !std::mem::replace(is_asking, true) {
            self.outbox.control(KEEPER, Control::WantMessages(namespace, -*left));
        }
    }

    /// At the keeper: grants a debt and a slice, from the time when the rate has paid for them.
    pub(super) fn grant_messages(&mut self, to: ShardId, namespace: NamespaceId, debt: i64) {
        let rate = self.quotas_of(namespace).publish_rate.unwrap_or(u64::MAX);
        let count = debt + (rate / SLICES_PER_SECOND).min(u32::MAX.into()) as i64;
        let paid_at_ns = &mut self.quotas.0.entry(namespace).or_default().paid_at_ns;
        let now_ns = u128::from(self.now.monotonic_ms) * 1_000_000;
        *paid_at_ns = now_ns.max(*paid_at_ns) + count as u128 * 1_000_000_000 / u128::from(rate);
        let at_ms = (paid_at_ns.saturating_sub(BURST_NS) / 1_000_000) as u64;
        self.outbox.control(to, Control::GrantMessages(namespace, count, at_ms));
    }

    pub(super) fn take_grant(&mut self, namespace: NamespaceId, count: i64, at_ms: u64) {
        self.books[namespace].granted = count;
        self.timers.set(Timer::Grant(namespace), at_ms);
    }

    pub(super) fn use_grant(&mut self, namespace: NamespaceId) {
        let Book { messages, granted, .. } = &mut self.books[namespace];
        *messages = Allowance { left: messages.left.saturating_add(*granted), is_asking: false };
    }

    /// Call it about once a second: consumers free space, and dead letters and replays take it.
    pub(super) fn measure_quotas(&mut self) {
        let limited =
            self.catalog.tenants.all().filter(|it| it.definition.quotas.storage_bytes.is_some());
        let is_in_use =
            |&id: &NamespaceId| self.books[id].status.connections > 0 || self.books[id].is_full;
        for namespace in Vec::from_iter(limited.map(|it| it.id).filter(is_in_use)) {
            self.ask_for_measure(namespace);
        }
    }

    fn ask_for_measure(&mut self, namespace: NamespaceId) {
        let is_asking = &mut self.books[namespace].bytes.is_asking;
        if !self.lifecycle.is_stopping() && !std::mem::replace(is_asking, true) {
            self.gather_status(Requester::Quota(namespace), namespace);
        }
    }

    pub(super) fn take_measure(&mut self, namespace: NamespaceId, shards: &[ShardStatus]) {
        let quota = self.quotas_of(namespace).storage_bytes.unwrap_or(u64::MAX);
        let free = quota.saturating_sub(shards.iter().map(|it| it.stored_bytes).sum());
        // While it is full nothing more is stored, so nobody need pause.
        let part = if free == 0 { u64::MAX } else { free / shards.len() as u64 };
        let left = part.max(quota / MEASURES_PER_QUOTA).try_into().unwrap_or(i64::MAX);
        let book = &mut self.books[namespace];
        (book.bytes, book.is_full) = (Allowance { left, is_asking: false }, free == 0);
    }
}
