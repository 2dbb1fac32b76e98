//! Reading an input as decisions. Once it has run out, each is the first and plainest on offer.

use trifurca_model::limits;

/// Parts the steps of a script, so that a change to one step leaves the others as they were.
pub const STEP_END: u8 = 0xf5;

const SMALL: [u64; 8] = [1, 0, 2, 3, 10, 100, 1000, 60_000];

const EDGES: [u64; 14] = [
    0xff,
    0x7fff,
    0xffff,
    (1 << 31) - 1,
    1 << 31,
    (1 << 32) - 1,
    limits::WAIT_MS,
    1 << 40,
    (1 << 48) - 1,
    1 << 48,
    (1 << 63) - 1,
    1 << 63,
    u64::MAX - 1,
    u64::MAX,
];

#[derive(Debug)]
pub struct Choices<'a>(&'a [u8]);

/// The steps of a script.
pub fn steps(input: &[u8]) -> impl Iterator<Item = Choices<'_>> {
    input.split(|&byte| byte == STEP_END).map(Choices)
}

/// Scripts of random steps, which are the same each time.
pub fn scripts(count: u64, steps: usize, step_bytes: usize) -> Vec<Vec<u8>> {
    let script = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut step = || Vec::from_iter((0..step_bytes).map(|_| rng.u8(..STEP_END)));
        Vec::from_iter((0..steps).map(|_| step())).join(&STEP_END)
    };
    (0..count).map(script).collect()
}

impl<'a> Choices<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(input)
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, end: usize) -> usize {
        let high = if end > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % end.max(1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn flag(&mut self) -> bool {
        self.one_in(2)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Like [`pick`](Self::pick), with a liking for the first three, so that clients meet.
    pub fn usual<T: Copy>(&mut self, items: &[T]) -> T {
        let byte = usize::from(self.byte());
        items[byte / 3 % if byte % 3 == 2 { items.len() } else { items.len().min(3) }]
    }

    /// A number that is mostly small, and else at the edge of some type or limit.
    pub fn number(&mut self) -> u64 {
        let byte = usize::from(self.byte());
        if byte % 4 == 3 { EDGES[byte / 4 % EDGES.len()] } else { SMALL[byte / 4 % SMALL.len()] }
    }

    pub fn edge(&mut self) -> u64 {
        self.pick(&EDGES)
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Makes one change to `bytes`, most likely to what may be a length or a count.
    pub fn garble(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len() + 1);
        let (number, tail) = (self.edge().to_be_bytes(), bytes.len() - at);
        let (old_len, new): (usize, &[u8]) = match self.below(9) {
            0 => (1, &[self.byte()]),
            1 => (1, &[bytes.get(at).map_or(0, |byte| byte.wrapping_add(1))]),
            2 => (1, &[bytes.get(at).map_or(0, |byte| byte.wrapping_sub(1))]),
            3 => (2, &number[6..]),
            4 => (4, &number[4..]),
            5 => (8, &number),
            6 => (8, &[0; 8]),
            7 => (tail, &[]),
            _ => (self.below(8), self.rest()),
        };
        bytes.splice(at..at + old_len.min(tail), new.iter().copied());
    }
}
