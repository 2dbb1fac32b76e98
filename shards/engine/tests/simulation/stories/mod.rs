//! Mixed traffic, and one story for each feature that crosses lanes or waits for a time.

mod cleanup;
mod dead_letters;
mod delays;
mod exactly_once;
mod exchanges;
mod groups;
mod growth;
mod mixed;
mod onward;
mod priorities;
mod readers;
mod redrive;
mod replay;
mod retained;
mod salvage;
mod shares;
mod transactions;

use trifurca_storage::sim::SimDisk;

use crate::Outcome;
use crate::stage::{Account, tell};

type Teller = fn(&'static str, u64, SimDisk) -> Outcome<Account>;

pub const STORIES: &[(&str, Teller)] = &[
    ("cleanup", tell::<cleanup::Cleanup>),
    ("dead_letters", tell::<dead_letters::DeadLetters>),
    ("delays", tell::<delays::Delays>),
    ("exactly_once", tell::<exactly_once::ExactlyOnce>),
    ("exchanges", tell::<exchanges::Exchanges>),
    ("groups", tell::<groups::Groups>),
    ("growth", tell::<growth::Growth>),
    ("mixed", tell::<mixed::Mixed>),
    ("onward", tell::<onward::Onward>),
    ("priorities", tell::<priorities::Priorities>),
    ("readers", tell::<readers::Readers>),
    ("redrive", tell::<redrive::Redrive>),
    ("replay", tell::<replay::Replay>),
    ("retained", tell::<retained::Retained>),
    ("shares", tell::<shares::Shares>),
    ("transactions", tell::<transactions::Transactions>),
];

/// The stories take turns.
pub fn story_of(seed: u64) -> (&'static str, Teller) {
    STORIES[(seed % STORIES.len() as u64) as usize]
}
