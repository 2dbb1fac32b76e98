//! Translates AMQP's typed header table to and from a list of names and bytes.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use foldhash::HashMap;
use serde_json::Value as Json;
use trifurca_model::{Header, Properties};

use super::types::Types;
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

/// The headers that one entry of a table becomes.
pub(super) enum Form<'a> {
    /// One, with the value as text.
    Single,
    /// One for each element.
    Repeated(Array<'a>),
    /// Those that a [`LONG_NAMES_HEADER`] holds.
    LongNames(Vec<(&'a [u8], Value<'a>)>),
}

/// Chooses the forms of one table's entries, in their order.
pub(super) struct Forms {
    budget_bytes: usize,
}

impl Forms {
    pub fn new(table: Table<'_>) -> Self {
        Self { budget_bytes: REPEAT_BUDGET_BYTES + table.as_bytes().len() }
    }

    pub fn choose<'a>(&mut self, name: &[u8], value: Value<'a>) -> Form<'a> {
        let Some(array) = list_of_strings(value) else { return Form::Single };
        if let Some(pairs) = long_names(name, array) {
            return Form::LongNames(pairs);
        }
        let Some(left_bytes) = self.budget_bytes.checked_sub(repeat_bytes(name, array)) else {
            return Form::Single;
        };
        self.budget_bytes = left_bytes;
        Form::Repeated(array)
    }
}

/// Adds the entries of `table` to `properties`.
pub(super) fn decode<'a>(table: Table<'a>, properties: &mut Properties<'a>) {
    let mut push = |name: &'a [u8], value| {
        properties.push_header(Header { name: name.into(), value: flatten(value) });
    };
    let mut forms = Forms::new(table);
    for (name, value) in table.entries() {
        match forms.choose(name, value) {
            Form::Single => push(name, value),
            Form::Repeated(array) => array.values().for_each(|value| push(name, value)),
            Form::LongNames(pairs) => pairs.into_iter().for_each(|(name, value)| push(name, value)),
        }
    }
}

/// What it adds to give each element of `array` a header of its own.
fn repeat_bytes(name: &[u8], array: Array<'_>) -> usize {
    array.values().skip(1).count() * (name.len() + HEADER_FRAMING_BYTES)
}

/// The array in `value`, if its elements can be the values of a repeated header.
pub(super) fn list_of_strings(value: Value<'_>) -> Option<Array<'_>> {
    let Value::Array(array) = value else { return None };
    let is_string = |value| matches!(value, Value::Text(_) | Value::Bytes(_) | Value::Void);
    (array.values().next().is_some() && array.values().all(is_string)).then_some(array)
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
pub(super) fn fits_a_table(name: &[u8]) -> bool {
    name.len() <= SHORT_STRING_BYTES && name != LONG_NAMES_HEADER.as_bytes()
}

/// A value as the bytes of a header, or its null.
pub(super) fn flatten(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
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

/// Appends `headers` as table entries. Those that share a name become one entry, in the place of
/// the first: what `types` has for them, or else an array.
pub(super) fn encode(headers: &[Header<'_>], types: &Types<'_>, out: &mut Vec<u8>) {
    let mut groups: Vec<(&[u8], Vec<_>)> = Vec::new();
    let mut places = HashMap::default();
    for Header { name, value } in headers {
        let place = *places.entry(name).or_insert_with(|| {
            groups.push((name, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(value.as_deref());
    }
    let (mut elements, mut long) = (Vec::new(), Vec::new());
    for (name, values) in groups {
        if let Some(entry) = types.entry(name, values.iter().copied()) {
            out.extend_from_slice(entry);
        } else if !fits_a_table(name) {
            long.extend(values.into_iter().flat_map(|value| [typed(Some(name)), typed(value)]));
        } else if let [only] = *values {
            typed(only).write_named(name, out);
        } else {
            let array = Array::build(values.into_iter().map(typed), &mut elements);
            Value::Array(array).write_named(name, out);
        }
    }
    if !long.is_empty() {
        let array = Array::build(long, &mut elements);
        Value::Array(array).write_named(LONG_NAMES_HEADER.as_bytes(), out);
    }
}

/// The value that a header has when nothing tells its type.
pub(super) fn typed(bytes: Option<&[u8]>) -> Value<'_> {
    match bytes {
        None => Value::Void,
        Some(text) if str::from_utf8(text).is_ok() => Value::Text(text),
        Some(bytes) => Value::Bytes(bytes),
    }
}
