//! A small sorted set that counts how often each value was added.

use smallvec::SmallVec;

/// Most filters have one value, which then needs no allocation.
#[derive(Debug)]
pub struct Tally<T>(SmallVec<[(T, u32); 1]>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Copy + Ord> Tally<T> {
    pub fn add(&mut self, value: T) {
        match self.find(value) {
            Ok(at) => self.0[at].1 += 1,
            Err(at) => self.0.insert(at, (value, 1)),
        }
    }

    pub fn remove(&mut self, value: T) {
        let at = self.find(value).expect("the value was added");
        self.0[at].1 -= 1;
        if self.0[at].1 == 0 {
            self.0.remove(at);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|&(value, _)| value)
    }

    fn find(&self, value: T) -> Result<usize, usize> {
        self.0.binary_search_by_key(&value, |&(value, _)| value)
    }
}
