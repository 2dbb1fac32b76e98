//! What a shard's publishers have on its way to each shard's disk, and who waits for it.
//!
//! A shard syncs publishes in the order that they reach it, so it acknowledges them with a mere
//! count, and this ledger knows whose they were. The same count returns their credit.

use std::collections::VecDeque;

use trifurca_model::ShardId;

use crate::Config;
use crate::ids::{ConnectionId, TaskKey};
use crate::store::LaneSlot;

/// What a stored message costs besides its bytes: its record's framing, and entries like these.
const OVERHEAD_BYTES: usize = 64;

/// Who waits for a publish to be synced.
#[derive(Clone, Copy, Debug)]
pub enum Payer {
    Nobody,
    /// A receipt, by its number among those of the connection.
    Receipt(ConnectionId, u32),
    /// A produced batch that it is a record of.
    Append(TaskKey),
    /// A forward, by its ticket.
    Forward(LaneSlot, u64),
}

#[derive(Debug, Default)]
struct Account {
    owed_bytes: usize,
    /// The part of that which is not for produced batches.
    published_bytes: usize,
    publishes: VecDeque<(Payer, u32)>,
}

#[derive(Debug)]
pub struct Ledger {
    accounts: Vec<Account>,
    /// This shard's share of each shard's credit.
    credit_bytes: usize,
}

impl Ledger {
    pub fn new(config: &Config) -> Self {
        // With many shards an equal share would starve a lone busy publisher.
        let credit_bytes = config.sizes.credit_bytes / usize::from(config.shards).min(8);
        Self { accounts: (0..config.shards).map(|_| Account::default()).collect(), credit_bytes }
    }

    #[inline]
    pub fn charge_publish(&mut self, to: ShardId, payer: Payer, bytes: usize) {
        let cost = self.charge(to, bytes);
        let account = &mut self.accounts[to.index()];
        account.published_bytes += cost;
        account.publishes.push_back((payer, cost as u32));
    }

    /// The oldest publish to `from` is synced.
    #[inline]
    pub fn refund_publish(&mut self, from: ShardId) -> Payer {
        let (payer, cost) =
            self.accounts[from.index()].publishes.pop_front().expect("it was charged");
        self.accounts[from.index()].published_bytes -= cost as usize;
        self.refund(from, cost as usize);
        payer
    }

    /// Returns the cost, for a later [`refund`](Self::refund).
    #[inline]
    pub fn charge(&mut self, to: ShardId, bytes: usize) -> usize {
        self.accounts[to.index()].owed_bytes += bytes + OVERHEAD_BYTES;
        bytes + OVERHEAD_BYTES
    }

    #[inline]
    pub fn refund(&mut self, from: ShardId, cost: usize) {
        self.accounts[from.index()].owed_bytes -= cost;
    }

    #[inline]
    pub fn has_credit(&self, with: ShardId) -> bool {
        self.accounts[with.index()].owed_bytes < self.credit_bytes
    }

    /// By how much publishers have gone beyond their credit, with all shards together.
    pub fn overdrawn_bytes(&self) -> usize {
        self.accounts.iter().map(|it| it.owed_bytes.saturating_sub(self.credit_bytes)).sum()
    }

    /// Produced batches keep their credit until their forwards have arrived, so those cannot be
    /// made to wait for it.
    pub fn has_credit_to_forward(&self, with: ShardId) -> bool {
        self.accounts[with.index()].published_bytes < self.credit_bytes
    }

    /// Whether every publish for `shard` to store is known to have reached it.
    pub fn is_even_with(&self, shard: ShardId) -> bool {
        self.accounts[shard.index()].publishes.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.accounts.iter().all(|account| account.owed_bytes == 0)
    }
}
