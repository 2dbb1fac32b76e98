//! Which queue arguments, consumer arguments and message headers are refused.
//!
//! An argument that would change what happens to messages in RabbitMQ is refused by name, since
//! ignoring it would break a promise. Tuning hints and unknown arguments are accepted.

use crate::codec::{Table, Value};
use crate::fault::{Code, Fault, Quoted};

pub(super) fn check_queue(arguments: Table<'_>) -> Result<(), Fault> {
    for (name, value) in arguments.entries() {
        let supported = match (name, value) {
            (_, Value::Void)
            | (b"x-queue-type", Value::Text(b"classic" | b"quorum"))
            | (b"x-single-active-consumer", Value::Bool(false)) => true,
            (b"x-queue-type", Value::Text(kind)) => {
                let reason = format!("x-queue-type {} is not supported", Quoted(kind));
                return Err(Code::PreconditionFailed.because(reason));
            }
            (
                b"x-queue-type"
                | b"x-message-ttl"
                | b"x-expires"
                | b"x-max-length"
                | b"x-max-length-bytes"
                | b"x-overflow"
                | b"x-max-priority"
                | b"x-single-active-consumer"
                | b"x-delivery-limit"
                | b"x-max-age",
                _,
            ) => false,
            _ => !name.starts_with(b"x-dead-letter-") && !name.starts_with(b"x-stream-"),
        };
        if !supported {
            return Err(refuse("queue", name));
        }
    }
    Ok(())
}

pub(super) fn check_consumer(arguments: Table<'_>) -> Result<(), Fault> {
    let unsupported = |&(name, value): &(&[u8], Value<'_>)| match (name, value) {
        (_, Value::Void) | (b"x-priority", Value::Integer(0)) => false,
        (b"x-priority" | b"x-credit", _) => true,
        _ => name.starts_with(b"x-stream-"),
    };
    arguments.entries().find(unsupported).map_or(Ok(()), |(name, _)| Err(refuse("consumer", name)))
}

/// RabbitMQ routes a message by the keys in `CC` and `BCC` too, and hides `BCC` from consumers.
pub(super) fn check_headers(headers: Table<'_>) -> Result<(), Fault> {
    match headers.entries().find(|entry| matches!(entry, (b"CC" | b"BCC", Value::Array(_)))) {
        Some((name, _)) => Err(Code::PreconditionFailed
            .because(format!("routing by the header {} is not supported", Quoted(name)))),
        None => Ok(()),
    }
}

fn refuse(owner: &str, name: &[u8]) -> Fault {
    Code::PreconditionFailed.because(format!("{owner} argument {} is not supported", Quoted(name)))
}
