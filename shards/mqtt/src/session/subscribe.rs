//! SUBSCRIBE and UNSUBSCRIBE: from filters to requests, and from results to reason codes.
//!
//! A SUBSCRIBE first gives its queues their filters, then starts their replays, and then subscribes
//! to all that is left. Each of these is a request of its own, and fails only its own filters.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::{
    Command, Filter, Refusal, RefusalKind, Replay, Reply, Request, Source, Subscribe,
    SubscriptionId, SubscriptionOptions, limits,
};

use super::address::{Address, unsupported};
use super::{Session, State};
use crate::codec::frame::{self, Frame};
use crate::codec::subscribe::{Filters, Item};
use crate::codec::{Error, QoS, Reason, Version, quote};
use crate::terms::Terms;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verb {
    Subscribe,
    Unsubscribe,
}

/// One source that a packet names, perhaps several times: `$queue/q/a` and `$queue/q/b`.
#[derive(Debug)]
struct Wanted {
    subscribe: Subscribe,
    /// The places of its filters in the packet.
    places: Vec<usize>,
}

/// A request that comes ahead of the subscriptions.
#[derive(Debug)]
enum Preparation {
    Aim { place: usize, queue: String, filter: Filter },
    Replay { wanted: usize, queue: String },
}

/// An acknowledgement in the making.
#[derive(Debug)]
pub struct Pending {
    verb: Verb,
    packet_id: u16,
    subscription_id: Option<SubscriptionId>,
    terms: Terms,
    wanted: Vec<Wanted>,
    /// The first is the open request, if there are any.
    preparations: VecDeque<Preparation>,
    /// One for each filter. Those that are no error stand unless the engine refuses.
    reasons: Vec<Reason>,
    /// How many of those are errors.
    failures: usize,
    /// Why one of the filters failed.
    explanation: Option<String>,
}

impl Pending {
    fn read(verb: Verb, mut filters: Filters<'_>, is_bridge: bool) -> Result<Self, Error> {
        let mut pending = Self {
            verb,
            packet_id: filters.packet_id,
            subscription_id: filters.subscription_id,
            terms: Terms::read(if verb == Verb::Subscribe { filters.properties } else { &[] }),
            wanted: Vec::new(),
            preparations: VecDeque::new(),
            reasons: Vec::new(),
            failures: 0,
            explanation: None,
        };
        let mut known = BTreeMap::new();
        while let Some(mut item) = filters.next_item()? {
            if item.no_local && item.filter.starts_with("$share/") {
                return Err(Error::protocol("a shared subscription may not have No Local"));
            }
            if is_bridge {
                let address = Address::parse(item.filter);
                item.no_local = address.is_ok_and(|it| matches!(it.source, Source::Filter(_)));
                item.retain_as_published = true;
            }
            if pending.reasons.len() == limits::SUBSCRIPTIONS {
                let text = format!("a packet may hold at most {} filters", limits::SUBSCRIPTIONS);
                return Err(Error::new(Reason::QUOTA_EXCEEDED, text));
            }
            let reason =
                pending.accept(item, &mut known).unwrap_or_else(|Error { reason, text }| {
                    pending.explanation.get_or_insert_with(|| {
                        format!("cannot use the filter {}: {text}", quote(item.filter))
                    });
                    if verb == Verb::Subscribe { reason } else { Reason::TOPIC_FILTER_INVALID }
                });
            pending.failures += usize::from(reason.is_error());
            pending.reasons.push(reason);
        }
        for (wanted, it) in pending.wanted.iter().enumerate() {
            if let (Source::Queue(queue), Some(_)) =
                (&it.subscribe.source, &pending.terms.replay_from)
            {
                pending
                    .preparations
                    .push_back(Preparation::Replay { wanted, queue: queue.clone() });
            }
        }
        Ok(pending)
    }

    /// Takes the packet's next filter. `known` leads from the sources so far into `wanted`.
    fn accept(
        &mut self,
        item: Item<'_>,
        known: &mut BTreeMap<Source, usize>,
    ) -> Result<Reason, Error> {
        let (Address { source, aim, start }, place) =
            (Address::parse(item.filter)?, self.reasons.len());
        if item.no_local && !matches!(source, Source::Filter(_)) {
            return Err(unsupported("No Local on a queue, a named subscription or a stream"));
        }
        let priority = self.terms.priority_for(&source)?;
        let reading = self.terms.reading_for(&source, start)?;
        if let (Verb::Subscribe, Source::Queue(queue), Some(filter)) = (self.verb, &source, aim) {
            self.preparations.push_back(Preparation::Aim { place, queue: queue.clone(), filter });
        }
        let qos = item.qos.min(match source {
            Source::Filter(_) => QoS::ExactlyOnce,
            // These give a message out again when its acknowledgement is lost.
            Source::Shared(_) | Source::Queue(_) | Source::Stream(_) => QoS::AtLeastOnce,
            Source::Subscription(_) => QoS::AtMostOnce,
        });
        let options = SubscriptionOptions {
            acknowledged: qos > QoS::AtMostOnce,
            exactly_once: qos == QoS::ExactlyOnce,
            no_local: item.no_local,
            keeps_retain: item.retain_as_published,
            id: self.subscription_id,
        };
        let index = *known.entry(source.clone()).or_insert(self.wanted.len());
        let subscribe =
            Subscribe { source, options, priority, reading, retained: item.retain_handling };
        match self.wanted.get_mut(index) {
            // As if each had come in a packet of its own, the later replaces the earlier.
            Some(wanted) => wanted.subscribe = subscribe,
            None => self.wanted.push(Wanted { subscribe, places: Vec::new() }),
        }
        self.wanted[index].places.push(place);
        Ok(if self.verb == Verb::Subscribe { Reason(qos as u8) } else { Reason::SUCCESS })
    }

    /// Whether a filter that names this source has not failed yet.
    fn stands(&self, wanted: &Wanted) -> bool {
        wanted.places.iter().any(|&place| !self.reasons[place].is_error())
    }

    fn next_request(&mut self) -> Request {
        while let Some(preparation) = self.preparations.front() {
            match preparation {
                Preparation::Aim { queue, filter, .. } => {
                    return Request::Aim {
                        queue: queue.clone(),
                        filter: filter.clone(),
                        or_bind: true,
                    };
                }
                Preparation::Replay { wanted, queue } if self.stands(&self.wanted[*wanted]) => {
                    let from = self.terms.replay_from.clone().expect("a replay has a start");
                    let stream = self.terms.replay_stream.clone();
                    return Request::Replay(Replay { queue: queue.clone(), stream, from });
                }
                Preparation::Replay { .. } => self.preparations.pop_front(),
            };
        }
        let mut wanted = std::mem::take(&mut self.wanted);
        wanted.retain(|it| self.stands(it));
        self.wanted = wanted;
        let all = self.wanted.iter().map(|it| it.subscribe.clone());
        match self.verb {
            Verb::Subscribe => Request::Subscribe(all.collect()),
            Verb::Unsubscribe => Request::Unsubscribe(all.map(|it| it.source).collect()),
        }
    }

    /// Takes the reply to the open request, and tells whether another is due.
    fn take_reply(&mut self, reply: Result<Reply, Refusal>) -> bool {
        match (self.preparations.pop_front(), &reply) {
            (Some(_), Ok(_)) => {}
            (Some(Preparation::Aim { place, .. }), Err(refusal)) => self.refuse(place, refusal),
            (Some(Preparation::Replay { wanted, .. }), Err(refusal)) => {
                self.refuse_all(wanted, refusal)
            }
            (None, Ok(Reply::Each(results))) => {
                for (wanted, result) in results.iter().enumerate() {
                    if let Err(refusal) = result {
                        self.refuse_all(wanted, refusal);
                    }
                }
                return false;
            }
            (None, Err(refusal)) => {
                (0..self.wanted.len()).for_each(|wanted| self.refuse_all(wanted, refusal));
                return false;
            }
            (None, Ok(other)) => {
                unreachable!("{other:?} does not answer a change of subscriptions")
            }
        }
        self.failures < self.reasons.len()
    }

    fn refuse_all(&mut self, wanted: usize, refusal: &Refusal) {
        for place in std::mem::take(&mut self.wanted[wanted].places) {
            self.refuse(place, refusal);
        }
    }

    fn refuse(&mut self, place: usize, refusal: &Refusal) {
        let before =
            std::mem::replace(&mut self.reasons[place], reason_for(self.verb, refusal.kind));
        if self.reasons[place].is_error() {
            self.failures += usize::from(!before.is_error());
            self.explanation.get_or_insert_with(|| refusal.reason.clone());
        }
    }
}

impl Session {
    pub(super) fn on_filters(
        &mut self,
        frame: Frame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'static>>, Error> {
        let verb = if frame.kind == frame::SUBSCRIBE { Verb::Subscribe } else { Verb::Unsubscribe };
        let filters = Filters::read(self.peer.version, frame)?;
        let pending = Pending::read(verb, filters, self.peer.is_bridge)?;
        if pending.wanted.is_empty() {
            return self.acknowledge(pending, out).map(|()| None);
        }
        Ok(Some(self.ask_next(Box::new(pending))))
    }

    pub(super) fn ask_next(&mut self, mut pending: Box<Pending>) -> Command<'static> {
        let request = pending.next_request();
        self.state = State::Subscribing(pending);
        request.into()
    }

    pub(super) fn on_filters_reply(
        &mut self,
        mut pending: Box<Pending>,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if pending.take_reply(reply) {
            self.state = State::Continuing(pending);
            return Ok(());
        }
        self.state = State::Connected;
        self.acknowledge(*pending, out)
    }

    fn acknowledge(&mut self, pending: Pending, out: &mut Vec<u8>) -> Result<(), Error> {
        let Pending { verb, packet_id, mut reasons, failures, mut explanation, .. } = pending;
        let (asked, kind) = match verb {
            Verb::Subscribe => (frame::SUBSCRIBE, frame::SUBACK),
            Verb::Unsubscribe => (frame::UNSUBSCRIBE, frame::UNSUBACK),
        };
        // One line for the packet, so that a long list of filters cannot flood the log.
        self.warning = explanation.as_ref().map(|why| {
            let name = frame::name(asked);
            Command::Warn(format!(
                "{name} failed for {failures} of {} filters: {why}",
                reasons.len()
            ))
            .into()
        });
        if self.settings.conceals_denials {
            for reason in reasons.iter_mut().filter(|it| **it == Reason::NOT_AUTHORIZED) {
                (*reason, explanation) = (Reason::UNSPECIFIED_ERROR, None);
            }
        }
        let codes = reasons.iter().map(|reason| reason.0);
        let codes: Vec<_> = match (self.peer.version, verb) {
            (Version::V5, _) => codes.collect(),
            (_, Verb::Subscribe) => {
                codes.map(|code| code.min(Reason::UNSPECIFIED_ERROR.0)).collect()
            }
            (_, Verb::Unsubscribe) => Vec::new(),
        };
        let text = explanation.as_deref().filter(|_| self.peer.problem_information);
        self.peer.put_explained(kind, &packet_id.to_be_bytes(), text, &codes, out)
    }
}

fn reason_for(verb: Verb, kind: RefusalKind) -> Reason {
    match (verb, kind) {
        (Verb::Unsubscribe, RefusalKind::NotFound) => Reason::NO_SUBSCRIPTION_EXISTED,
        (Verb::Subscribe, RefusalKind::Limit) => Reason::QUOTA_EXCEEDED,
        (_, RefusalKind::Denied | RefusalKind::Locked) => Reason::NOT_AUTHORIZED,
        (_, RefusalKind::Invalid) => Reason::TOPIC_FILTER_INVALID,
        _ => Reason::IMPLEMENTATION_SPECIFIC,
    }
}
