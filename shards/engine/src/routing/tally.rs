//! A small sorted set that counts how often each value was added.

/// Most filters have one value, which then needs no allocation.
#[derive(Debug, Default)]
pub enum Tally<T> {
    #[default]
    Empty,
    One((T, u32)),
    #[expect(clippy::box_collection, reason = "it keeps a node of the trie to one cache line")]
    Many(Box<Vec<(T, u32)>>),
}

impl<T: Copy + Ord> Tally<T> {
    pub fn add(&mut self, value: T) {
        match (self.find(value), &mut *self) {
            (Ok(at), _) => self.entries_mut()[at].1 += 1,
            (Err(_), Self::Empty) => *self = Self::One((value, 1)),
            (Err(at), Self::Many(entries)) => entries.insert(at, (value, 1)),
            (Err(_), &mut Self::One(only)) => {
                *self = Self::Many(Box::new(vec![only]));
                self.add(value);
            }
        }
    }

    pub fn remove(&mut self, value: T) {
        let at = self.find(value).expect("the value was added");
        let (_, count) = &mut self.entries_mut()[at];
        *count -= 1;
        match (*count, &mut *self) {
            (1.., _) => {}
            (0, Self::Many(entries)) if entries.len() > 1 => _ = entries.remove(at),
            (0, _) => *self = Self::Empty,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.entries().iter().map(|&(value, _)| value)
    }

    fn find(&self, value: T) -> Result<usize, usize> {
        self.entries().binary_search_by_key(&value, |&(value, _)| value)
    }

    fn entries(&self) -> &[(T, u32)] {
        match self {
            Self::Empty => &[],
            Self::One(only) => std::slice::from_ref(only),
            Self::Many(entries) => entries,
        }
    }

    fn entries_mut(&mut self) -> &mut [(T, u32)] {
        match self {
            Self::Empty => &mut [],
            Self::One(only) => std::slice::from_mut(only),
            Self::Many(entries) => entries,
        }
    }
}
