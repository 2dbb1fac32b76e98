//! Whether a message's headers agree with a binding from a headers exchange.

use std::collections::BTreeMap;

use trifurca_model::Argument;
use trifurca_model::exchange::MATCH_ARGUMENT;

use crate::codec::{BasicProperties, Value};

/// Whether a binding with `arguments` takes the message with these properties.
///
/// Headers that came from MQTT or Kafka are all text. Unless `is_typed`, numbers and booleans in
/// `arguments` are therefore compared by their text.
pub fn headers_match(arguments: &BTreeMap<String, Argument>, bytes: &[u8], is_typed: bool) -> bool {
    let mode = match arguments.get(MATCH_ARGUMENT) {
        Some(Argument::Text(mode)) => mode,
        _ => "all",
    };
    let with_x = mode.ends_with("-with-x");
    let counts = |name: &str| name != MATCH_ARGUMENT && (with_x || !name.starts_with("x-"));
    let headers = BasicProperties::decode(bytes).unwrap_or_default().headers.unwrap_or_default();
    let mut agreeing = headers.entries().filter_map(|(name, value)| {
        let name = std::str::from_utf8(name).ok().filter(|name| counts(name))?;
        agrees(arguments.get(name)?, value, is_typed).then_some(name)
    });
    if mode.starts_with("any") {
        return agreeing.next().is_some();
    }
    // A table may repeat a name.
    let mut names: Vec<_> = agreeing.collect();
    names.sort_unstable();
    names.dedup();
    names.len() == arguments.keys().filter(|name| counts(name)).count()
}

fn agrees(argument: &Argument, header: Value<'_>, is_typed: bool) -> bool {
    let wanted = match argument {
        Argument::Void => return true,
        Argument::Bool(wanted) => Value::Bool(*wanted),
        Argument::Integer(wanted) => Value::Integer(*wanted),
        Argument::Text(wanted) => Value::Text(wanted.as_bytes()),
        Argument::Other(encoded) => match Value::from_written(encoded) {
            Some(wanted) => wanted,
            None => return false,
        },
    };
    match (plain(wanted), plain(header)) {
        (Value::Bool(wanted), Value::Text(text)) if !is_typed => is_text_of(wanted, text),
        (Value::Integer(wanted), Value::Text(text)) if !is_typed => is_text_of(wanted, text),
        (Value::Double(wanted), Value::Text(text)) if !is_typed => is_text_of(wanted, text),
        (wanted, header) => wanted == header,
    }
}

fn is_text_of(value: impl ToString, text: &[u8]) -> bool {
    value.to_string().as_bytes() == text
}

/// One form for the types that RabbitMQ does not tell apart.
fn plain(value: Value<'_>) -> Value<'_> {
    match value {
        Value::Bytes(bytes) => Value::Text(bytes),
        Value::Float(number) => Value::Double(number.into()),
        Value::Timestamp(seconds) => seconds.try_into().map_or(value, Value::Integer),
        other => other,
    }
}
