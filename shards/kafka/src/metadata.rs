//! A record's timestamp, key and headers as [`Dialect::Kafka`](trifurca_model::Dialect) metadata.
//!
//! [`Record::write_metadata`](crate::batch::Record::write_metadata) writes it. It is stored on
//! disk, so this layout is part of the data format:
//!
//! | Field | Encoding |
//! |---|---|
//! | timestamp | big-endian `i64`, milliseconds since 1970; negative for none |
//! | key | zigzag varint length, -1 for null, then the bytes |
//! | header count | zigzag varint |
//! | each header | its name and its value, each encoded like the key |

use trifurca_model::wire::Reader;
use trifurca_model::{Field, Properties};

use crate::batch::Headers;
use crate::varint;

/// Translates metadata to the neutral form. Of damaged bytes, what precedes the damage is kept.
pub fn decode(bytes: &[u8]) -> Properties<'_> {
    let mut properties = Properties::default();
    let mut reader = Reader::new(bytes);
    let Ok(timestamp_ms) = reader.i64() else { return properties };
    if let Ok(timestamp_ms) = timestamp_ms.try_into() {
        properties.set_number(Field::TimestampMs, timestamp_ms);
    }
    let Some(key) = varint::read_bytes(&mut reader) else { return properties };
    if let Some(key) = key {
        properties.set(Field::Key, key);
    }
    Headers::new(reader.rest()).for_each(|header| properties.push_header(header));
    properties
}
