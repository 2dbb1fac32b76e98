//! What must hold for any input to the decoders, the sessions and recovery.
//!
//! Each [`Target`] is a few properties, written once. `fuzz/run` has libFuzzer search for an input
//! that breaks one, and this crate's tests try mutations that follow from a seed.
//!
//! | Module | Job |
//! |---|---|
//! | `properties` | the checks, and the inputs that each starts from |
//! | `speakers` | clients that turn any bytes into requests which are nearly always well-formed |
//! | `rig` | the real engine on a simulated disk, and the scripts that are played on it |
//! | `stand_in` | just enough of an engine to take one session through its input |

mod choices;
mod memory;
mod properties;
mod rig;
mod speakers;
mod stand_in;
mod target;
#[cfg(test)]
mod tests;
mod vectors;

use self::properties::{
    amqp, batches, broker, chunks, imports, journal, kafka, lanes, logins, metadata, mqtt, names,
    preambles, typed,
};
pub use self::target::Target;

/// MQTT's packets, from a client and from a server.
pub const MQTT: Target = Target(&[mqtt::FROM_CLIENT, mqtt::SPOKEN, mqtt::FROM_SERVER]);

/// AMQP's frames, methods, tables and properties, from a client and from a server.
pub const AMQP: Target = Target(&[amqp::FROM_CLIENT, amqp::SPOKEN, amqp::FRAMES]);

/// Kafka's requests with SASL, and its responses.
pub const KAFKA: Target = Target(&[kafka::FROM_CLIENT, kafka::SPOKEN, kafka::FROM_SERVER]);

/// Record batches with their compression, and metadata on its way between protocols.
pub const MESSAGES: Target =
    Target(&[batches::SEALED, batches::BUILT, metadata::CROSSING, metadata::DEATHS]);

/// What comes before a login, and the login: PROXY, WebSocket, SCRAM and password hashes.
pub const HANDSHAKES: Target = Target(&[
    preambles::PROXY,
    preambles::UPGRADE,
    preambles::FRAMES,
    logins::SCRAM,
    logins::SECRETS,
]);

/// Names in all their spellings, what people type, and other brokers' files.
pub const TEXT: Target = Target(&[
    names::TOPICS,
    names::PATTERNS,
    typed::UNITS,
    typed::URLS,
    imports::DEFINITIONS,
    imports::PERMISSIONS,
    imports::MOSQUITTO,
]);

/// The sessions of all protocols together, in the real engine.
pub const BROKER: Target = Target(&[broker::SCRIPTS]);

/// The recovery of a journal and the reading of chunks, after damage.
pub const JOURNAL: Target = Target(&[journal::DAMAGED, journal::FORGED, chunks::DAMAGED]);

/// The recovery of a lane whose checksums are right, and whose records may be anything.
pub const LANES: Target = Target(&[lanes::EDITED]);
