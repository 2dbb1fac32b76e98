//! Arguments, headers and properties that mean something to the broker.

use trifurca_amqp::codec::{Array, BasicProperties, Table, Value};

use super::{EXCHANGES, KEYS, QUEUES, name};
use crate::choices::Choices;
use crate::speakers::words::{self, STARTS, USER};

/// What suits an argument.
#[derive(Clone, Copy)]
pub enum Sort {
    Number,
    Flag,
    Text(&'static [&'static str]),
    List(&'static [&'static str]),
}

type Arguments = &'static [(&'static str, Sort)];

pub const OF_QUEUES: Arguments = &[
    ("x-dead-letter-exchange", Sort::Text(EXCHANGES)),
    ("x-dead-letter-routing-key", Sort::Text(KEYS)),
    ("x-message-ttl", Sort::Number),
    ("x-max-length", Sort::Number),
    ("x-max-length-bytes", Sort::Number),
    ("x-max-priority", Sort::Number),
    ("x-overflow", Sort::Text(&["reject-publish", "reject-publish-dlx", "drop-head"])),
    ("x-queue-type", Sort::Text(&["quorum", "stream", "classic"])),
    ("x-delivery-limit", Sort::Number),
    ("x-retry-delay", Sort::Number),
    ("x-retry-max-delay", Sort::Number),
    ("x-consumer-timeout", Sort::Number),
    ("x-expires", Sort::Number),
    ("x-grace-period", Sort::Number),
    ("x-single-active-consumer", Sort::Flag),
    ("x-topic-endpoint", Sort::Flag),
    ("x-max-age", Sort::Text(&["1s", "7D", "584942417Y"])),
];

pub const OF_CONSUMERS: Arguments = &[
    ("x-priority", Sort::Number),
    ("x-consumer-timeout", Sort::Number),
    ("x-stream-offset", Sort::Text(STARTS)),
    ("x-stream-offset", Sort::Number),
    ("x-stream-partition", Sort::Number),
    ("x-stream-filter", Sort::List(&["1", "0"])),
    ("x-stream-match-unfiltered", Sort::Flag),
    ("x-replay-from", Sort::Text(STARTS)),
    ("x-replay-stream", Sort::Text(&["t", "u"])),
    ("x-topic-filter", Sort::Text(KEYS)),
];

pub const OF_EXCHANGES: Arguments = &[
    ("alternate-exchange", Sort::Text(&["x", "y", "amq.topic", ""])),
    ("x-delayed-type", Sort::Text(&["topic", "direct"])),
];

pub const OF_BINDINGS: Arguments = &[
    ("k", Sort::Number),
    ("k", Sort::Text(&["1"])),
    ("x-match", Sort::Text(&["any", "all", "any-with-x"])),
];

const OF_MESSAGES: Arguments = &[
    ("k", Sort::Number),
    ("CC", Sort::List(KEYS)),
    ("BCC", Sort::List(KEYS)),
    ("x-delay", Sort::Number),
    ("x-retain", Sort::Flag),
];

pub fn table(entries: &[u8]) -> Table<'_> {
    Table::parse(entries).expect("the entries were written by the codec")
}

/// Up to three of `arguments`, encoded.
pub fn entries(choices: &mut Choices<'_>, arguments: Arguments) -> Vec<u8> {
    let mut entries = Vec::new();
    for _ in 0..choices.pick(&[0, 1, 0, 1, 2, 3]) {
        let ((key, sort), mut list) = (choices.pick(arguments), Vec::new());
        let value = match sort {
            _ if choices.one_in(16) => odd_value(choices),
            Sort::Number => Value::Integer(choices.number().cast_signed()),
            Sort::Flag => Value::Bool(!choices.one_in(4)),
            Sort::Text(texts) => Value::Text(name(choices, texts)),
            Sort::List(texts) => {
                let values = [(); 2].map(|()| Value::Text(name(choices, texts)));
                Value::Array(Array::build(values, &mut list))
            }
        };
        entries.extend(Table::build([(key.as_bytes(), value)], &mut Vec::new()).as_bytes());
    }
    entries
}

fn odd_value(choices: &mut Choices<'_>) -> Value<'static> {
    let number = choices.number();
    choices.pick(&[
        Value::Void,
        Value::Timestamp(number),
        Value::Double(f64::from_bits(number)),
        Value::Float(number as f32),
        Value::Decimal { scale: number as u8, digits: i32::MIN },
        Value::Bytes(b"\xff"),
        Value::Table(Table::default()),
    ])
}

/// A message's properties, encoded.
pub fn properties(choices: &mut Choices<'_>) -> Vec<u8> {
    let mut basic = BasicProperties { delivery_mode: Some(2), ..Default::default() };
    let number = choices.number();
    let text = number.to_string();
    match choices.below(12) {
        1 | 2 => basic.delivery_mode = Some(1),
        3 | 4 => basic.priority = Some(number as u8),
        5 => basic.expiration = Some(text.as_bytes()),
        6 => basic.timestamp = Some(number),
        7 => basic.message_id = Some(text.as_bytes()),
        8 => basic.reply_to = Some(choices.pick(QUEUES).as_bytes()),
        9 => basic.user_id = Some(USER.as_bytes()),
        _ => {}
    }
    let mut headers = entries(choices, OF_MESSAGES);
    if choices.one_in(3) {
        let (key, value) = words::header(choices);
        let entry = [(key.as_bytes(), Value::Text(value.as_bytes()))];
        headers.extend(Table::build(entry, &mut Vec::new()).as_bytes());
    }
    let mut out = Vec::new();
    BasicProperties { headers: (!headers.is_empty()).then(|| table(&headers)), ..basic }
        .write(&mut out);
    out
}
