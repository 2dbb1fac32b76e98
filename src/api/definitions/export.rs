//! From the broker's state to definitions.

use serde::Serialize;
use serde_json::{Map, Value, json};
use trifurca_model::{
    Binding, Definition, ExchangeSettings, Filter, Kind, Level, Namespace, RESERVED_PREFIX,
    Settings, Topic, User, dotted, exchange,
};

use super::{BindingDefinition, BoundKind, Definitions, NamespaceDefinitions};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::json::{
    NewExchange, NewQueue, NewReplayLog, NewStream, NewSubscription, NewUser, spell,
};

const KINDS: [Kind; 5] =
    [Kind::Exchange, Kind::Queue, Kind::Subscription, Kind::Stream, Kind::ReplayLog];

/// All that can be created again, but for passwords.
pub async fn export(engine: &Engine, namespaces: Vec<Namespace>) -> Result<Definitions, Error> {
    let mut all = Vec::new();
    for Namespace { name, server_names, quotas } in namespaces {
        let user = |User { name, role, rules, .. }| NewUser {
            name,
            role: Some(role),
            rules: Some(rules),
            ..NewUser::default()
        };
        let mut namespace = NamespaceDefinitions {
            users: engine.all_users(&name).await?.into_iter().map(user).collect(),
            name,
            server_names: Some(server_names),
            quotas: Some(quotas),
            ..NamespaceDefinitions::default()
        };
        for kind in KINDS {
            let described = engine.all_destinations(&namespace.name, kind).await?;
            described.into_iter().for_each(|it| namespace.add(it.definition));
        }
        all.push(namespace);
    }
    Ok(Definitions::new(all))
}

impl NamespaceDefinitions {
    fn add(&mut self, Definition { name, settings, filters, mut bindings }: Definition) {
        let (is_reserved, spelled) = (name.starts_with(RESERVED_PREFIX), filters.iter().map(spell));
        let kind = match settings {
            // These belong to a connection, or have a name that the broker has made up.
            Settings::Queue(it) if it.exclusive || is_reserved => return,
            Settings::Queue(it) => {
                let (filters, settings) = (spelled.collect(), fields(&it, "exclusive"));
                self.queues.push(NewQueue { name: name.clone(), filters, settings });
                BoundKind::Queue
            }
            Settings::Stream(it) => {
                let (filters, settings) = (spelled.collect(), fields(&it, "kafka_configs"));
                self.streams.push(NewStream { name: name.clone(), filters, settings });
                BoundKind::Stream
            }
            Settings::Exchange(it) => {
                self.exchanges.extend((!is_reserved).then(|| new_exchange(name.clone(), it)));
                bindings.extend(filters.iter().map(as_binding));
                BoundKind::Exchange
            }
            Settings::Subscription => {
                return self
                    .subscriptions
                    .push(NewSubscription { name, filters: spelled.collect() });
            }
            Settings::ReplayLog(it) => {
                self.replay_log = Some(NewReplayLog { max_bytes: it.max_bytes });
                return;
            }
        };
        self.bindings.extend(bindings.into_iter().map(|Binding { exchange, key, arguments }| {
            let arguments = arguments.into_iter().map(|(name, it)| (name, json!(it))).collect();
            BindingDefinition { kind, name: name.clone(), exchange, key, arguments }
        }));
    }
}

/// The fields of `settings`, but for the one that the API cannot set.
fn fields(settings: &impl Serialize, except: &str) -> Map<String, Value> {
    let Value::Object(mut fields) = json!(settings) else { unreachable!("settings are a struct") };
    fields.remove(except);
    fields
}

fn new_exchange(name: String, settings: ExchangeSettings) -> NewExchange {
    NewExchange {
        name,
        kind: Some(settings.kind),
        durable: Some(settings.durable),
        auto_delete: Some(settings.auto_delete),
        internal: Some(settings.internal),
        alternate: settings.alternate,
    }
}

/// The binding from `amq.topic` that an exchange keeps as this filter.
fn as_binding(filter: &Filter) -> Binding {
    // With a letter for each wildcard it is a topic, whose key has a word for each level.
    let (topic, mut key) = (filter.as_str().replace(['+', '#'], "x"), Vec::new());
    dotted::topic_to_key(Topic::from_checked(topic.as_bytes()), &mut key);
    let key = String::from_utf8_lossy(&key);
    let words = key.split('.').zip(filter.levels()).map(|(word, level)| match level {
        Level::One => "*",
        Level::Any => "#",
        Level::Literal(_) => word,
    });
    let key = words.collect::<Vec<_>>().join(".");
    Binding { exchange: exchange::TOPICS.into(), key, arguments: Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_leads_back_to_the_key_that_it_was_bound_with() {
        for key in ["a.*.#", "#", "", "c++.*", "$SYS.$x", "v1/0..b", "100%.%2B"] {
            assert_eq!(as_binding(&dotted::binding_to_filter(key.as_bytes()).unwrap()).key, key);
        }
    }
}
