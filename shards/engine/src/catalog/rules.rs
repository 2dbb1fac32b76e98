//! What a destination may be, the same for every protocol and for the admin API.

use trifurca_model::{
    Definition, IfExists, Kind, NamespaceId, REPLAY_LOG, REPLY_QUEUE_PREFIX, Refusal, RefusalKind,
    Settings, Term, exchange, limits,
};

use super::{Catalog, Entry};
use crate::ids::ConnectionRef;

/// Whether it is a queue for the broker to name, which goes with its connection or its consumers.
pub fn is_scratch(Definition { name, settings, .. }: &Definition) -> bool {
    let Settings::Queue(queue) = settings else { return false };
    (name.is_empty() || name == REPLY_QUEUE_PREFIX)
        && (queue.exclusive || (queue.auto_delete && !queue.durable))
}

/// Checks a destination that `user` wants to create.
pub fn check(definition: &Definition, user: Option<ConnectionRef>) -> Result<(), Refusal> {
    let name = &definition.name;
    definition.settings.kind().check_name(name)?;
    check_settings(&definition.settings)?;
    invalid(match &definition.settings {
        _ if !definition.bindings.is_empty() => "a destination is bound once it exists".into(),
        Settings::Queue(queue) if queue.exclusive && user.is_none() => {
            "an exclusive queue belongs to a connection, so only an AMQP client can create one"
                .into()
        }
        Settings::Queue(_)
            if name.starts_with("$subscription/") || name.starts_with("$stream/") =>
        {
            format!("queue name {name:?} would address a subscription or a stream")
        }
        Settings::Queue(queue) if queue.topic_endpoint && definition.filters.len() > 1 => {
            "a topic endpoint has one filter".into()
        }
        Settings::ReplayLog(_) if name != REPLAY_LOG || !definition.filters.is_empty() => {
            format!("the replay log is called {REPLAY_LOG:?}, and has no filters")
        }
        _ => return Ok(()),
    })
}

fn check_settings(settings: &Settings) -> Result<(), Refusal> {
    invalid(match settings {
        Settings::Queue(queue) => return queue.check(),
        Settings::Stream(stream) => return stream.check(),
        Settings::Exchange(it)
            if it.alternate.as_ref().is_some_and(|it| it.len() > limits::NAME_BYTES) =>
        {
            format!("an alternate exchange's name has at most {} bytes", limits::NAME_BYTES)
        }
        Settings::ReplayLog(log) if log.max_bytes < limits::REPLAY_LOG_MIN_BYTES => {
            let least = limits::REPLAY_LOG_MIN_BYTES;
            format!("a replay log has at least {least} bytes, not {}", log.max_bytes)
        }
        _ => return Ok(()),
    })
}

/// Checks that no queue would stand in the way of a stream that is addressed as one.
pub fn check_no_queue(
    catalog: &Catalog,
    namespace: NamespaceId,
    name: &str,
) -> Result<(), Refusal> {
    catalog.named(namespace, Kind::Queue, name).map_or(Ok(()), |_| {
        precondition(format!(
            "inequivalent arg 'x-queue-type' for queue {name:?}: received \"stream\" but it is a queue"
        ))
    })
}

/// Checks that a declaration may stand for a destination that exists.
pub fn check_same(entry: &Entry, wanted: &Settings, if_exists: IfExists) -> Result<(), Refusal> {
    let (kind, name) = (entry.kind(), &entry.definition.name);
    if if_exists == IfExists::Refuse {
        let reason = format!("{kind} {name:?} exists already");
        return Err(Refusal::new(RefusalKind::AlreadyExists, reason));
    }
    let compare = |has: &Settings| match (has, wanted) {
        (Settings::Queue(has), Settings::Queue(wanted)) if has.exclusive != wanted.exclusive => {
            let reason = format!(
                "cannot obtain exclusive access to locked queue {name:?}: it exists with exclusive {}",
                has.exclusive
            );
            Err(Refusal::new(RefusalKind::Locked, reason))
        }
        (Settings::Queue(has), Settings::Queue(wanted)) => {
            agree(entry, has.terms(), wanted.terms())
        }
        (Settings::Exchange(has), Settings::Exchange(wanted)) => {
            agree(entry, has.terms(), wanted.terms())
        }
        (Settings::Stream(has), Settings::Stream(wanted)) => {
            agree(entry, has.terms(), wanted.terms())
        }
        _ if has == wanted => Ok(()),
        _ => precondition(format!("{kind} {name:?} exists with other settings")),
    };
    match &entry.declared {
        Some(declared) if compare(declared).is_ok() => Ok(()),
        _ => compare(&entry.definition.settings),
    }
}

/// Checks that a destination may be given other settings.
pub fn check_change(entry: &Entry, wanted: &Settings) -> Result<(), Refusal> {
    check_settings(wanted)?;
    match (&entry.definition.settings, wanted) {
        (Settings::Queue(has), Settings::Queue(wanted)) => {
            let changed =
                has.fixed_terms().into_iter().zip(wanted.fixed_terms()).find(|(a, b)| a != b);
            changed.map_or(Ok(()), |(Term { name, value }, _)| {
                precondition(format!("a queue keeps {name} for life, and this one's is {value}"))
            })
        }
        (Settings::ReplayLog(_), Settings::ReplayLog(_)) => Ok(()),
        _ => invalid(format!("the settings of a {} cannot be changed", entry.kind())),
    }
}

/// Checks that a destination may be given filters and bindings, or lose them.
pub fn check_bindable(entry: &Entry) -> Result<(), Refusal> {
    if entry.is_topic_endpoint() {
        let name = &entry.definition.name;
        precondition(format!(
            "queue {name:?} is a topic endpoint, whose consumer supplies its filter"
        ))
    } else if entry.kind() == Kind::ReplayLog {
        invalid("the replay log has no filters".into())
    } else {
        Ok(())
    }
}

/// Checks that a destination may be deleted. A queue's conditions are its own shard's to check.
pub fn check_deletion(catalog: &Catalog, entry: &Entry, if_unused: bool) -> Result<(), Refusal> {
    let (name, is_exchange) = (&entry.definition.name, entry.kind() == Kind::Exchange);
    if is_exchange && exchange::BUILT_IN.iter().any(|(built_in, ..)| built_in == name) {
        Err(Refusal::new(RefusalKind::Denied, format!("exchange {name:?} is built in")))
    } else if is_exchange && if_unused && catalog.bindings_from(entry).next().is_some() {
        precondition(format!("exchange {name:?} is in use"))
    } else {
        Ok(())
    }
}

fn agree(entry: &Entry, has: Vec<Term>, wanted: Vec<Term>) -> Result<(), Refusal> {
    has.into_iter().zip(wanted).find(|(has, wanted)| has != wanted).map_or(
        Ok(()),
        |(has, wanted)| {
            precondition(format!(
                "inequivalent arg '{}' for {} {:?}: received {} but current is {}",
                has.name,
                entry.kind(),
                entry.definition.name,
                wanted.value,
                has.value
            ))
        },
    )
}

fn invalid(reason: String) -> Result<(), Refusal> {
    Err(Refusal::new(RefusalKind::Invalid, reason))
}

fn precondition(reason: String) -> Result<(), Refusal> {
    Err(Refusal::new(RefusalKind::Precondition, reason))
}
