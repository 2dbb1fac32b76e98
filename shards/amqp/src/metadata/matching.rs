//! Whether a message's headers agree with a binding from a headers exchange.

use std::collections::BTreeMap;

use trifurca_model::Argument;
use trifurca_model::exchange::MATCH_ARGUMENT;

use crate::codec::{BasicProperties, Value};

/// A message's headers, read once for all the bindings that they are held against.
#[derive(Debug)]
pub struct HeaderIndex<'a> {
    /// By name, which a table may repeat.
    entries: Vec<(&'a [u8], Value<'a>)>,
    is_typed: bool,
}

impl<'a> HeaderIndex<'a> {
    /// Takes a message's properties.
    ///
    /// Headers that came from MQTT or Kafka are all text. Unless `is_typed`, numbers and booleans
    /// in a binding are therefore compared by their text.
    pub fn new(bytes: &'a [u8], is_typed: bool) -> Self {
        let table = BasicProperties::decode(bytes).unwrap_or_default().headers.unwrap_or_default();
        let mut entries: Vec<_> = table.entries().collect();
        entries.sort_unstable_by_key(|&(name, _)| name);
        Self { entries, is_typed }
    }

    /// Whether a binding with `arguments` takes the message.
    pub fn matches(&self, arguments: &BTreeMap<String, Argument>) -> bool {
        let mode = match arguments.get(MATCH_ARGUMENT) {
            Some(Argument::Text(mode)) => mode,
            _ => "all",
        };
        let with_x = mode.ends_with("-with-x");
        let counts = |name: &str| name != MATCH_ARGUMENT && (with_x || !name.starts_with("x-"));
        let mut wanted = arguments.iter().filter(|(name, _)| counts(name));
        let is_met = |(name, argument): (&String, _)| {
            self.values(name.as_bytes()).any(|value| agrees(argument, value, self.is_typed))
        };
        if mode.starts_with("any") { wanted.any(is_met) } else { wanted.all(is_met) }
    }

    fn values(&self, name: &[u8]) -> impl Iterator<Item = Value<'a>> {
        let rest = &self.entries[self.entries.partition_point(|it| it.0 < name)..];
        rest.iter().take_while(move |it| it.0 == name).map(|it| it.1)
    }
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
