//! Whatever clients send, the engine neither panics nor spins, writes only what they can read,
//! serves a bystander, stops when it is told to, and starts again from what it has stored.

use trifurca_storage::Error;

use crate::rig::{Hearing, START, Stage, furnished_disk};
use crate::target::Property;
use crate::{choices, memory};

/// A batch may inflate to 64 MiB, in a buffer that doubles.
const MEMORY_BYTES: usize = 256 * 1024 * 1024;

const SHARDS: u16 = 3;

pub const SCRIPTS: Property = Property {
    check: |input| memory::within(MEMORY_BYTES, || play(input)).expect("the disk is sound"),
    seeds: || choices::scripts(100, 80, 24),
    words: &["GET / HTTP/1.1\r\n\r\n", "AMQP\0\0\x09\x01", "PROXY UNKNOWN\r\n", "\x16\x03\x01"],
};

fn play(input: &[u8]) -> Result<(), Error> {
    let Some((&first, script)) = input.split_first() else { return Ok(()) };
    let stage =
        Stage::open(furnished_disk(), 1 + u16::from(first) % SHARDS, START, Hearing::Strict)?;
    let (disk, now) = stage.play(script, SHARDS)?.close()?;
    Stage::open(disk, 1, now, Hearing::Strict)?.close().map(drop)
}
