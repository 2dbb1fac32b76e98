//! Streams as RabbitMQ presents them: queues of the type `stream`, read from an offset.

use std::convert::identity;

use trifurca_model::{
    Cleanup, Definition, IfExists, Offset, QueueSettings, ReadTerms, RecordFilter, RecordPlace,
    Request, Source, StreamSettings, StreamStart, parse_interval_ms,
};

use super::agenda::{Action, Agenda};
use super::arguments::{self, Arguments};
use crate::codec::{BasicProperties, Value};
use crate::fault::{Code, Fault};
use crate::metadata;

/// A consumer's argument, and a delivery's header.
const OFFSET: &str = "x-stream-offset";
/// Likewise.
const PARTITION: &str = "x-stream-partition";
const FILTER: &str = "x-stream-filter";
const MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";

const MAX_AGE: &str = "x-max-age";
const SEGMENT_SIZE: &str = "x-stream-max-segment-size-bytes";
const FILTER_SIZE: &str = "x-stream-filter-size-bytes";

/// The arguments of queues that ask for something that a stream does not do.
const ONLY_FOR_QUEUES: [&str; 17] = [
    "x-consumer-timeout",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-delivery-limit",
    "x-expires",
    "x-grace-period",
    "x-max-length",
    "x-max-priority",
    "x-message-ttl",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-retry-delay",
    "x-retry-max-delay",
    "x-single-active-consumer",
    "x-topic-endpoint",
];

/// Whether only a stream, or its consumer, can have the argument `name`.
pub(super) fn is_only_for_streams(name: &str) -> bool {
    name == MAX_AGE || name.starts_with("x-stream-")
}

/// Declares a stream. `flags` has the settings that the method has fields for.
pub(super) fn create(
    name: &str,
    flags: &QueueSettings,
    arguments: Arguments<'_>,
    agenda: &mut Agenda,
) -> Result<Request, Fault> {
    let wrong_flags = [
        (flags.auto_delete, "auto-delete"),
        (flags.exclusive, "exclusive"),
        (!flags.durable, "non-durable"),
    ];
    if let Some((_, flag)) = wrong_flags.into_iter().find(|&(is_set, _)| is_set) {
        return Err(Code::PreconditionFailed.because(format!("stream {name:?} cannot be {flag}")));
    }
    let is_known = |name: &str| [MAX_AGE, SEGMENT_SIZE, FILTER_SIZE].contains(&name);
    arguments.refuse(
        |name| ONLY_FOR_QUEUES.contains(&name) || (is_only_for_streams(name) && !is_known(name)),
        "a stream cannot be declared with it",
    )?;
    // These tune RabbitMQ's files and place its replicas.
    arguments.size(SEGMENT_SIZE)?;
    arguments.within(FILTER_SIZE, 16..=u8::MAX)?;
    let locators = ["client-local", "balanced", "random", "least-leaders"];
    arguments.choice("x-queue-leader-locator", &locators, identity)?;
    let replicas = arguments.within("x-initial-cluster-size", 1..=u32::MAX)?;

    let interval = |value| parse_interval_ms(arguments::text(value)?);
    let settings = StreamSettings {
        retention_ms: arguments.read(MAX_AGE, "an interval such as \"7D\"", interval)?,
        retention_bytes: arguments.size("x-max-length-bytes")?,
        ..StreamSettings::default_for(name, Cleanup::Delete)
    };
    if let Some(replicas @ 2..) = replicas {
        agenda.push(Action::Warn(format!(
            "stream {name:?} is declared with x-initial-cluster-size {replicas}, but is not replicated"
        )));
    }
    Ok(Request::Create(Definition::new(name, settings), IfExists::MatchAsQueue))
}

/// What a consumer's arguments ask of `source`, should that be a stream.
pub(super) fn read_terms(source: &Source, arguments: Arguments<'_>) -> Result<ReadTerms, Fault> {
    let is_known = |name: &str| [OFFSET, PARTITION, FILTER, MATCH_UNFILTERED].contains(&name);
    arguments.refuse(|it| is_only_for_streams(it) && !is_known(it), "no consumer can have it")?;
    if let Source::Subscription(_) = source {
        arguments.refuse(is_known, "only a stream's consumer may give it")?;
    }
    let start = |value| match value {
        Value::Integer(offset) => Some(Ok(StreamStart::Offset(Offset(offset.try_into().ok()?)))),
        Value::Timestamp(seconds) => Some(Ok(StreamStart::Time(seconds.saturating_mul(1000)))),
        _ => arguments::text(value).map(str::parse),
    };
    let start = arguments.read(OFFSET, "a string, an offset from 0 up or a timestamp", start)?;
    let values = |value: Value<'_>| match value {
        Value::Array(array) => array.values().map(|it| it.as_string().map(Vec::from)).collect(),
        _ => value.as_string().map(|it| [it.to_vec()].into()),
    };
    let values = arguments.read(FILTER, "a string or an array of strings", values)?;
    let matches_unfiltered = arguments.flag(MATCH_UNFILTERED)?;
    Ok(ReadTerms {
        start: start.transpose().map_err(|refusal| arguments::invalid(OFFSET, refusal))?,
        partition: arguments.within(PARTITION, 0..=u32::MAX)?,
        filter: values.map(|values| RecordFilter { values, matches_unfiltered }),
    })
}

/// A record's `properties` with the headers that tell its place.
pub(super) fn with_place(properties: &[u8], place: RecordPlace) -> Vec<u8> {
    let headers = [
        (OFFSET, Some(Value::Integer(place.offset.0.cast_signed()))),
        (PARTITION, place.is_partitioned.then_some(Value::Integer(place.partition.into()))),
    ];
    let mut out = Vec::with_capacity(properties.len() + 64);
    let basic = BasicProperties::decode(properties).unwrap_or_default();
    metadata::write_edited(basic, &headers, &mut out);
    out
}

/// The fault of taking messages from a stream, with RabbitMQ's code.
pub(super) fn not_a_queue(reason: &str) -> Fault {
    Code::NotImplemented
        .because(format!("basic.get and queue.purge are not supported by streams: {reason}"))
}
