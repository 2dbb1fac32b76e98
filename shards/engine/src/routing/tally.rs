//! A sorted set that counts how often each value was added.

use std::collections::BTreeMap;

/// Most filters have one value, which then needs no allocation. One that a whole fleet subscribes
/// to has very many, which come and go in any order.
#[derive(Debug, Default)]
pub enum Tally<T> {
    #[default]
    Empty,
    One(T, u32),
    #[expect(clippy::box_collection, reason = "it keeps a node of the trie to one cache line")]
    Many(Box<BTreeMap<T, u32>>),
}

impl<T: Copy + Ord> Tally<T> {
    pub fn add(&mut self, value: T) {
        match self {
            Self::Empty => *self = Self::One(value, 1),
            Self::One(only, count) if *only == value => *count += 1,
            Self::One(only, count) => {
                *self = Self::Many(Box::new([(*only, *count), (value, 1)].into()))
            }
            Self::Many(counts) => *counts.entry(value).or_default() += 1,
        }
    }

    pub fn remove(&mut self, value: T) {
        let count = match self {
            Self::One(only, count) if *only == value => Some(count),
            Self::Many(counts) => counts.get_mut(&value),
            Self::Empty | Self::One(..) => None,
        };
        let count = count.expect("the value was added");
        *count -= 1;
        match (*count, &mut *self) {
            (1.., _) => {}
            (0, Self::Many(counts)) if counts.len() > 1 => _ = counts.remove(&value),
            (0, _) => *self = Self::Empty,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        let (only, many) = match self {
            Self::Empty => (None, Default::default()),
            Self::One(only, _) => (Some(only), Default::default()),
            Self::Many(counts) => (None, counts.keys()),
        };
        only.into_iter().chain(many).copied()
    }
}
