//! A message's basic properties: their translation to and from the form that all protocols share,
//! and what routing and dead-lettering read and write in them.
//!
//! Every function here takes property flags and a property list. Empty or invalid bytes are none.

pub mod death;
mod fields;
mod headers;
pub(crate) mod matching;
mod types;

use trifurca_model::{Guarantee, Properties};

use crate::codec::{self, BasicProperties, PERSISTENT, TRANSIENT, Table, Value};
use fields::Fields;
pub use headers::LONG_NAMES_HEADER;
pub use matching::HeaderIndex;
pub use types::TYPES_HEADER;
use types::Types;

/// The header with further routing keys, which consumers see.
pub(crate) const CC_HEADER: &str = "CC";

/// The header with further routing keys that consumers do not see.
pub(crate) const BCC_HEADER: &str = "BCC";

/// A message's priority.
#[inline]
pub fn priority(bytes: &[u8]) -> Option<u8> {
    codec::read_priority(bytes).ok()?
}

/// Whether a message has a `user_id`.
pub fn has_user(bytes: &[u8]) -> bool {
    BasicProperties::decode(bytes).is_ok_and(|basic| basic.user_id.is_some())
}

/// The routing keys in a header such as [`CC_HEADER`]. As in RabbitMQ, only strings count.
pub(crate) fn copy_keys(header: Option<Value<'_>>) -> impl Iterator<Item = &[u8]> {
    let keys = if let Some(Value::Array(keys)) = header { keys } else { Default::default() };
    keys.values().filter_map(|key| if let Value::Text(key) = key { Some(key) } else { None })
}

/// Reads property flags and a property list. Bytes that are not valid give no properties.
///
/// The delivery mode is left out, since a message's [`Guarantee`] carries it, and so is the
/// obsolete cluster id.
pub fn decode(bytes: &[u8]) -> Properties<'_> {
    read(&BasicProperties::decode(bytes).unwrap_or_default())
}

/// As [`decode`], with a [`TYPES_HEADER`] if [`encode`] needs one to write the same headers again.
pub fn decode_with_types(bytes: &[u8]) -> Properties<'_> {
    let basic = BasicProperties::decode(bytes).unwrap_or_default();
    let mut properties = read(&basic);
    types::add(&basic, &mut properties);
    properties
}

fn read<'a>(basic: &BasicProperties<'a>) -> Properties<'a> {
    let mut properties = Properties::default();
    fields::decode(basic, &mut properties);
    headers::decode(basic.headers.unwrap_or_default(), &mut properties);
    fields::decode_times(basic, &mut properties);
    properties
}

/// Appends property flags and a property list. A user id stays a header, as anybody can send one.
pub fn encode(properties: Properties<'_>, guarantee: Guarantee, out: &mut Vec<u8>) {
    write(properties, false, guarantee, out);
}

/// As [`encode`], for a message whose user id was its publisher's `user_id`, and so was checked.
pub fn encode_with_user(properties: Properties<'_>, guarantee: Guarantee, out: &mut Vec<u8>) {
    write(properties, true, guarantee, out);
}

fn write(
    mut properties: Properties<'_>,
    has_checked_user: bool,
    guarantee: Guarantee,
    out: &mut Vec<u8>,
) {
    let types = properties.take_header(TYPES_HEADER);
    let types = Types::parse(types.as_deref().unwrap_or_default());
    types.reclaim_headers(&mut properties);
    let fields = Fields::take(&mut properties, has_checked_user);
    let mut entries = Vec::new();
    headers::encode(&properties.into_headers(), &types, &mut entries);
    BasicProperties {
        headers: (!entries.is_empty()).then(|| Table::from_written(&entries)),
        delivery_mode: Some(delivery_mode(guarantee)),
        ..fields.view()
    }
    .write(out);
}

fn delivery_mode(guarantee: Guarantee) -> u8 {
    if guarantee.is_assured() { PERSISTENT } else { TRANSIENT }
}

/// The encoded properties of a message that has none of its own: only its delivery mode.
#[inline]
pub(crate) fn bare(guarantee: Guarantee) -> [u8; 3] {
    [0x10, 0, delivery_mode(guarantee)]
}

/// Appends `basic` with each header in `changes` replaced, or removed if it has no value. The
/// other headers stay as they were encoded.
pub(crate) fn write_edited(
    basic: BasicProperties<'_>,
    changes: &[(&str, Option<Value<'_>>)],
    out: &mut Vec<u8>,
) {
    let mut entries = Vec::new();
    let is_unchanged = |name: &[u8]| changes.iter().all(|(changed, _)| changed.as_bytes() != name);
    basic.headers.unwrap_or_default().copy_entries(is_unchanged, &mut entries);
    for (name, value) in changes {
        if let Some(value) = value {
            value.write_named(name.as_bytes(), &mut entries);
        }
    }
    BasicProperties { headers: Some(Table::from_written(&entries)), ..basic }.write(out);
}
