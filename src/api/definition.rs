//! From the API's bodies to checked definitions and bindings.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trifurca_model::exchange::{MATCH_ARGUMENT, MATCH_MODES};
use trifurca_model::{
    Argument, Binding, Definition, ExchangeSettings, ExchangeType, Filter, Kind, RESERVED_PREFIX,
    Settings, dotted, limits,
};

use super::error::Error;
use super::json::{NewBinding, NewExchange, NewQueue, NewStream, NewSubscription};
use super::settings;

/// The body that creates one kind of destination.
pub trait New: Clone + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const KIND: Kind;

    fn name(&self) -> &str;

    /// Its name, filters and settings.
    fn into_parts(self) -> Result<(String, Vec<String>, Settings), Error>;

    fn into_definition(self) -> Result<Definition, Error> {
        let (kind, (name, filters, settings)) = (Self::KIND, self.into_parts()?);
        // The engine would make up a name for a queue without one.
        kind.check_name(&name)?;
        if matches!(kind, Kind::Queue | Kind::Exchange) && name.starts_with(RESERVED_PREFIX) {
            return Err(Error::forbidden(format!(
                "the {kind} name {name:?} starts with {RESERVED_PREFIX:?}, which is reserved"
            )));
        }
        Ok(Definition { filters: parse_filters(&filters)?, ..Definition::new(name, settings) })
    }
}

impl New for NewQueue {
    const KIND: Kind = Kind::Queue;

    fn name(&self) -> &str {
        &self.name
    }

    fn into_parts(self) -> Result<(String, Vec<String>, Settings), Error> {
        Ok((self.name, self.filters, settings::new_queue(self.settings)?.into()))
    }
}

impl New for NewSubscription {
    const KIND: Kind = Kind::Subscription;

    fn name(&self) -> &str {
        &self.name
    }

    fn into_parts(self) -> Result<(String, Vec<String>, Settings), Error> {
        Ok((self.name, self.filters, Settings::Subscription))
    }
}

impl New for NewStream {
    const KIND: Kind = Kind::Stream;

    fn name(&self) -> &str {
        &self.name
    }

    fn into_parts(self) -> Result<(String, Vec<String>, Settings), Error> {
        let settings = settings::new_stream(&self.name, self.settings)?;
        Ok((self.name, self.filters, settings.into()))
    }
}

impl New for NewExchange {
    const KIND: Kind = Kind::Exchange;

    fn name(&self) -> &str {
        &self.name
    }

    fn into_parts(self) -> Result<(String, Vec<String>, Settings), Error> {
        // The empty name is the default exchange's.
        if let Some(alternate) = self.alternate.as_ref().filter(|name| !name.is_empty()) {
            Kind::Exchange.check_name(alternate)?;
        }
        let usual = ExchangeSettings::new(self.kind.unwrap_or(ExchangeType::Direct));
        let settings = ExchangeSettings {
            durable: self.durable.unwrap_or(usual.durable),
            auto_delete: self.auto_delete.unwrap_or(usual.auto_delete),
            internal: self.internal.unwrap_or(usual.internal),
            alternate: self.alternate,
            ..usual
        };
        Ok((self.name, Vec::new(), Settings::Exchange(settings)))
    }
}

pub fn binding(NewBinding { exchange, key, arguments }: NewBinding) -> Result<Binding, Error> {
    if exchange.is_empty() {
        return Err(Error::forbidden("the default exchange has no bindings to add or remove"));
    }
    if std::iter::once(&key).chain(arguments.keys()).any(|text| text.len() > limits::NAME_BYTES) {
        return Err(Error::invalid(format!(
            "a binding's key, and each argument's name, has at most {} bytes",
            limits::NAME_BYTES
        )));
    }
    if arguments.get(MATCH_ARGUMENT).is_some_and(|mode| !MATCH_MODES.iter().any(|it| mode == it)) {
        return Err(Error::invalid(format!(
            "{MATCH_ARGUMENT:?} is one of {}",
            MATCH_MODES.join(", ")
        )));
    }
    let argument = |(name, value): (String, Value)| match Argument::deserialize(value) {
        Ok(argument) => Ok((name, argument)),
        Err(_) => Err(Error::invalid(format!(
            "the argument {name:?} is not a string, an integer, a boolean or null"
        ))),
    };
    let arguments = arguments.into_iter().map(argument).collect::<Result<_, _>>()?;
    Ok(Binding { exchange, key, arguments })
}

pub fn parse_filters<C: FromIterator<Filter>>(typed: &[String]) -> Result<C, Error> {
    typed.iter().map(|text| parse_filter(text)).collect()
}

pub fn parse_filter(typed: &str) -> Result<Filter, Error> {
    dotted::typed_filter(typed)
        .map_err(|error| Error::invalid(format!("cannot use the filter {typed:?}: {error}")))
}

/// A checked topic, spelled with slashes.
pub fn parse_topic(typed: &str) -> Result<String, Error> {
    dotted::typed_topic(typed)
        .map_err(|error| Error::invalid(format!("cannot use the topic {typed:?}: {error}")))
}
