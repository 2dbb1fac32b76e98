//! What may come before a protocol: a PROXY header, and a WebSocket's handshake and frames.

use trifurca_tls::proxy::{self, Preamble};
use trifurca_websocket::{Frames, Handshake, Origins};

use super::{check_prefixes, pieces, texts};
use crate::target::Property;
use crate::{memory, rig, vectors};

/// The verdict does not depend on how much has arrived.
pub const PROXY: Property = Property {
    check: |input| {
        check_prefixes(input, |bytes| match proxy::parse(bytes) {
            Preamble::Incomplete => Ok(None),
            Preamble::Header { consumed, addresses } => Ok(Some((addresses, consumed))),
            Preamble::Invalid(_) => Err(()),
        });
    },
    seeds: || {
        let binary = [
            "0d0a0d0a000d0a515549540a2111000cc0000201c000020203e8100e10",
            "0d0a0d0a000d0a515549540a20000000",
        ];
        let lines = [
            "PROXY TCP4 192.0.2.1 192.0.2.2 1000 4110\r\nAMQP",
            "PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1000 4110\r\n",
            "PROXY UNKNOWN\r\n",
        ];
        texts(&lines).into_iter().chain(binary.map(vectors::unhex)).collect()
    },
    words: &[],
};

/// Likewise, and no byte of a request becomes a line of its response or of the log.
pub const UPGRADE: Property = Property {
    check: |input| memory::within(memory::allowance(input), || upgrade(input)),
    seeds: || texts(&[rig::UPGRADE, "GET /healthz HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"]),
    words: &["\r\nOrigin: ", "://", "[::1]:80", "127.0.0.1", "mqttv3.1", "\r\n"],
};

/// Frames give the same however they are split, and any data comes through them unchanged.
pub const FRAMES: Property = Property {
    check: frames,
    seeds: || {
        let conversations: [&[(u8, &[u8])]; 3] = [
            &[(0x82, b"whole"), (0x89, b"ping"), (0x8a, b""), (0x88, b"\x03\xe8bye")],
            &[(0x02, b"frag"), (0x89, b""), (0x00, b"men"), (0x80, b"ts"), (0x88, b"")],
            &[(0x82, &[7; 200]), (0x81, b"text")],
        ];
        let encode = |frames: &[(u8, &[u8])]| {
            let mut out = vec![0];
            frames.iter().for_each(|&(first, payload)| rig::frame(first, payload, &mut out));
            out
        };
        conversations.map(encode).into()
    },
    words: &[],
};

fn upgrade(input: &[u8]) {
    let answer = |bytes| trifurca_websocket::answer(bytes, &Origins::default(), true, &["mqtt"]);
    let (response, head_lines) = match answer(input) {
        Handshake::Unsure | Handshake::Other => return,
        Handshake::Accepted { consumed, response } => {
            assert_eq!(answer(&input[..consumed]), answer(input));
            assert_eq!(answer(&input[..consumed - 1]), Handshake::Unsure);
            (response, 4..=5)
        }
        Handshake::Refused { reason, response } => {
            assert!(!reason.contains(char::is_control), "{reason:?}");
            (response, 6..=6)
        }
    };
    let response = String::from_utf8(response).expect("a response is text");
    let head = response.lines().take_while(|line| !line.is_empty());
    assert!(head_lines.contains(&head.count()), "{response:?}");
}

fn frames(input: &[u8]) {
    let (piece_bytes, input) = pieces(input);
    let receive = |wire: &[u8], piece_bytes| {
        let (mut frames, mut data, mut answer) = (Frames::default(), Vec::new(), Vec::new());
        wire.chunks(piece_bytes).for_each(|piece| frames.receive(piece, &mut data));
        frames.send(&[], &mut answer);
        frames.close(&mut answer);
        (data, frames.end(), answer)
    };
    let whole = memory::within(memory::allowance(input), || receive(input, usize::MAX));
    assert_eq!(receive(input, piece_bytes), whole);

    let mut wire = Vec::new();
    rig::frame(0x82, input, &mut wire);
    assert_eq!(receive(&wire, piece_bytes).0, input);
}
