//! AMQP's frames: the same however they are split, in bounded memory, and back as they were.

use trifurca_amqp::Session;
use trifurca_amqp::client::{self, Event, PROTOCOL_HEADER};
use trifurca_amqp::codec::{BasicProperties, Table, Value};

use super::{check_prefixes, pieces};
use crate::speakers::{self, Amqp, Speaker};
use crate::target::Property;
use crate::{choices, memory, stand_in, vectors};

const WORDS: &[&str] =
    &["AMQPLAIN", "EXTERNAL", "ANONYMOUS", "amq.", "$stream/", "x-stream-", "\x02CCA", "\x03BCCA"];

pub const FROM_CLIENT: Property = Property {
    check: |input| {
        let (piece_bytes, input) = pieces(input);
        stand_in::check(Session::new, input, piece_bytes);
    },
    seeds: || {
        let is_opening = |name| ["start-ok", "tune-ok", "open", "channel.open"].contains(&name);
        let opening = vectors::pika().filter(|it| is_opening(it.0)).flat_map(|it| it.1.concat());
        let opening = Vec::from_iter(PROTOCOL_HEADER.into_iter().chain(opening));
        let captured =
            vectors::pika().map(|(_, frames)| [opening.clone(), frames.concat()].concat());
        captured.chain(conversations()).map(|said| [&[0], &said[..]].concat()).collect()
    },
    words: WORDS,
};

/// The session's answers are well-formed too.
pub const SPOKEN: Property = Property {
    check: |input| {
        let (piece_bytes, script) = pieces(input);
        let (mut speaker, said) = speakers::monologue::<Amqp>(script);
        let mut output = stand_in::check(Session::new, &said, piece_bytes).output;
        speaker.hear_all(&mut output);
        assert!(output.is_empty(), "the output ends inside a frame");
    },
    seeds: || choices::scripts(20, 6, 24),
    words: &[],
};

/// Frames of either direction, as a client reads them.
pub const FRAMES: Property = Property {
    check: |input| memory::within(memory::allowance(input), || frames(input)),
    seeds: || {
        let spoken = conversations().map(|said| said[PROTOCOL_HEADER.len()..].to_vec());
        vectors::pika().map(|(_, frames)| frames.concat()).chain(spoken).collect()
    },
    words: &[],
};

fn conversations() -> impl Iterator<Item = Vec<u8>> {
    let spoken =
        choices::scripts(60, 3, 24).into_iter().map(|it| speakers::monologue::<Amqp>(&it).1);
    spoken.filter(|said| said.len() < 1000)
}

fn frames(mut input: &[u8]) {
    loop {
        check_prefixes(input, |bytes| {
            client::decode(bytes).map(|it| it.map(|it| (it, it.consumed)))
        });
        let Ok(Some(received)) = client::decode(input) else { return };
        let mut again = Vec::new();
        match received.event {
            Event::Method(method) => {
                method.write(received.channel, &mut again);
                let event = client::decode(&again).map(|it| it.map(|it| it.event));
                assert_eq!(event, Ok(Some(received.event)));
            }
            Event::Header(header) if let Ok(basic) = BasicProperties::decode(header.properties) => {
                basic.write(&mut again);
                assert_eq!(again, header.properties);
                check_table(basic.headers.unwrap_or_default());
            }
            Event::Header(_) | Event::Body(_) | Event::Heartbeat => {}
        }
        input = &input[received.consumed..];
    }
}

/// Written anew, a table is valid and has the same entries.
fn check_table(table: Table<'_>) {
    let mut buffer = Vec::new();
    let again = Table::parse(Table::build(table.entries(), &mut buffer).as_bytes());
    // As text, since a NaN is equal to nothing.
    let listed = |table: Table<'_>| format!("{:?}", Vec::from_iter(table.entries()));
    assert_eq!(again.map(listed), Ok(listed(table)));
    for (_, value) in table.entries() {
        if let Value::Table(inner) = value {
            assert_eq!(Table::parse(inner.as_bytes()), Ok(inner));
        }
    }
}
