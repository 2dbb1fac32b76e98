//! Where a message on some topic would go, and what would stop it.
//!
//! Every shard tells of its own client sessions and consumers. The asker's adds the catalog.

use trifurca_model::{
    Binding, ExchangeType, Explanation, Filter, Kind, Message, NamespaceId, Reached, Recipient,
    Source, Topic, exchange, limits,
};

use crate::access::filter_matches;
use crate::catalog::Entry;
use crate::mesh::Caller;
use crate::routing::{Passage, Target};
use crate::shard::Shard;
use crate::shard::clients::Client;

impl Shard {
    /// This shard's share, for a publisher's user and client id.
    pub(super) fn explain(
        &mut self,
        caller: Caller,
        namespace: NamespaceId,
        topic: &str,
        (user, client_id): (Option<&str>, Option<&str>),
    ) -> Explanation {
        let topic = Topic::from_checked(topic.as_bytes());
        let course = self.router.plot(&self.catalog, namespace, &Message::empty(topic), &[]);
        let topics: Vec<_> = course.topics.iter().map(|it| Topic::from_checked(it)).collect();
        let mut keys = Vec::new();
        for &topic in &topics {
            let targets = self.router.route(&self.catalog, namespace, topic).targets.iter();
            keys.extend(targets.filter_map(|it| {
                if let Target::Client { key, .. } = *it { Some(key) } else { None }
            }));
        }
        keys.sort_unstable();
        keys.dedup();
        let clients = keys
            .iter()
            .take(limits::EXPLAINED)
            .map(|&key| self.explain_client(&self.clients[key], &topics));
        let shares =
            self.shares.of(namespace).filter(|it| matches_any(&it.filter, &topics)).map(|it| {
                let (name, through) = (it.group.clone(), vec![it.filter.to_string()]);
                Reached { kind: Recipient::Share, name, through, withheld: None }
            });
        let is_asker = caller.shard == self.me;
        let entries =
            self.catalog.entries_of(namespace).filter(|it| is_asker || self.audiences.has(it.id));
        let destinations = entries.filter_map(|entry| self.explain_entry(entry, &topics));
        let reached = clients.chain(shares).chain(destinations).collect();

        let relayed = self.relayed_topics(namespace, &Message::empty(topic), &[]);
        let passage = self.router.route(&self.catalog, namespace, topic).passage;
        let tenants = &self.catalog.tenants;
        let member = user.and_then(|name| tenants.member(namespace, name));
        let judge = member.map(|it| tenants.judge(namespace, &it.rights, || client_id));
        let forbidden =
            judge.and_then(|it| Some(it.publish_denial(it.forbidden([topic], &relayed)?).reason));
        let denial = match passage {
            Passage::Internal if topic.is_brokers_own() => {
                Some("only the broker publishes there".into())
            }
            Passage::Internal => Some("the exchange is internal".into()),
            Passage::Open | Passage::Missing => forbidden,
        };
        Explanation { denial, reached, is_cut_short: keys.len() > limits::EXPLAINED }
    }

    fn explain_client(&self, client: &Client, topics: &[Topic<'_>]) -> Reached {
        let matching = client.subscriptions.iter().filter_map(|(source, it)| match source {
            Source::Filter(filter) if matches_any(filter, topics) => Some((filter, it.options)),
            _ => None,
        });
        let (filters, options): (Vec<_>, Vec<_>) = matching.unzip();
        let is_allowed = |&topic: &Topic<'_>| {
            filters.iter().any(|it| filter_matches(it, topic))
                && client.may_receive(&self.catalog.tenants, topic)
        };
        let withheld = match client.connection {
            _ if !topics.iter().any(is_allowed) => Some("its user may not subscribe to the topic"),
            Some(_) => None,
            None if options.iter().any(|it| it.acknowledged) => {
                Some("it is offline, and only messages of QoS 1 or 2 wait for it")
            }
            None => Some("it is offline, and its subscription keeps nothing"),
        };
        Reached {
            kind: Recipient::Client,
            name: client.client_id().into(),
            through: filters.iter().map(|it| it.to_string()).collect(),
            withheld: withheld.map(Into::into),
        }
    }

    fn explain_entry(&self, entry: &Entry, topics: &[Topic<'_>]) -> Option<Reached> {
        let (definition, namespace) = (&entry.definition, entry.namespace);
        let name = definition.name.as_bytes();
        let is_in = |exchange: &str| {
            topics
                .iter()
                .any(|&it| exchange::named_by(it).is_some_and(|it| *it == *exchange.as_bytes()))
        };
        let is_sent_to = topics.iter().any(|it| it.queue_name().is_some_and(|it| *it == *name));
        let filters = definition.filters.iter().filter(|it| matches_any(it, topics));
        let mut through: Vec<_> = filters.map(Filter::to_string).collect();
        let mut by_headers = Vec::new();
        for binding @ Binding { exchange, key, .. } in &definition.bindings {
            let kind = self.catalog.source_of(entry, binding).and_then(Entry::as_exchange)?.kind;
            if kind == ExchangeType::Headers && is_in(exchange) {
                by_headers.push(format!("a binding from exchange {exchange:?}, by headers"));
            } else if binding.filter(kind).ok().flatten().is_some_and(|it| matches_any(&it, topics))
            {
                through.push(format!("a binding from exchange {exchange:?} with key {key:?}"));
            }
        }
        let (kind, is_addressed) = match entry.kind() {
            Kind::Queue => (Recipient::Queue, is_sent_to),
            Kind::Stream => (
                Recipient::Stream,
                is_sent_to && self.catalog.is_only_a_stream(namespace, &definition.name),
            ),
            Kind::Exchange => (Recipient::Exchange, through.is_empty() && is_in(&definition.name)),
            Kind::Subscription => (Recipient::Subscription, false),
            Kind::ReplayLog => (Recipient::ReplayLog, false),
        };
        through.extend(is_addressed.then(|| "its name".into()));
        let withheld = match kind {
            Recipient::ReplayLog => {
                Some("it takes only messages that are acknowledged or persistent")
            }
            _ if through.is_empty() && by_headers.is_empty() => return None,
            _ if through.is_empty() => Some("only if the message's headers match"),
            Recipient::Subscription if !self.audiences.has(entry.id) => {
                Some("no consumer is connected")
            }
            Recipient::Queue | Recipient::Stream if self.books[namespace].is_full => {
                Some("the namespace has reached its storage quota")
            }
            _ => None,
        };
        through.extend(by_headers);
        Some(Reached {
            kind,
            name: definition.name.clone(),
            through,
            withheld: withheld.map(Into::into),
        })
    }
}

/// Orders the joined shares. A subscription that has a consumer on any shard withholds nothing.
pub fn tidy(mut whole: Explanation) -> Explanation {
    whole.reached.sort();
    whole.reached.dedup_by(|a, b| (a.kind, &a.name, &a.through) == (b.kind, &b.name, &b.through));
    let mut clients = 0;
    whole.reached.retain(|it| {
        clients += usize::from(it.kind == Recipient::Client);
        it.kind != Recipient::Client || clients <= limits::EXPLAINED
    });
    whole.is_cut_short |= clients > limits::EXPLAINED;
    whole
}

fn matches_any(filter: &Filter, topics: &[Topic<'_>]) -> bool {
    topics.iter().any(|&topic| topic.queue_name().is_none() && filter_matches(filter, topic))
}
