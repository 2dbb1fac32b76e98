//! A bounded queue in which peers take turns.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use crate::throttle::Peer;

/// Each peer's items stay in order. When it is full, the peer with the most gives way.
pub struct FairQueue<T> {
    /// None is empty.
    lines: HashMap<Peer, VecDeque<T>>,
    /// The peers that have a line, the next one first.
    turns: VecDeque<Peer>,
    room: usize,
}

impl<T> FairQueue<T> {
    pub fn new(room: usize) -> Self {
        Self { lines: HashMap::new(), turns: VecDeque::new(), room }
    }

    pub fn holds(&self, peer: Peer) -> bool {
        self.lines.contains_key(&peer)
    }

    /// Adds an item. Returns the one that there is no room for, which may be the same.
    pub fn push(&mut self, peer: Peer, item: T) -> Option<T> {
        let mut displaced = None;
        if self.room == 0 {
            let own = self.lines.get(&peer).map_or(0, VecDeque::len);
            match self.lines.values_mut().max_by_key(|line| line.len()) {
                Some(longest) if longest.len() > own + 1 => displaced = longest.pop_back(),
                _ => return Some(item),
            }
        } else {
            self.room -= 1;
        }
        let line = self.lines.entry(peer).or_default();
        if line.is_empty() {
            self.turns.push_back(peer);
        }
        line.push_back(item);
        displaced
    }

    pub fn pop(&mut self) -> Option<T> {
        let peer = self.turns.pop_front()?;
        let Entry::Occupied(mut line) = self.lines.entry(peer) else {
            unreachable!("a peer that has a turn has a line");
        };
        let item = line.get_mut().pop_front();
        if line.get().is_empty() {
            line.remove();
        } else {
            self.turns.push_back(peer);
        }
        self.room += 1;
        item
    }
}
