//! The APIs that administer topics and the cluster, and what they have in common.
//!
//! Most of them take a list whose items succeed or fail apart. A response waits until its changes
//! are synced and known to every shard, so the requests' timeouts are not needed.

mod alter_configs;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod incremental_alter_configs;
mod list_partition_reassignments;
mod resource;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use trifurca_model::{Kind, Reply, Request, Settings, StreamSettings};

use super::plan::Plan;
use super::{Action, Api, NODE_ID};
use crate::codec::{Decoder, Encoder};
use crate::rejection::Rejection;
use crate::{DecodeError, ErrorCode};

/// Every one that is served.
pub(super) const ALL: &[&Api] = &[
    &create_topics::API,
    &delete_topics::API,
    &delete_records::API,
    &describe_configs::API,
    &alter_configs::API,
    &describe_log_dirs::API,
    &create_partitions::API,
    &incremental_alter_configs::API,
    &list_partition_reassignments::API,
    &describe_cluster::API,
];

type Outcome<T> = Result<T, Rejection>;

/// What is left to do for one item.
type Job<T> = Plan<Outcome<T>>;

impl<T: Send + 'static> Job<T> {
    fn and_then<U>(self, next: impl FnOnce(T) -> Outcome<Job<U>> + Send + 'static) -> Job<U> {
        self.then(|outcome| outcome.and_then(next).unwrap_or_else(|it| Plan::Done(Err(it))))
    }
}

/// Has the engine make a change, and then yields `value`.
fn change<T: Send + 'static>(request: Request, value: T) -> Job<T> {
    Plan::ask(request).map(|reply| reply.map(|_| value).map_err(Rejection::from))
}

fn check_name(topic: &str) -> Outcome<()> {
    let checked = Kind::Stream.check_name(topic);
    checked.map_err(|refusal| Rejection::new(ErrorCode::INVALID_TOPIC_EXCEPTION, refusal.reason))
}

fn settings_of(topic: &str) -> Outcome<Job<Arc<StreamSettings>>> {
    check_name(topic)?;
    Ok(Plan::ask(Request::Show(Kind::Stream, topic.into())).map(|reply| match reply? {
        Reply::Destination(found) => match found.definition.settings {
            Settings::Stream(settings) => Ok(settings),
            other => unreachable!("a stream has {other:?}"),
        },
        other => unreachable!("Show got {other:?}"),
    }))
}

/// Does each item's `job` in turn. As in Kafka, a key that is repeated gets one refusal.
fn for_each<K, V, T>(
    items: Vec<(K, V)>,
    mut job: impl FnMut(&K, V) -> Outcome<Job<T>>,
) -> Plan<Vec<(K, Outcome<T>)>>
where
    K: Clone + Ord + Send + 'static,
    T: Send + 'static,
{
    let (mut places, mut unique) = (BTreeMap::new(), Vec::new());
    for (key, item) in items {
        match places.entry(key.clone()) {
            Entry::Vacant(place) => {
                place.insert(unique.len());
                unique.push((key, Ok(item)));
            }
            Entry::Occupied(place) => {
                let reason = "the request names it more than once";
                unique[*place.get()].1 = Err(Rejection::new(ErrorCode::INVALID_REQUEST, reason));
            }
        }
    }
    let start = |(key, item): (K, Outcome<V>)| {
        let job = item.and_then(|item| job(&key, item)).unwrap_or_else(|it| Plan::Done(Err(it)));
        job.map(|outcome| (key, outcome))
    };
    Plan::all(unique.into_iter().map(start).collect())
}

/// Ends `plan` with a response. `write` returns a line for the log, if there is one.
fn respond<'a, T: Send + 'static>(
    plan: Plan<T>,
    write: impl FnOnce(T, &mut Encoder<'_>) -> Option<String> + Send + 'static,
) -> Result<Action<'a>, DecodeError> {
    Ok(Action::Follow(
        plan.map(|done| -> super::Conclusion { Box::new(|response| write(done, response)) }),
    ))
}

/// Writes an item's error code, and its message if the version `has_message`.
fn write_outcome<T>(outcome: &Outcome<T>, has_message: bool, response: &mut Encoder<'_>) {
    let rejection = outcome.as_ref().err();
    response.error_code(rejection.map_or(ErrorCode::NONE, |it| it.code));
    if has_message {
        response.nullable_string(rejection.map(|it| &*it.reason));
    }
}

/// One line for the topics of a request that were promised more than they get.
fn warning<'a>(caveats: impl Iterator<Item = (&'a str, &'a [String])>) -> Option<String> {
    let mut topics = caveats.filter(|(_, caveats)| !caveats.is_empty());
    let (topic, caveats) = topics.next()?;
    let others = match topics.count() {
        0 => String::new(),
        count => format!(" (and the like for {count} more)"),
    };
    Some(format!("Kafka topic {topic:?} was given {}{others}", caveats.join("; ")))
}

/// Reads the brokers that a partition is assigned to, and tells whether that is just this one.
fn read_replicas(request: &mut Decoder<'_>) -> Result<bool, DecodeError> {
    Ok(request.list(Decoder::i32)? == [NODE_ID])
}

fn misassigned(reason: impl Into<String>) -> Rejection {
    Rejection::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, reason.into())
}

fn assigned_elsewhere() -> Rejection {
    misassigned(format!("each partition's replicas must be [{NODE_ID}], the only broker"))
}
