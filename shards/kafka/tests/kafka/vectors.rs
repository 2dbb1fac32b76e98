//! Bytes that real clients wrote. Every batch in them holds the same two records.

/// The lines of a file of vectors: a name, then fields in hexadecimal.
fn parse(text: &'static str) -> impl Iterator<Item = (&'static str, Vec<Vec<u8>>)> {
    let unhex = |hex: &str| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect()
    };
    text.lines().map(move |line| {
        let (name, fields) = line.split_once(' ').unwrap();
        (name, fields.split(' ').map(unhex).collect())
    })
}

const EXCHANGES: &str = include_str!("../vectors/exchanges.txt");

/// An uncompressed batch from kafka-python.
pub fn batch() -> Vec<u8> {
    parse(EXCHANGES).next().unwrap().1.remove(0)
}

/// Names, requests and responses from `vectors/generate.py`.
pub fn exchanges() -> impl Iterator<Item = (&'static str, Vec<u8>, Vec<u8>)> {
    parse(EXCHANGES).skip(1).map(|(name, mut both)| (name, both.remove(0), both.remove(0)))
}

/// The request and response of one exchange.
pub fn exchange(wanted: &str) -> (Vec<u8>, Vec<u8>) {
    let (_, request, response) = exchanges().find(|(name, ..)| *name == wanted).unwrap();
    (request, response)
}

/// A batch in each codec, captured from an idempotent producer of confluent-kafka 2.16.
pub fn librdkafka_batches() -> Vec<(&'static str, Vec<u8>)> {
    let lines = parse(include_str!("../vectors/librdkafka-batches.txt"));
    lines.map(|(codec, mut fields)| (codec, fields.remove(0))).collect()
}

/// Makes a batch's length and CRC right again after an edit.
pub fn reseal(mut batch: Vec<u8>) -> Vec<u8> {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &batch[21..]) as u32;
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

/// Overwrites a few bytes from `from` on, favouring the values that make lengths extreme.
pub fn mutate(bytes: &mut [u8], from: usize, rng: &mut fastrand::Rng) {
    for _ in 0..rng.usize(1..4) {
        let choices = [0, 0x7f, 0x80, 0xff, rng.u8(..)];
        bytes[rng.usize(from..bytes.len())] = choices[rng.usize(..choices.len())];
    }
}
