//! What consumers put in their metadata and assignments. The bytes are any client's to choose.
//!
//! Every version of either starts with the same fields, and only those are read.

use std::collections::BTreeSet;

use trifurca_model::wire::Reader;

/// The protocol type of the groups whose bytes these are.
pub const CONSUMER: &str = "consumer";

/// The streams that a member's metadata subscribes to, unless it makes no sense.
pub fn subscription(metadata: &[u8]) -> Option<BTreeSet<&str>> {
    let reader = &mut Reader::new(metadata);
    let _version = reader.i16().ok()?;
    (0..reader.u32().ok()?).map(|_| string(reader)).collect()
}

/// The streams and partitions in an assignment, unless it makes no sense.
pub fn assignment(bytes: &[u8]) -> Option<Vec<(&str, Vec<u32>)>> {
    let reader = &mut Reader::new(bytes);
    let _version = reader.i16().ok()?;
    (0..reader.u32().ok()?).map(|_| Some((string(reader)?, indexes(reader)?))).collect()
}

fn indexes(reader: &mut Reader<'_>) -> Option<Vec<u32>> {
    (0..reader.u32().ok()?).map(|_| reader.u32().ok()).collect()
}

fn string<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    let len = reader.u16().ok()?;
    str::from_utf8(reader.take(len.into()).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASSIGNMENT: &[u8] = b"\0\x03\0\0\0\x01\0\x02ab\0\0\0\x02\0\0\0\x05\0\0\0\x07";

    #[test]
    fn the_fields_of_later_versions_are_passed_over() {
        let metadata = b"\0\x09\0\0\0\x02\0\x01b\0\x01a and more";
        assert_eq!(subscription(metadata), Some(["a", "b"].into()));
        let longer = [ASSIGNMENT, b" and more"].concat();
        assert_eq!(assignment(&longer), Some(vec![("ab", vec![5, 7])]));
    }

    #[test]
    fn bytes_that_end_early_or_claim_too_much_make_no_sense() {
        (0..ASSIGNMENT.len()).for_each(|len| assert_eq!(assignment(&ASSIGNMENT[..len]), None));
        assert_eq!(assignment(b"\0\0\0\0\0\x01\0\x01a\xff\xff\xff\xff"), None);
        assert_eq!(subscription(b"\0\0\x7f\xff\xff\xff"), None);
    }
}
