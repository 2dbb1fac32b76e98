//! What a shard notes of each namespace: its counters, its drops and its share of the quotas.

mod drops;

use std::ops::{Index, IndexMut};

use trifurca_model::{DestinationId, NamespaceId, ShardStatus};

use self::drops::Drops;
pub use self::drops::Spot;
use crate::IdMap;

#[derive(Debug, Default)]
pub struct Book {
    pub status: ShardStatus,
    pub drops: Drops,
    /// The messages that publishers here may still publish.
    pub messages: Allowance,
    /// How many more they may once those are paid for.
    pub granted: i64,
    /// The bytes that they may still store before the namespace is measured again.
    pub bytes: Allowance,
    /// The namespace stores all that it may.
    pub is_full: bool,
    /// By named subscription.
    pub deliveries: IdMap<DestinationId, u64>,
}

/// What a shard may use of a quota without asking.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// Below zero it is a debt.
    pub left: i64,
    /// It has asked for more, and the publishers that have overdrawn it wait.
    pub is_asking: bool,
}

impl Default for Allowance {
    /// That for no quota.
    fn default() -> Self {
        Self { left: i64::MAX, is_asking: false }
    }
}

/// By namespace. A book is opened when it is first written to.
#[derive(Debug, Default)]
pub struct Books {
    books: Vec<Option<Box<Book>>>,
    blank: Book,
}

impl Books {
    #[cold]
    fn open(&mut self, index: usize) {
        self.books.resize_with(self.books.len().max(index + 1), || None);
        self.books[index] = Some(Box::default());
    }
}

impl Index<NamespaceId> for Books {
    type Output = Book;

    #[inline]
    fn index(&self, id: NamespaceId) -> &Book {
        self.books.get(id.0 as usize).and_then(Option::as_deref).unwrap_or(&self.blank)
    }
}

impl IndexMut<NamespaceId> for Books {
    #[inline]
    fn index_mut(&mut self, id: NamespaceId) -> &mut Book {
        let index = id.0 as usize;
        if !matches!(self.books.get(index), Some(Some(_))) {
            self.open(index);
        }
        self.books[index].as_deref_mut().expect("it is open")
    }
}
