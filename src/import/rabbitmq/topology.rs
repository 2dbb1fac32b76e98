//! The queues, streams, exchanges and bindings of a virtual host.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trifurca_model::exchange::BUILT_IN;
use trifurca_model::{
    Argument, ExchangeType, Kind, QueueSettings, RESERVED_PREFIX, Refusal, StreamSettings,
};

use super::arguments::Declared;
use super::document::{Binding, DestinationType, Exchange, Queue, Table};
use super::policies::{Policies, Subject};
use super::vhost::Vhost;
use crate::api::definitions::{BindingDefinition, BoundKind, NamespaceDefinitions};
use crate::api::json::{Changes, NewExchange, NewQueue, NewStream};
use crate::import::Problems;

/// What the queues of the MQTT plugin's sessions start with.
const MQTT_SESSION_PREFIX: &str = "mqtt-subscription-";

struct Builder<'a> {
    policies: &'a Policies,
    problems: &'a mut Problems,
    namespace: NamespaceDefinitions,
    /// What a binding can lead from or to.
    defined: HashSet<(Kind, String)>,
}

/// A namespace with no name and no users yet.
pub fn translate(
    vhost: &Vhost,
    policies: &Policies,
    problems: &mut Problems,
) -> NamespaceDefinitions {
    let defined = BUILT_IN.iter().map(|it| (Kind::Exchange, it.0.to_owned())).collect();
    let mut builder = Builder { policies, problems, namespace: Default::default(), defined };
    for queue in &vhost.queues {
        let what = vhost.item("queue", &queue.name);
        builder.add_queue(queue, &what).unwrap_or_else(|why| builder.problems.skip(what, why));
    }
    // `rabbitmqctl` lists some of the broker's own.
    for exchange in vhost.exchanges.iter().filter(|it| !it.name.starts_with(RESERVED_PREFIX)) {
        let what = vhost.item("exchange", &exchange.name);
        builder
            .add_exchange(exchange, &what)
            .unwrap_or_else(|why| builder.problems.skip(what, why));
    }
    for (name, ..) in BUILT_IN {
        let what = vhost.item("exchange", name);
        if policies.of(Subject::Exchange, name).any(|it| it.1.contains_key("alternate-exchange")) {
            builder.problems.add(what, "no policy can give a built-in exchange an alternate");
        }
    }
    for binding in &vhost.bindings {
        builder.add_binding(binding, vhost).unwrap_or_else(|why| {
            let Binding { source, routing_key, destination, .. } = binding;
            let kind = format_args!("binding of {routing_key:?} from {source:?} to");
            builder.problems.skip(vhost.item(kind, destination), why);
        });
    }
    builder.namespace
}

impl Builder<'_> {
    fn settings(&mut self, subject: Subject, name: &str, arguments: &Table, what: &str) -> Changes {
        Declared { subject, name, arguments, what }.settings(self.policies, self.problems)
    }

    fn add_queue(&mut self, queue: &Queue, what: &str) -> Result<(), String> {
        let Queue { name, arguments, .. } = queue;
        if name.starts_with(RESERVED_PREFIX) || name.starts_with(MQTT_SESSION_PREFIX) {
            return Err("RabbitMQ made it for a client, which gets a new one".into());
        }
        let declared = arguments.get("x-queue-type").and_then(Value::as_str);
        let subject = match declared.or(queue.kind.as_deref()) {
            None | Some("classic" | "undefined") => Subject::Classic,
            Some("quorum") => Subject::Quorum,
            Some("stream") => Subject::Stream,
            Some(other) => return Err(format!("there is no queue type {other:?}")),
        };
        let kind = if subject == Subject::Stream { Kind::Stream } else { Kind::Queue };
        kind.check_name(name).map_err(|refusal| refusal.reason)?;
        let mut settings = self.settings(subject, name, arguments, what);
        let (name, filters) = (name.clone(), Vec::new());
        if kind == Kind::Stream {
            check(&settings, StreamSettings::check)?;
            self.namespace.streams.push(NewStream { name, filters, settings });
        } else {
            settings.insert("durable".into(), queue.durable.unwrap_or(true).into());
            settings.insert("auto_delete".into(), queue.auto_delete.unwrap_or(false).into());
            settings.insert("quorum".into(), (subject == Subject::Quorum).into());
            check(&settings, QueueSettings::check)?;
            self.namespace.queues.push(NewQueue { name, filters, settings });
        }
        if subject != Subject::Classic {
            self.problems.add(what, "it is not replicated");
        }
        self.defined.insert((kind, queue.name.clone()));
        Ok(())
    }

    fn add_exchange(&mut self, exchange: &Exchange, what: &str) -> Result<(), String> {
        let Exchange { name, kind, arguments, .. } = exchange;
        Kind::Exchange.check_name(name).map_err(|refusal| refusal.reason)?;
        let delayed = arguments.get("x-delayed-type").and_then(Value::as_str);
        let called = delayed.filter(|_| kind == "x-delayed-message").unwrap_or(kind);
        let kind = ExchangeType::ALL.into_iter().find(|it| it.name() == called);
        let kind = kind.ok_or_else(|| format!("there is no exchange type {called:?}"))?;
        let alternate = self.settings(Subject::Exchange, name, arguments, what).remove("alternate");
        let alternate = alternate.map(String::deserialize).transpose();
        self.namespace.exchanges.push(NewExchange {
            name: name.clone(),
            kind: Some(kind),
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            // There the empty name routes nothing, and here it is the default exchange.
            alternate: alternate.map_err(|it| it.to_string())?.filter(|it| !it.is_empty()),
        });
        self.defined.insert((Kind::Exchange, name.clone()));
        Ok(())
    }

    fn add_binding(&mut self, binding: &Binding, vhost: &Vhost) -> Result<(), String> {
        let Binding { source, destination, routing_key, arguments, .. } = binding;
        let is_defined = |kind: Kind, name: &str| self.defined.contains(&(kind, name.into()));
        if !is_defined(Kind::Exchange, source) {
            return Err(match vhost.exchanges.iter().any(|it| it.name == *source) {
                true => "its exchange is left out".into(),
                false => "the file lacks its exchange; `rabbitmqctl` exports no internal one, \
                          but the management API does"
                    .into(),
            });
        }
        let kinds: &[_] = match binding.destination_type {
            DestinationType::Queue => &[BoundKind::Queue, BoundKind::Stream],
            DestinationType::Exchange => &[BoundKind::Exchange],
        };
        let kind = kinds.iter().find(|&&kind| is_defined(kind.into(), destination));
        let kind = *kind.ok_or("its destination is left out")?;
        if let Some((name, _)) = arguments.iter().find(|it| Argument::deserialize(it.1).is_err()) {
            return Err(format!("the argument {name:?} is not a string, an integer or a boolean"));
        }
        self.namespace.bindings.push(BindingDefinition {
            kind,
            name: destination.clone(),
            exchange: source.clone(),
            key: routing_key.clone(),
            arguments: arguments.clone(),
        });
        Ok(())
    }
}

/// Checks settings as the broker will, so that a dry run tells of what it would refuse.
fn check<S: DeserializeOwned>(
    settings: &Changes,
    check: fn(&S) -> Result<(), Refusal>,
) -> Result<(), String> {
    let settings = serde_path_to_error::deserialize(settings).map_err(|it| it.to_string())?;
    check(&settings).map_err(|refusal| refusal.reason)
}
