//! The header that a load balancer puts ahead of a connection: the PROXY protocol, 1 and 2.

use std::net::SocketAddr;

use ppp::{PartialResult, v1, v2};

const V1_PREFIX: &[u8] = b"PROXY ";
const V1_BYTES: usize = 107;

/// What a connection's first bytes are.
#[derive(Debug, PartialEq, Eq)]
pub enum Preamble {
    /// It takes more bytes to tell.
    Incomplete,
    /// A whole header.
    Header {
        /// Its length.
        consumed: usize,
        /// The client's address and the one that it has dialled. `None` for the balancer's own
        /// connections, such as its health checks.
        addresses: Option<(SocketAddr, SocketAddr)>,
    },
    /// No header, and why.
    Invalid(String),
}

/// Reads a header of either version from the start of `input`.
pub fn parse(input: &[u8]) -> Preamble {
    let agrees = |prefix: &[u8]| input.iter().zip(prefix).all(|(a, b)| a == b);
    if agrees(V1_PREFIX) {
        parse_text(&input[..input.len().min(V1_BYTES)])
    } else if agrees(v2::PROTOCOL_PREFIX) {
        parse_binary(input)
    } else {
        Preamble::Invalid("it does not start with one".into())
    }
}

fn parse_text(input: &[u8]) -> Preamble {
    let consumed = match input.iter().position(|&byte| byte == b'\n') {
        Some(end) => end + 1,
        None if input.len() < V1_BYTES => return Preamble::Incomplete,
        None => return Preamble::Invalid(format!("its line is over {V1_BYTES} bytes long")),
    };
    let addresses = match v1::Header::try_from(&input[..consumed]).map(|it| it.addresses) {
        Ok(v1::Addresses::Tcp4(it)) => Some(of_v4(it)),
        Ok(v1::Addresses::Tcp6(it)) => Some(of_v6(it)),
        Ok(v1::Addresses::Unknown) => None,
        Err(error) => return Preamble::Invalid(error.to_string()),
    };
    Preamble::Header { consumed, addresses }
}

fn parse_binary(input: &[u8]) -> Preamble {
    match v2::Header::try_from(input) {
        Ok(header) => {
            let addresses = match (header.command, header.addresses) {
                (v2::Command::Proxy, v2::Addresses::IPv4(it)) => Some(of_v4(it)),
                (v2::Command::Proxy, v2::Addresses::IPv6(it)) => Some(of_v6(it)),
                _ => None,
            };
            Preamble::Header { consumed: header.len(), addresses }
        }
        Err(error) if error.is_incomplete() => Preamble::Incomplete,
        Err(error) => Preamble::Invalid(error.to_string()),
    }
}

fn of_v4(it: v1::IPv4) -> (SocketAddr, SocketAddr) {
    (
        (it.source_address, it.source_port).into(),
        (it.destination_address, it.destination_port).into(),
    )
}

fn of_v6(it: v1::IPv6) -> (SocketAddr, SocketAddr) {
    (
        (it.source_address, it.source_port).into(),
        (it.destination_address, it.destination_port).into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_of_either_version_may_come_a_byte_at_a_time() {
        let addresses = Some((([192, 0, 2, 1], 258).into(), ([192, 0, 2, 2], 80).into()));
        for header in [
            &b"PROXY TCP4 192.0.2.1 192.0.2.2 258 80\r\n"[..],
            b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\x01\x02\0\x50",
        ] {
            assert!((0..header.len()).all(|len| parse(&header[..len]) == Preamble::Incomplete));
            let input = [header, b"\x10\xff\r\n"].concat();
            assert_eq!(parse(&input), Preamble::Header { consumed: header.len(), addresses });
        }
    }

    #[test]
    fn anything_else_is_refused_at_its_first_wrong_byte_or_its_end() {
        for input in [&b"\x10"[..], b"PROXY TCP4 a b c d\r\n", &[V1_PREFIX, &[b'x'; 200]].concat()]
        {
            assert!(matches!(parse(input), Preamble::Invalid(_)), "{input:?}");
        }
    }
}
