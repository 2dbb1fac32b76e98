//! Routes that one topic cannot state: through bindings between exchanges, alternate exchanges,
//! headers exchanges and further keys.
//!
//! The shard where a message enters follows all of these, and sends the result along with it.

use std::collections::BTreeSet;

use trifurca_amqp::metadata::HeaderIndex;
use trifurca_model::{
    DestinationId, Dialect, ExchangeType, Kind, Message, NamespaceId, Topic, exchange,
};

use super::{Route, Router, Target};
use crate::catalog::{Catalog, Entry};
use crate::crossing::Translator;
use crate::ids::ForwardId;

/// All that decides where a message goes, in place of its topic.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// It goes wherever any of these does.
    pub topics: Vec<Box<[u8]>>,
    /// And to these queues, or streams.
    pub queues: Vec<DestinationId>,
    /// But never to these.
    pub avoided: BTreeSet<DestinationId>,
    /// It is let in over a queue's limit.
    pub is_forced: bool,
    /// A lane that has had this already does not take it again.
    pub forward: Option<ForwardId>,
}

impl Router {
    /// The course of a message that goes by its own topic and by those in `copies`.
    pub fn plot(
        &mut self,
        catalog: &Catalog,
        namespace: NamespaceId,
        message: &Message<'_>,
        copies: &[Vec<u8>],
    ) -> Course {
        let mut course = Course::default();
        for topic in
            [message.topic].into_iter().chain(copies.iter().map(|it| Topic::from_checked(it)))
        {
            self.relay(catalog, (namespace, topic), message, &mut course);
        }
        course.topics.sort_unstable();
        course.topics.dedup();
        course
    }

    /// Adds to `course` all that a publish of `message` to `topic` leads to.
    fn relay(
        &mut self,
        catalog: &Catalog,
        (namespace, topic): (NamespaceId, Topic<'_>),
        message: &Message<'_>,
        course: &mut Course,
    ) {
        let (mut key, mut buffer, mut translator) = (Vec::new(), Vec::new(), Translator::default());
        let (first, _) = exchange::from_topic(topic, &mut key);
        let mut translated = translator.of(*message);
        let is_typed = message.metadata.dialect == Dialect::Amqp;
        // The exchanges that it reaches, each once. The key stays the same through all of them.
        let (mut names, mut later) = (vec![&*first], BTreeSet::new());
        for at in 0.. {
            let Some(&name) = names.get(at) else { return };
            let relayed =
                if at == 0 { Ok(topic) } else { exchange::to_topic(name, &key, &mut buffer) };
            let Ok(topic) = relayed else { continue };
            course.topics.push(topic.as_bytes().into());
            let route = self.route(catalog, namespace, topic);
            if !route.is_relayed {
                continue;
            }
            let as_exchange = |target: &Target| {
                if let Target::Exchange(id) = *target { catalog.get(id) } else { None }
            };
            let mut reached: Vec<&Entry> = route.targets.iter().filter_map(as_exchange).collect();
            let entry = std::str::from_utf8(name)
                .ok()
                .and_then(|it| catalog.named(namespace, Kind::Exchange, it));
            let settings = entry.and_then(Entry::as_exchange);
            if let Some(entry) =
                entry.filter(|_| settings.is_some_and(|it| it.kind == ExchangeType::Headers))
            {
                let headers =
                    HeaderIndex::new(translated.to(Dialect::Amqp).metadata.bytes, is_typed);
                let bindings = catalog.bindings_from(entry);
                let matching = bindings.filter(|(_, it)| headers.matches(&it.arguments));
                reached.extend(matching.map(|(destination, _)| destination));
            }

            let is_unmatched = !route.is_bound && reached.is_empty();
            let alternate = settings.and_then(|it| it.alternate.as_ref()).filter(|_| is_unmatched);
            let (queues, exchanges): (Vec<_>, Vec<_>) =
                reached.into_iter().partition(|it| it.kind() != Kind::Exchange);
            course.queues.extend(queues.into_iter().map(|queue| queue.id));
            for next in exchanges.into_iter().map(|it| &it.definition.name).chain(alternate) {
                if next.as_bytes() != &*first && later.insert(next) {
                    names.push(next.as_bytes());
                }
            }
        }
    }

    /// Where a course leads, but for the clients' own filters, which go by each of its topics.
    pub fn join(&mut self, catalog: &Catalog, namespace: NamespaceId, course: &Course) -> Route {
        let mut joined = Route::default();
        for topic in &course.topics {
            let route = self.route(catalog, namespace, Topic::from_checked(topic));
            joined.targets.extend(
                route.targets.iter().copied().filter(|it| !matches!(it, Target::Client { .. })),
            );
            joined.peers.extend_from_slice(&route.peers);
        }
        for queue in course.queues.iter().filter_map(|&id| catalog.get(id)) {
            joined.add(catalog, queue, self.me);
        }
        joined.targets.retain(|it| !matches!(it, Target::Queue(id) if course.avoided.contains(id)));
        joined.tidy();
        joined
    }

    /// Whether a publish of `message` would reach one of this shard's queues now.
    pub fn reaches(
        &mut self,
        catalog: &Catalog,
        (namespace, queue): (NamespaceId, DestinationId),
        message: &Message<'_>,
        copies: &[Vec<u8>],
    ) -> bool {
        let has_queue = |route: &Route| route.targets.binary_search(&Target::Queue(queue)).is_ok();
        let route = self.route(catalog, namespace, message.topic);
        if !route.is_relayed && copies.is_empty() {
            return has_queue(route);
        }
        let course = self.plot(catalog, namespace, message, copies);
        has_queue(&self.join(catalog, namespace, &course))
    }
}
