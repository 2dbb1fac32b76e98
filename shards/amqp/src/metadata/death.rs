//! A dead letter's history, in the headers that RabbitMQ gives it.
//!
//! `x-death` is an array with one table for each queue and reason, the latest first. A publisher
//! can send any header, so whatever is not such a table is passed over.

use trifurca_model::{DELAY_HEADER, DeathReason, Field, Guarantee, Topic, exchange, limits};

use super::{CC_HEADER, bare, copy_keys, write_edited};
use crate::codec::{Array, BasicProperties, Table, Value};

const HISTORY_HEADER: &str = "x-death";
const FIRST_HEADERS: [&str; 3] =
    ["x-first-death-queue", "x-first-death-reason", "x-first-death-exchange"];
const LAST_HEADERS: [&str; 3] =
    ["x-last-death-queue", "x-last-death-reason", "x-last-death-exchange"];

/// Beyond this size, a history keeps of older deaths only what finding a cycle takes.
const HISTORY_BYTES: usize = 32 * 1024;

/// A message's leaving a queue without an ack.
#[derive(Clone, Copy, Debug)]
pub struct Death<'a> {
    /// The queue that it left.
    pub queue: &'a str,
    /// Why it did.
    pub reason: DeathReason,
    /// When it did, in milliseconds since 1970.
    pub time_ms: u64,
    /// The topic that it had in the queue.
    pub topic: Topic<'a>,
    /// It goes on with its own key, and so with those in its `CC` header too.
    pub keeps_copies: bool,
}

/// What a dead letter's headers mean for its routing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aftermath {
    /// The queues that it has died in since a consumer last rejected it, and must not enter again.
    pub cycle: Vec<String>,
    /// The further keys that it is routed by.
    pub copy_keys: Vec<Vec<u8>>,
}

/// Writes a dead letter's properties over `out`: `bytes` with `death` added to the history, and
/// without the expiration and delay, which have had their effect.
pub fn record(
    bytes: &[u8],
    guarantee: Guarantee,
    death: &Death<'_>,
    out: &mut Vec<u8>,
) -> Aftermath {
    let bare = bare(guarantee);
    let basic = BasicProperties::decode(bytes)
        .or_else(|_| BasicProperties::decode(&bare))
        .unwrap_or_default();
    let headers = basic.headers.unwrap_or_default();
    let copies = || copy_keys(headers.get(CC_HEADER)).take(limits::COPIES);

    let (queue, reason) = (death.queue.as_bytes(), death.reason.name().as_bytes());
    let is_same = |entry: &Entry<'_>| entry.queue == queue && entry.reason == reason;
    let mut table = Vec::new();
    match history(headers).find(is_same).filter(|earlier| earlier.topic().is_some()) {
        Some(earlier) => earlier.write_counted(&mut table),
        None => write_first(death, copies(), basic.expiration, &mut table),
    }
    let newest = Entry { table: Table::from_written(&table), queue, reason };
    let older = history(headers).filter(|entry| !is_same(entry));
    let mut entries = Vec::new();
    let cycle = write_history(std::iter::once(newest).chain(older), &mut entries);

    let (exchange, _) = exchange::from_topic(death.topic, &mut Vec::new());
    let summary = [queue, reason, &exchange].map(|text| Some(Value::Text(text)));
    let history_value = Value::Array(Array::from_written(&entries));
    let mut changes = vec![(HISTORY_HEADER, Some(history_value)), (DELAY_HEADER, None)];
    changes.push((Field::ExpiryMs.header_name(), None));
    if history(headers).next().is_none() {
        changes.extend(FIRST_HEADERS.into_iter().zip(summary));
    }
    changes.extend(LAST_HEADERS.into_iter().zip(summary));
    if !death.keeps_copies {
        changes.push((CC_HEADER, None));
    }
    out.clear();
    write_edited(BasicProperties { expiration: None, ..basic }, &changes, out);
    let copy_keys = copies().filter(|_| death.keeps_copies).map(Vec::from).collect();
    Aftermath { cycle, copy_keys }
}

/// The queue of a message's latest death, and the checked topic that it had there. Of several
/// deaths in one queue for one reason, the history has the first one's topic.
pub fn latest(bytes: &[u8]) -> Option<(String, Vec<u8>)> {
    let entry = history(BasicProperties::decode(bytes).ok()?.headers?).next()?;
    Some((String::from_utf8(entry.queue.into()).ok()?, entry.topic()?))
}

/// A message's deaths in one queue for one reason.
#[derive(Clone, Copy)]
struct Entry<'a> {
    table: Table<'a>,
    queue: &'a [u8],
    reason: &'a [u8],
}

fn history(headers: Table<'_>) -> impl Iterator<Item = Entry<'_>> {
    let entries = match headers.get(HISTORY_HEADER) {
        Some(Value::Array(entries)) => entries,
        _ => Array::default(),
    };
    entries.values().filter_map(|value| {
        let Value::Table(table) = value else { return None };
        let (queue, reason) = (table.get("queue")?.as_string()?, table.get("reason")?.as_string()?);
        Some(Entry { table, queue, reason })
    })
}

impl Entry<'_> {
    fn topic(&self) -> Option<Vec<u8>> {
        if let Some(topic) = self.table.get("topic").and_then(Value::as_string) {
            return Topic::parse(topic).ok().map(|topic| topic.as_bytes().into());
        }
        let exchange = self.table.get("exchange")?.as_string()?;
        let key = copy_keys(self.table.get("routing-keys")).next()?;
        let mut buffer = Vec::new();
        exchange::to_checked_topic(exchange, key, &mut buffer).is_ok().then_some(buffer)
    }

    /// Appends its table's entries, with one more death counted.
    fn write_counted(&self, out: &mut Vec<u8>) {
        let count = match self.table.get("count") {
            Some(Value::Integer(count)) => count.max(1),
            _ => 1,
        };
        Value::Integer(count.saturating_add(1)).write_named(b"count", out);
        self.table.copy_entries(|name| name != b"count", out);
    }
}

/// Appends the table entries for the first death of its kind.
fn write_first<'a>(
    death: &Death<'_>,
    copy_keys: impl Iterator<Item = &'a [u8]>,
    expiration: Option<&[u8]>,
    out: &mut Vec<u8>,
) {
    let (mut key, mut keys) = (Vec::new(), Vec::new());
    let (exchange, is_exact) = exchange::from_topic(death.topic, &mut key);
    Value::Text(&key).write(&mut keys);
    for key in copy_keys {
        if keys.len() + key.len() < HISTORY_BYTES {
            Value::Text(key).write(&mut keys);
        }
    }
    for (name, value) in [
        ("count", Some(Value::Integer(1))),
        ("reason", Some(Value::Text(death.reason.name().as_bytes()))),
        ("queue", Some(Value::Text(death.queue.as_bytes()))),
        ("time", Some(Value::Timestamp(death.time_ms / 1000))),
        ("exchange", Some(Value::Text(&exchange))),
        ("routing-keys", Some(Value::Array(Array::from_written(&keys)))),
        ("original-expiration", expiration.map(Value::Text)),
        ("topic", (!is_exact).then_some(Value::Text(death.topic.as_bytes()))),
    ] {
        if let Some(value) = value {
            value.write_named(name.as_bytes(), out);
        }
    }
}

/// Appends `entries` as an array's values, and returns the queues of those since a rejection.
fn write_history<'a>(entries: impl Iterator<Item = Entry<'a>>, out: &mut Vec<u8>) -> Vec<String> {
    let (mut cycle, mut was_rejected) = (Vec::new(), false);
    for Entry { table, queue, reason } in entries {
        if out.is_empty() || out.len() + table.as_bytes().len() <= HISTORY_BYTES {
            Value::Table(table).write(out);
        } else if was_rejected {
            break;
        } else {
            let mut brief = Vec::new();
            table.copy_entries(|name| matches!(name, b"count" | b"reason" | b"queue"), &mut brief);
            Value::Table(Table::from_written(&brief)).write(out);
        }
        was_rejected |= reason == DeathReason::Rejected.name().as_bytes();
        if !was_rejected {
            cycle.extend(String::from_utf8(queue.into()));
        }
    }
    cycle
}
