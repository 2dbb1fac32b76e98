//! Who takes from a queue, and whose turn it is.

use std::cmp::Reverse;
use std::collections::VecDeque;

use smallvec::SmallVec;
use trifurca_model::{Refusal, RefusalKind};

use crate::IdMap;
use crate::ids::{ConnectionRef, ConsumerRef};
use crate::mesh::{Caller, Terms};

/// What a consumer may still be sent.
#[derive(Debug)]
pub struct Allowance {
    pub terms: Terms,
    pub leased: u32,
    /// What it may hold while the shard has [too many leases](super::leases).
    pub ration: u32,
    /// Goes below zero by the last message, so that no message is too large.
    pub credit_bytes: i64,
    /// Its connection has no room.
    pub is_paused: bool,
    /// It has a place in its rotation.
    is_listed: bool,
    /// Another is the single active consumer.
    is_standing_by: bool,
}

impl Allowance {
    #[inline]
    fn is_open(&self) -> bool {
        self.leased < self.terms.window.min(self.ration)
            && self.credit_bytes > 0
            && !self.is_paused
            && !self.is_standing_by
    }
}

/// The consumers of one priority whose allowance is open, in their turns. One that has closed or
/// gone since it was listed is dropped when it comes to the front, so the first is always good.
#[derive(Debug)]
struct Rotation {
    priority: i32,
    members: usize,
    turns: VecDeque<ConsumerRef>,
}

#[derive(Debug, Default)]
pub struct Takers {
    consumers: IdMap<ConsumerRef, Allowance>,
    /// The highest priority first.
    rotations: SmallVec<[Rotation; 1]>,
    /// If one consumer gets everything: that one, and the others in the order that they came. Any
    /// but the first may have gone.
    succession: VecDeque<ConsumerRef>,
    /// Detached consumers that may still be sending messages back. Nobody is served meanwhile, or
    /// later messages would overtake those.
    pub departing: u32,
    /// Each has asked for one message.
    pub getters: VecDeque<(Caller, ConnectionRef)>,
}

impl Takers {
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = ConsumerRef> {
        self.consumers.keys().copied()
    }

    pub fn attach(
        &mut self,
        consumer: ConsumerRef,
        terms: Terms,
        is_single_active: bool,
    ) -> Result<(), Refusal> {
        if self.consumers.values().next().is_some_and(|it| it.terms.exclusive || terms.exclusive) {
            let reason = "the queue is in use, and one of its consumers asks to be the only one";
            return Err(Refusal::new(RefusalKind::Denied, reason));
        }
        let at = self.find(terms.priority).unwrap_or_else(|at| {
            let rotation =
                Rotation { priority: terms.priority, members: 0, turns: VecDeque::new() };
            self.rotations.insert(at, rotation);
            at
        });
        self.rotations[at].members += 1;
        let allowance = Allowance {
            terms,
            leased: 0,
            ration: u32::MAX,
            credit_bytes: terms.credit_bytes.into(),
            is_paused: false,
            is_listed: false,
            is_standing_by: !self.succession.is_empty(),
        };
        self.succession.extend(is_single_active.then_some(consumer));
        self.consumers.insert(consumer, allowance);
        self.adjust(consumer, |_| {});
        Ok(())
    }

    /// Tells whether it was attached.
    pub fn detach(&mut self, consumer: ConsumerRef) -> bool {
        let Some(allowance) = self.consumers.remove(&consumer) else { return false };
        let at = self.find(allowance.terms.priority).expect("its priority has a rotation");
        let rotation = &mut self.rotations[at];
        rotation.members -= 1;
        if rotation.members == 0 {
            self.rotations.remove(at);
        } else {
            if rotation.turns.len() > 2 * rotation.members {
                rotation.turns.retain(|listed| self.consumers.contains_key(listed));
            }
            self.skip_closed(at);
        }
        let is_attached = |it: &ConsumerRef| self.consumers.contains_key(it);
        if self.succession.len() > 2 * self.consumers.len() {
            self.succession.retain(is_attached);
        }
        while self.succession.pop_front_if(|first| !is_attached(first)).is_some() {}
        if let Some(&active) = self.succession.front() {
            self.adjust(active, |allowance| allowance.is_standing_by = false);
        }
        true
    }

    /// Changes a consumer's allowance, if it is still attached.
    #[inline]
    pub fn adjust(&mut self, consumer: ConsumerRef, change: impl FnOnce(&mut Allowance)) {
        let Some(allowance) = self.consumers.get_mut(&consumer) else { return };
        change(allowance);
        let (is_open, priority) = (allowance.is_open(), allowance.terms.priority);
        if is_open && std::mem::replace(&mut allowance.is_listed, true) {
            return;
        }
        let at = self.find(priority).expect("its priority has a rotation");
        if is_open { self.rotations[at].turns.push_back(consumer) } else { self.skip_closed(at) }
    }

    /// The consumer that gets the next message.
    #[inline]
    pub fn next(&self) -> Option<ConsumerRef> {
        let first = self.rotations.iter().find_map(|rotation| rotation.turns.front());
        first.copied().filter(|_| self.departing == 0)
    }

    /// Whether a getter may be answered now.
    #[inline]
    pub fn has_getter(&self) -> bool {
        !self.getters.is_empty() && self.departing == 0
    }

    /// The [`next`](Self::next) consumer has been sent a message of `bytes`. Returns its own ack
    /// timeout.
    #[inline]
    pub fn served(&mut self, bytes: usize) -> Option<u64> {
        let at = self.rotations.iter().position(|it| !it.turns.is_empty()).expect("one was next");
        let turns = &mut self.rotations[at].turns;
        let consumer = turns.pop_front().expect("it is not empty");
        let allowance = self.consumers.get_mut(&consumer).expect("the first is always good");
        allowance.leased += 1;
        allowance.credit_bytes -= bytes as i64;
        allowance.is_listed = allowance.is_open();
        let ack_timeout_ms = allowance.terms.ack_timeout_ms;
        turns.extend(allowance.is_listed.then_some(consumer));
        if turns.front() != Some(&consumer) {
            self.skip_closed(at);
        }
        ack_timeout_ms
    }

    #[inline]
    fn find(&self, priority: i32) -> Result<usize, usize> {
        self.rotations.binary_search_by_key(&Reverse(priority), |it| Reverse(it.priority))
    }

    fn skip_closed(&mut self, at: usize) {
        let turns = &mut self.rotations[at].turns;
        while let Some(first) = turns.front() {
            match self.consumers.get_mut(first) {
                Some(allowance) if allowance.is_open() => return,
                Some(allowance) => allowance.is_listed = false,
                None => {}
            }
            turns.pop_front();
        }
    }
}
