//! Kafka's requests and responses: the same however they are split, and in bounded memory.

use std::net::SocketAddr;

use trifurca_kafka::Session;
use trifurca_kafka::client::{Requests, Response};

use super::{check_prefixes, pieces};
use crate::speakers::{self, Kafka, Speaker};
use crate::target::Property;
use crate::{choices, memory, stand_in, vectors};

/// The example of RFC 7677.
const SCRAM: [&str; 2] = [
    "n,,n=user,r=rOprNGfwEbeRWgbNEkqO",
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
     p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=",
];

pub const FROM_CLIENT: Property = Property {
    check: |input| {
        let (piece_bytes, input) = pieces(input);
        stand_in::check(session, input, piece_bytes);
    },
    seeds: || {
        let captured = vectors::kafka_exchanges().map(|(_, mut both)| both.swap_remove(0));
        captured.chain(logins()).map(|said| [&[0], &said[..]].concat()).collect()
    },
    words: &[
        "SCRAM-SHA-512",
        "=2C",
        "=3D",
        "a=",
        "p=",
        "cleanup.policy",
        "retention.ms",
        "compact",
    ],
};

/// The session's answers are in order too.
pub const SPOKEN: Property = Property {
    check: |input| {
        let (piece_bytes, script) = pieces(input);
        let (mut speaker, said) = speakers::monologue::<Kafka>(script);
        let mut output = stand_in::check(session, &said, piece_bytes).output;
        speaker.hear_all(&mut output);
        assert!(output.is_empty(), "the output ends inside a response");
    },
    seeds: || choices::scripts(30, 3, 24),
    words: &[],
};

pub const FROM_SERVER: Property = Property {
    check: |input| memory::within(memory::allowance(input), || from_server(input)),
    seeds: || vectors::kafka_exchanges().filter_map(|(_, mut both)| both.pop()).collect(),
    words: &[],
};

fn session() -> Session {
    let address = SocketAddr::from(([127, 0, 0, 1], 4110));
    Session::new(Default::default(), address, address)
}

/// PLAIN in requests, and SCRAM in bare tokens.
fn logins() -> [Vec<u8>; 2] {
    let (mut requests, mut plain) = (Requests::new("c"), Vec::new());
    requests.sasl_handshake(&mut plain);
    requests.sasl_plain("ns:user", b"pencil", &mut plain);
    let frames = ["\0\x11\0\0\0\0\0\0\0\0\0\x0dSCRAM-SHA-256", SCRAM[0], SCRAM[1]];
    let framed = frames.map(|it| [&(it.len() as u32).to_be_bytes(), it.as_bytes()].concat());
    [plain, framed.concat()]
}

/// Reads a response as the answer to every request that a client makes.
fn from_server(input: &[u8]) {
    let split = |bytes| Response::split_first(bytes);
    check_prefixes(input, |it| split(it).map(|it| it.map(|(it, size)| (it.correlation_id, size))));
    let Ok(Some((response, size))) = split(input) else { return };
    let _ = (response.metadata(), response.offers_create_topic(), response.create_topic());
    let _ = (response.sasl_handshake(), response.sasl_authenticate(), response.init_producer_id());
    let _ = (response.produce(), response.list_offsets());
    let parts = response.fetch().into_iter().flatten().flatten();
    let batches = parts.flat_map(|part| part.result).flat_map(|it| it.batches()).flatten();
    assert!(batches.map(|batch| batch.as_bytes().len()).sum::<usize>() <= size);
}
