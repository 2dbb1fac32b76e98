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

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[test]
    fn peers_take_turns_and_the_greediest_gives_way() {
        let [a, b, c] = [1, 2, 3].map(|host| Peer::from(IpAddr::from([10, 0, 0, host])));
        let mut queue = FairQueue::new(4);
        let pushed = [(a, 1), (a, 2), (a, 3), (a, 4), (a, 5), (b, 6), (c, 7), (c, 8)];
        let refused: Vec<_> = pushed.into_iter().filter_map(|it| queue.push(it.0, it.1)).collect();
        assert_eq!(refused, [5, 4, 3, 8]);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop())), [1, 6, 7, 2]);
        assert!(!queue.holds(a) && queue.room == 4);
    }
}
