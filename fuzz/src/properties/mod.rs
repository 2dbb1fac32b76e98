//! The properties, by what they are about.

pub mod amqp;
pub mod batches;
pub mod broker;
pub mod chunks;
pub mod imports;
pub mod journal;
pub mod kafka;
pub mod lanes;
pub mod logins;
pub mod metadata;
pub mod mqtt;
pub mod names;
pub mod preambles;
pub mod typed;

/// Takes the first byte of an input as the size of the pieces that the rest is to come in.
fn pieces(input: &[u8]) -> (usize, &[u8]) {
    input.split_first().map_or((1, input), |(&first, rest)| (usize::from(first) + 1, rest))
}

/// Checks a decoder of one frame, which gives the frame's size or `None` while it needs more: with
/// less of the input it must either wait or come to the same.
fn check_prefixes<'a, T: PartialEq + std::fmt::Debug, E: PartialEq + std::fmt::Debug>(
    input: &'a [u8],
    decode: impl Fn(&'a [u8]) -> Result<Option<(T, usize)>, E>,
) {
    let whole = decode(input);
    let size = if let Ok(Some((_, size))) = whole { Some(size) } else { None };
    for len in (0..input.len().min(12)).chain(size.into_iter().flat_map(|size| [size - 1, size])) {
        match decode(&input[..len]) {
            Ok(None) => assert!(size.is_none_or(|size| len < size), "it waits beyond its frame"),
            part => assert_eq!(part, whole, "after {len} bytes"),
        }
    }
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

/// An input as so many texts, which NUL bytes part.
fn fields<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    let mut fields = str::from_utf8(input).ok()?.splitn(N, '\0');
    Some([(); N].map(|()| fields.next().unwrap_or_default()))
}
