//! The CRC32C of any stretch of a segment, at a cost that does not grow with its length.
//!
//! After damage, every byte may start a record of any length. To checksum each candidate in full
//! would take hours for a large message made of small numbers.

use std::ops::Range;

use crate::crc32c;

const STEP_BYTES: usize = 1024;

/// Castagnoli's, with x⁰ as the highest bit.
const POLYNOMIAL: u32 = 0x82F6_3B78;

/// What a checksum is multiplied by when 2ⁿ bytes follow.
const POWERS: [u32; 32] = {
    let (mut powers, mut n) = ([1 << (31 - 8); 32], 1);
    while n < powers.len() {
        powers[n] = multiply(powers[n - 1], powers[n - 1]);
        n += 1;
    }
    powers
};

pub struct Sums<'a> {
    bytes: &'a [u8],
    /// The checksum of all before each step.
    prefixes: Vec<u32>,
}

impl<'a> Sums<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let running = bytes.chunks_exact(STEP_BYTES).scan(0, |sum, step| {
            *sum = shift(*sum, STEP_BYTES) ^ crc32c(step);
            Some(*sum)
        });
        Self { bytes, prefixes: [0].into_iter().chain(running).collect() }
    }

    pub fn of(&self, range: Range<usize>) -> u32 {
        if range.len() <= 8 * STEP_BYTES {
            return crc32c(&self.bytes[range]);
        }
        self.before(range.end) ^ shift(self.before(range.start), range.len())
    }

    fn before(&self, end: usize) -> u32 {
        let rest = &self.bytes[end - end % STEP_BYTES..end];
        shift(self.prefixes[end / STEP_BYTES], rest.len()) ^ crc32c(rest)
    }
}

/// What a checksum adds to that of the same bytes with `len` more after them.
fn shift(sum: u32, len: usize) -> u32 {
    let powers = POWERS.iter().enumerate().filter(|(n, _)| len >> n & 1 == 1);
    powers.fold(sum, |sum, (_, &power)| multiply(sum, power))
}

const fn multiply(mut a: u32, mut b: u32) -> u32 {
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        (a, b) = (a << 1, (b >> 1) ^ (POLYNOMIAL * (b & 1)));
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_has_the_checksum_of_its_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..100 * STEP_BYTES).map(|_| rng.u8(..)).collect();
        let sums = Sums::new(&bytes);
        assert_eq!(sums.of(0..bytes.len()), crc32c(&bytes));
        for _ in 0..500 {
            let start = rng.usize(..bytes.len());
            let range = start..rng.usize(start..=bytes.len());
            assert_eq!(sums.of(range.clone()), crc32c(&bytes[range]));
        }
    }
}
