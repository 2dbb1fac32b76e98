//! Declaring and deleting exchanges, and binding to them.

use trifurca_model::exchange::{MATCH_ARGUMENT, MATCH_MODES};
use trifurca_model::{
    Argument, Binding, Definition, ExchangeSettings, ExchangeType, IfExists, Kind, RESERVED_PREFIX,
    Request, Settings, exchange,
};

use super::agenda::Awaited;
use super::arguments::Arguments;
use crate::address;
use crate::codec::{Method, Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// The type that RabbitMQ's plugin for `x-delay` adds. Here every exchange passes that header on
/// to queues that honour it, so this is only a longer way to name another type.
const DELAYED_TYPE: &[u8] = b"x-delayed-message";

/// The exchange that any method but a publish names.
pub(super) fn name(exchange: &[u8]) -> Result<String, Fault> {
    if exchange.is_empty() {
        return Err(Code::AccessRefused.because("operation not permitted on the default exchange"));
    }
    address::text("exchange name", exchange)
}

pub(super) fn show(exchange: &[u8]) -> Result<(Request, Awaited), Fault> {
    Ok((Request::Show(Kind::Exchange, name(exchange)?), Awaited::Done(Method::ExchangeDeclareOk)))
}

/// The settings that a declaration's type and arguments give.
pub(super) fn settings(type_name: &[u8], arguments: Table<'_>) -> Result<ExchangeSettings, Fault> {
    let (arguments, types) = (Arguments(arguments), ExchangeType::ALL);
    let kind = if type_name == DELAYED_TYPE {
        let reason = "an x-delayed-message exchange needs the argument x-delayed-type";
        let kind = arguments.choice("x-delayed-type", &types, ExchangeType::name)?;
        kind.ok_or_else(|| Code::PreconditionFailed.because(reason))?
    } else {
        types.into_iter().find(|kind| kind.name().as_bytes() == type_name).ok_or_else(|| {
            Code::PreconditionFailed.because(format!(
                "unknown exchange type {}: use direct, fanout, topic or headers",
                Quoted(type_name)
            ))
        })?
    };
    let alternate = arguments.text("alternate-exchange")?.map(Into::into);
    Ok(ExchangeSettings { alternate, ..ExchangeSettings::new(kind) })
}

pub(super) fn create(
    exchange: &[u8],
    settings: ExchangeSettings,
) -> Result<(Request, Awaited), Fault> {
    let name = name(exchange)?;
    if exchange::BUILT_IN.iter().all(|&(built_in, ..)| built_in != name) {
        check_unreserved(&name)?;
    }
    let definition = Definition::new(name, Settings::Exchange(settings));
    Ok((Request::Create(definition, IfExists::Match), Awaited::Done(Method::ExchangeDeclareOk)))
}

pub(super) fn delete(exchange: &[u8], if_unused: bool) -> Result<(Request, Awaited), Fault> {
    let name = name(exchange)?;
    check_unreserved(&name)?;
    let request = Request::Delete { kind: Kind::Exchange, name, if_unused, if_empty: false };
    Ok((request, Awaited::Removal(Method::ExchangeDeleteOk)))
}

fn check_unreserved(name: &str) -> Result<(), Fault> {
    if name.starts_with(RESERVED_PREFIX) {
        return Err(Code::AccessRefused.because(format!(
            "the prefix {RESERVED_PREFIX:?} is reserved for the exchanges that are built in, \
             in exchange name {name:?}"
        )));
    }
    Ok(())
}

pub(super) fn binding(exchange: &[u8], key: &[u8], arguments: Table<'_>) -> Result<Binding, Fault> {
    let entry = |(name, value)| Ok((address::text("argument name", name)?, argument(value)));
    Ok(Binding {
        exchange: name(exchange)?,
        key: address::text("binding key", key)?,
        arguments: arguments.entries().map(entry).collect::<Result<_, Fault>>()?,
    })
}

fn argument(value: Value<'_>) -> Argument {
    match value {
        Value::Void => Argument::Void,
        Value::Bool(value) => Argument::Bool(value),
        Value::Integer(value) => Argument::Integer(value),
        Value::Text(bytes) if let Ok(text) = std::str::from_utf8(bytes) => {
            Argument::Text(text.into())
        }
        _ => {
            let mut encoded = Vec::new();
            value.write(&mut encoded);
            Argument::Other(encoded)
        }
    }
}

/// Adds `binding` to a queue or an exchange if it `is_wanted`, and otherwise removes it.
pub(super) fn bind(
    kind: Kind,
    name: String,
    binding: Binding,
    is_wanted: bool,
) -> Result<(Request, Awaited), Fault> {
    let is_mode =
        |it: &Argument| matches!(it, Argument::Text(text) if MATCH_MODES.contains(&&**text));
    if is_wanted && !binding.arguments.get(MATCH_ARGUMENT).is_none_or(is_mode) {
        let reason =
            format!("invalid arg {MATCH_ARGUMENT:?}: give one of {}", MATCH_MODES.join(", "));
        return Err(Code::PreconditionFailed.because(reason));
    }
    let awaited = match (kind, is_wanted) {
        (Kind::Exchange, true) => Awaited::Done(Method::ExchangeBindOk),
        (Kind::Exchange, false) => Awaited::Removal(Method::ExchangeUnbindOk),
        (_, true) => Awaited::Done(Method::QueueBindOk),
        (_, false) => Awaited::Removal(Method::QueueUnbindOk),
    };
    Ok((Request::Bind { kind, name, binding, is_wanted }, awaited))
}
