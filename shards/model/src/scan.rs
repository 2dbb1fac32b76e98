//! Passes over short texts, in blocks of a fixed size that each compile to a few vector instructions.
//!
//! A plain loop is vectorised too, but leaves up to 31 bytes to a scalar tail, which is all of a
//! usual topic. Here the last block overlaps the one before. Baseline SSE2 and NEON suffice.

/// Whether `test` holds for any byte. It should have no branch.
#[inline(always)]
pub fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let within = |block: &[u8]| block.iter().fold(false, |found, &byte| found | test(byte));
    if let Some(last) = bytes.last_chunk::<16>() {
        within(last) || bytes[..bytes.len() - 1].as_chunks::<16>().0.iter().any(|it| within(it))
    } else if let Some((first, last)) = bytes.first_chunk::<8>().zip(bytes.last_chunk::<8>()) {
        within(first) | within(last)
    } else {
        within(bytes)
    }
}

/// Writes what `change` makes of each byte over `out`.
#[inline(always)]
pub fn map(bytes: &[u8], out: &mut Vec<u8>, change: impl Fn(u8) -> u8 + Copy) {
    out.resize(bytes.len(), 0);
    match bytes.len() {
        16.. => map_blocks::<16>(bytes, out, change),
        8.. => map_blocks::<8>(bytes, out, change),
        _ => out.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = change(byte)),
    }
}

#[inline(always)]
fn map_blocks<const N: usize>(bytes: &[u8], out: &mut [u8], change: impl Fn(u8) -> u8 + Copy) {
    for (to, block) in out.as_chunks_mut::<N>().0.iter_mut().zip(bytes.as_chunks::<N>().0) {
        *to = block.map(change);
    }
    if let Some((to, block)) = out.last_chunk_mut::<N>().zip(bytes.last_chunk::<N>()) {
        *to = block.map(change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_length_is_seen() {
        let mut out = Vec::new();
        for len in (0..70).rev() {
            let bytes: Vec<u8> = (0..len).collect();
            assert!((0..=len).all(|wanted| any(&bytes, |byte| byte == wanted) == (wanted < len)));
            map(&bytes, &mut out, |byte| byte + 1);
            assert!(out.iter().copied().eq(1..=len));
        }
    }
}
