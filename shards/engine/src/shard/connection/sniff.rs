//! Telling the protocols apart by a connection's first bytes.

use trifurca_model::{Dialect, Liveness, Refusal, Reply, Scratch, Session, Step, Violation};

const HTTP_METHODS: [&[u8]; 7] =
    [b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS "];

#[derive(Debug, PartialEq, Eq)]
pub enum Sniffed {
    /// It takes more bytes to tell.
    Unsure,
    Messaging(Dialect),
    Http,
    Tls,
    /// Nothing that is spoken here.
    Foreign,
}

pub fn sniff(first: &[u8]) -> Sniffed {
    let could_be = |magic: &[u8]| magic.starts_with(first);
    match first {
        [0x10, ..] => Sniffed::Messaging(Dialect::Mqtt),
        // The length of a first frame that is under 16 MiB.
        [0x00, ..] => Sniffed::Messaging(Dialect::Kafka),
        [b'A', b'M', b'Q', b'P', ..] => Sniffed::Messaging(Dialect::Amqp),
        [0x16, ..] => Sniffed::Tls,
        _ if HTTP_METHODS.iter().any(|method| first.starts_with(method)) => Sniffed::Http,
        _ if could_be(b"AMQP") || HTTP_METHODS.into_iter().any(could_be) => Sniffed::Unsure,
        _ => Sniffed::Foreign,
    }
}

/// The session of a connection whose protocol is not known yet. It has nothing to say.
pub struct Undecided;

impl Session for Undecided {
    fn receive<'a>(
        &mut self,
        _: &'a [u8],
        _: &'a mut Scratch,
        _: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation> {
        Ok(Step::default())
    }

    fn reply(&mut self, _: Result<Reply, Refusal>, _: &mut Vec<u8>) -> Result<(), Violation> {
        unreachable!("it makes no requests")
    }

    fn liveness(&self) -> Liveness {
        Liveness::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bytes_may_come_one_at_a_time() {
        for (greeting, expected) in [
            (&b"\x10"[..], Sniffed::Messaging(Dialect::Mqtt)),
            (b"\0", Sniffed::Messaging(Dialect::Kafka)),
            (b"AMQP", Sniffed::Messaging(Dialect::Amqp)),
            (b"PATCH ", Sniffed::Http),
        ] {
            assert!((0..greeting.len()).all(|len| sniff(&greeting[..len]) == Sniffed::Unsure));
            assert_eq!(sniff(greeting), expected);
        }
    }

    #[test]
    fn a_proxy_header_is_never_guessed() {
        assert_eq!(sniff(b"PROXY TCP4"), Sniffed::Foreign);
    }
}
