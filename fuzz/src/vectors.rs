//! Bytes that real clients have written, which the protocols' own tests keep.

const PIKA: &str = include_str!("../../shards/amqp/tests/amqp/pika_frames.txt");
const KAFKA_PYTHON: &str = include_str!("../../shards/kafka/tests/vectors/exchanges.txt");
const LIBRDKAFKA: &str = include_str!("../../shards/kafka/tests/vectors/librdkafka-batches.txt");

/// A line of a file of vectors: a name, then fields in hexadecimal.
pub type Vector = (&'static str, Vec<Vec<u8>>);

pub fn unhex(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("a vector is hexadecimal");
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn parse(text: &'static str) -> impl Iterator<Item = Vector> {
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(name, fields)| (name, fields.split(' ').map(unhex).collect()))
}

/// Frames of both directions.
pub fn pika() -> impl Iterator<Item = Vector> {
    parse(PIKA)
}

/// A request and its response, for every version of every API.
pub fn kafka_exchanges() -> impl Iterator<Item = Vector> {
    parse(KAFKA_PYTHON).skip(1)
}

/// A batch in each codec.
pub fn kafka_batches() -> impl Iterator<Item = Vector> {
    parse(LIBRDKAFKA)
}
