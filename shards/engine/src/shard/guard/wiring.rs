//! Judging what makes a destination move messages by itself: filters, bindings, an alternate
//! exchange and dead-lettering. Only a user who could have moved them may set it up.

use std::collections::BTreeSet;

use trifurca_model::{
    Binding, Definition, ExchangeType, Filter, Kind, Level, QueueSettings, Refusal, Resource,
    Settings, Topic, dotted, escape_level, exchange,
};

use super::messages::whole;
use super::{STREAM, Verb};
use crate::access::Judge;
use crate::catalog::{Entry, is_scratch, not_found};
use crate::shard::Shard;

impl Shard {
    pub(super) fn check_creation(
        &self,
        judge: Judge<'_>,
        definition: &Definition,
    ) -> Result<(), Refusal> {
        let Definition { name, settings, filters, .. } = definition;
        if !is_scratch(definition) {
            self.check(judge, Verb::Manage, Resource::Destination(settings.kind()), name)?;
        }
        match settings {
            // A producer may create its stream, which is bound to its own topic, and not read it.
            Settings::Stream(_) if !judge.may_consume(STREAM, name) => {
                let own = dotted::binding_to_filter(name.as_bytes()).ok();
                let mut others = filters.iter().filter(|&it| Some(it) != own.as_ref());
                return others.try_for_each(|filter| whole(judge, filter));
            }
            Settings::Queue(queue) => self.check_dead_lettering(judge, queue)?,
            Settings::Exchange(exchange) => {
                if let Some(alternate) = &exchange.alternate {
                    whole(judge, &all_of(name)?)?;
                    self.check_feeding(judge, alternate)?;
                }
            }
            Settings::Stream(_) | Settings::Subscription | Settings::ReplayLog(_) => {}
        }
        filters.iter().try_for_each(|filter| whole(judge, filter))
    }

    /// Checks that a queue could be set up as it is today.
    pub(super) fn check_wiring(&self, judge: Judge<'_>, entry: &Entry) -> Result<(), Refusal> {
        self.check_intake(judge, entry)?;
        entry.as_queue().map_or(Ok(()), |queue| self.check_dead_lettering(judge, queue))
    }

    /// Checks that all which is routed to a destination may be subscribed to.
    pub(super) fn check_intake(&self, judge: Judge<'_>, entry: &Entry) -> Result<(), Refusal> {
        let Definition { filters, bindings, .. } = &entry.definition;
        filters.iter().try_for_each(|filter| whole(judge, filter))?;
        bindings.iter().try_for_each(|binding| self.check_binding(judge, binding))
    }

    /// Checks that all which a binding matches may be subscribed to.
    pub(super) fn check_binding(&self, judge: Judge<'_>, binding: &Binding) -> Result<(), Refusal> {
        let name = &binding.exchange;
        let source = self.catalog.named(judge.namespace, Kind::Exchange, name);
        match source.and_then(Entry::as_exchange).map(|source| binding.filter(source.kind)) {
            Some(Ok(Some(filter))) => whole(judge, &filter),
            // The catalog's writer refuses a key that makes no filter.
            Some(Err(_)) => Ok(()),
            None if judge.has_business_in(&area_of(name, &mut Vec::new())) => {
                Err(not_found(Kind::Exchange, name))
            }
            Some(Ok(None)) | None => whole(judge, &all_of(name)?),
        }
    }

    /// Checks that an exchange may be published to with any key.
    pub(super) fn check_feeding(&self, judge: Judge<'_>, name: &str) -> Result<(), Refusal> {
        let is_foreign = |next: &&str| judge.has_foreign_in(&area_of(next, &mut Vec::new()));
        let is_allowed = judge.may_feed(&area_of(name, &mut Vec::new()))
            && !self.downstream(judge, name).iter().any(is_foreign);
        let denial = || judge.denial(format_args!("publish to exchange {name:?} with every key"));
        is_allowed.then_some(()).ok_or_else(denial)
    }

    fn check_dead_lettering(&self, judge: Judge<'_>, queue: &QueueSettings) -> Result<(), Refusal> {
        let Some(name) = &queue.dead_letter_exchange else { return Ok(()) };
        let Some(key) = &queue.dead_letter_key else { return self.check_feeding(judge, name) };
        let topic_in = |name: &str| {
            let mut buffer = Vec::new();
            let topic = exchange::to_checked_topic(name.as_bytes(), key.as_bytes(), &mut buffer);
            topic.ok().map(|topic| Box::<[u8]>::from(topic.as_bytes()))
        };
        let Some(own) = topic_in(name) else { return Ok(()) };
        let own = Topic::from_checked(&own);
        let mut relayed: Vec<_> =
            self.downstream(judge, name).into_iter().filter_map(topic_in).collect();
        relayed.extend(self.stream_behind(judge.namespace, own));
        let denial = |topic| Err(judge.denial(format_args!("send dead letters to {topic:?}")));
        judge.forbidden([own], &relayed).map_or(Ok(()), denial)
    }

    /// An exchange, and all that it may pass a message on to with some key. Those matter only for
    /// their owners.
    fn downstream<'a>(&'a self, judge: Judge<'_>, first: &'a str) -> Vec<&'a str> {
        let (namespace, mut names, mut at) = (judge.namespace, vec![first], 0);
        let mut later = BTreeSet::new();
        while let Some(&name) = names.get(at).filter(|_| judge.owners.has_topics()) {
            let entry = self.catalog.named(namespace, Kind::Exchange, name);
            let alternate = entry.and_then(|it| it.as_exchange()?.alternate.as_deref());
            let bindings = entry.into_iter().flat_map(|it| self.catalog.bindings_from(it));
            let filtering = (name == exchange::TOPICS).then(|| {
                let all = self.catalog.list(namespace, Kind::Exchange);
                all.filter(|it| !it.definition.filters.is_empty())
            });
            let fed = bindings.map(|(to, _)| to).chain(filtering.into_iter().flatten());
            let exchanges = fed.filter(|it| it.kind() == Kind::Exchange);
            for next in exchanges.map(|it| &*it.definition.name).chain(alternate) {
                if next != first && later.insert(next) {
                    names.push(next);
                }
            }
            at += 1;
        }
        names
    }
}

/// All the topics of an exchange.
pub(super) fn area_of<'a>(name: &str, buffer: &'a mut Vec<u8>) -> Vec<Level<'a>> {
    buffer.clear();
    escape_level(name.as_bytes(), buffer);
    match name {
        "" => vec![Level::Literal(b"$queue"), Level::One],
        exchange::TOPICS => vec![Level::Any],
        _ => vec![Level::Literal(b"$exchange"), Level::Literal(buffer), Level::Any],
    }
}

/// The filter for all the topics of a named exchange.
fn all_of(name: &str) -> Result<Filter, Refusal> {
    let binding = Binding { exchange: name.into(), key: "#".into(), arguments: [].into() };
    let filter = binding.filter(ExchangeType::Topic).ok().flatten();
    filter.ok_or_else(|| not_found(Kind::Exchange, name))
}
