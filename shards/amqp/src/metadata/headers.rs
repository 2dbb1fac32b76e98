//! Translates AMQP's typed header table to and from a list of names and bytes.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use foldhash::HashMap;
use serde_json::Value as Json;
use trifurca_model::{Header, Properties};

use crate::codec::{Array, SHORT_STRING_BYTES, Table, Value};

/// The header that holds those whose names are too long for a table: an array of name, value,
/// name, value and so on.
pub const LONG_NAMES_HEADER: &str = "x-long-names";

/// How much a message's headers may grow, beyond doubling, when arrays turn into repeated headers.
/// Each element repeats its array's name, so without a bound one byte could turn into 255.
const REPEAT_BUDGET_BYTES: usize = 1024;

/// The least that a header takes in any protocol, besides its name and value.
const HEADER_FRAMING_BYTES: usize = 2;

/// A number that is longer than this when written out gets an exponent instead.
const NUMBER_BYTES: usize = 32;

/// Adds the entries of `table` to `properties`.
pub(super) fn decode<'a>(table: Table<'a>, properties: &mut Properties<'a>) {
    let mut push = |name: &'a [u8], value| {
        properties.push_header(Header { name: name.into(), value: flatten(value) });
    };
    let mut budget_bytes = REPEAT_BUDGET_BYTES + table.as_bytes().len();
    for (name, value) in table.entries() {
        match value {
            Value::Array(array) if is_list_of_strings(array) => match long_names(name, array) {
                Some(pairs) => pairs.into_iter().for_each(|(name, value)| push(name, value)),
                None => match budget_bytes.checked_sub(repeat_bytes(name, array)) {
                    Some(left_bytes) => {
                        budget_bytes = left_bytes;
                        array.values().for_each(|value| push(name, value));
                    }
                    None => push(name, value),
                },
            },
            _ => push(name, value),
        }
    }
}

/// What it adds to give each element of `array` a header of its own.
fn repeat_bytes(name: &[u8], array: Array<'_>) -> usize {
    array.values().skip(1).count() * (name.len() + HEADER_FRAMING_BYTES)
}

fn is_list_of_strings(array: Array<'_>) -> bool {
    array.values().next().is_some()
        && array
            .values()
            .all(|value| matches!(value, Value::Text(_) | Value::Bytes(_) | Value::Void))
}

/// The headers in an entry, if it is a [`LONG_NAMES_HEADER`] as [`encode`] writes it.
fn long_names<'a>(name: &[u8], array: Array<'a>) -> Option<Vec<(&'a [u8], Value<'a>)>> {
    if name != LONG_NAMES_HEADER.as_bytes() {
        return None;
    }
    let values: Vec<_> = array.values().collect();
    let header = |pair: &[Value<'a>]| match *pair {
        [Value::Text(name) | Value::Bytes(name), value] if !fits_a_table(name) => {
            Some((name, value))
        }
        _ => None,
    };
    values.chunks(2).map(header).collect()
}

/// Whether a header can stand in a table under its own name.
fn fits_a_table(name: &[u8]) -> bool {
    name.len() <= SHORT_STRING_BYTES && name != LONG_NAMES_HEADER.as_bytes()
}

fn flatten(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let text = match value {
        Value::Void => return None,
        Value::Text(bytes) | Value::Bytes(bytes) => return Some(bytes.into()),
        Value::Float(number) => float(number),
        Value::Double(number) => float(number),
        Value::Decimal { scale, digits } => decimal(scale, digits),
        _ => json(value).to_string(),
    };
    Some(text.into_bytes().into())
}

fn float(number: impl Display + LowerExp) -> String {
    let text = number.to_string();
    if text.len() > NUMBER_BYTES { format!("{number:e}") } else { text }
}

fn decimal(scale: u8, digits: i32) -> String {
    let scale = usize::from(scale);
    if "-0.".len() + scale > NUMBER_BYTES {
        return format!("{digits}e-{scale}");
    }
    let mut text = format!("{:0width$}", digits.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if digits < 0 {
        text.insert(0, '-');
    }
    text
}

/// Recurses no deeper than a checked table nests.
fn json(value: Value<'_>) -> Json {
    let string = |bytes| String::from_utf8_lossy(bytes).into_owned();
    // Through text, so that 0.1 does not gain digits on its way to 64 bits.
    let number = |text: String| text.parse::<f64>().map_or(Json::Null, Json::from);
    match value {
        Value::Void => Json::Null,
        Value::Bool(value) => value.into(),
        Value::Integer(value) => value.into(),
        Value::Timestamp(value) => value.into(),
        Value::Double(value) => value.into(),
        Value::Float(value) => number(value.to_string()),
        Value::Decimal { scale, digits } => number(decimal(scale, digits)),
        Value::Text(bytes) | Value::Bytes(bytes) => string(bytes).into(),
        Value::Array(array) => array.values().map(json).collect(),
        Value::Table(table) => {
            table.entries().map(|(key, value)| (string(key), json(value))).collect()
        }
    }
}

/// Appends `headers` as table entries. Those that share a name become one array, in the place of
/// the first.
pub(super) fn encode(headers: &[Header<'_>], out: &mut Vec<u8>) {
    let mut groups: Vec<(&[u8], Vec<Value<'_>>)> = Vec::new();
    let mut places = HashMap::default();
    for header in headers {
        let fits = fits_a_table(&header.name);
        let name = if fits { &header.name } else { LONG_NAMES_HEADER.as_bytes() };
        let place = *places.entry(name).or_insert_with(|| {
            groups.push((name, Vec::new()));
            groups.len() - 1
        });
        let values = &mut groups[place].1;
        if !fits {
            values.push(typed(&header.name));
        }
        values.push(header.value.as_deref().map_or(Value::Void, typed));
    }
    let mut elements = Vec::new();
    for (name, values) in groups {
        match *values {
            [only] => only.write_named(name, out),
            _ => Value::Array(Array::build(values, &mut elements)).write_named(name, out),
        }
    }
}

fn typed(bytes: &[u8]) -> Value<'_> {
    if std::str::from_utf8(bytes).is_ok() { Value::Text(bytes) } else { Value::Bytes(bytes) }
}
