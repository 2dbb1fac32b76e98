//! SUBSCRIBE and UNSUBSCRIBE: from filters to sources, and from results to reason codes.

use trifurca_model::{
    Command, Filter, Kind, Level, Refusal, RefusalKind, Reply, Request, Source, Subscribe, limits,
    unescape_level,
};

use super::{Session, State};
use crate::codec::frame::{self, Frame};
use crate::codec::subscribe::{Filters, Item};
use crate::codec::{Error, QoS, Reason, Version, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verb {
    Subscribe,
    Unsubscribe,
}

/// An acknowledgement in the making.
#[derive(Debug)]
pub struct Pending {
    verb: Verb,
    packet_id: u16,
    /// One for each filter. Those that are no error stand unless the engine refuses.
    reasons: Vec<Reason>,
    /// Why one of the filters failed.
    explanation: Option<String>,
}

impl Session {
    pub(super) fn on_filters(
        &mut self,
        frame: Frame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Command<'static>>, Error> {
        let verb = if frame.kind == frame::SUBSCRIBE { Verb::Subscribe } else { Verb::Unsubscribe };
        let mut filters = Filters::read(self.peer.version, frame)?;
        if filters.has_subscription_id {
            let text = "subscription identifiers are not supported";
            return Err(Error::new(Reason::SUBSCRIPTION_IDS_NOT_SUPPORTED, text));
        }
        let mut pending =
            Pending { verb, packet_id: filters.packet_id, reasons: Vec::new(), explanation: None };
        let mut accepted = Vec::new();
        while let Some(item) = filters.next_item()? {
            if pending.reasons.len() == limits::SUBSCRIPTIONS {
                let text = format!("a packet may hold at most {} filters", limits::SUBSCRIPTIONS);
                return Err(Error::new(Reason::QUOTA_EXCEEDED, text));
            }
            match subscription(item) {
                Ok(subscribe) => {
                    let granted_1 = subscribe.acknowledged;
                    pending.reasons.push(if granted_1 {
                        Reason::GRANTED_QOS_1
                    } else {
                        Reason::SUCCESS
                    });
                    accepted.push(subscribe);
                }
                Err(Error { reason, text }) => {
                    let is_subscribe = verb == Verb::Subscribe;
                    pending.reasons.push(if is_subscribe {
                        reason
                    } else {
                        Reason::TOPIC_FILTER_INVALID
                    });
                    pending.explanation.get_or_insert_with(|| {
                        format!("cannot use the filter {}: {text}", quote(item.filter))
                    });
                }
            }
        }
        if accepted.is_empty() {
            self.acknowledge(pending, out)?;
            return Ok(None);
        }
        self.state = State::Subscribing(Box::new(pending));
        let request = match verb {
            Verb::Subscribe => Request::Subscribe(accepted),
            Verb::Unsubscribe => {
                Request::Unsubscribe(accepted.into_iter().map(|item| item.source).collect())
            }
        };
        Ok(Some(request.into()))
    }

    pub(super) fn on_filters_done(
        &mut self,
        mut pending: Pending,
        reply: Result<Reply, Refusal>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let asked = pending.reasons.iter_mut().filter(|reason| !reason.is_error());
        for (index, reason) in asked.enumerate() {
            let refusal = match &reply {
                Ok(Reply::Each(results)) => results[index].as_ref().err(),
                Ok(other) => unreachable!("{other:?} does not answer a change of subscriptions"),
                Err(refusal) => Some(refusal),
            };
            if let Some(refusal) = refusal {
                *reason = reason_for(pending.verb, refusal.kind);
                if reason.is_error() {
                    pending.explanation.get_or_insert_with(|| refusal.reason.clone());
                }
            }
        }
        self.acknowledge(pending, out)
    }

    fn acknowledge(&mut self, pending: Pending, out: &mut Vec<u8>) -> Result<(), Error> {
        let Pending { verb, packet_id, reasons, explanation } = pending;
        let (asked, kind) = match verb {
            Verb::Subscribe => (frame::SUBSCRIBE, frame::SUBACK),
            Verb::Unsubscribe => (frame::UNSUBSCRIBE, frame::UNSUBACK),
        };
        // One line for the packet, so that a long list of filters cannot flood the log.
        self.warning = explanation.as_ref().map(|why| {
            let failed = reasons.iter().filter(|reason| reason.is_error()).count();
            let name = frame::name(asked);
            format!("{name} failed for {failed} of {} filters: {why}", reasons.len()).into()
        });
        let codes = reasons.iter().map(|reason| reason.0);
        let codes: Vec<_> = match (self.peer.version, verb) {
            (Version::V5, _) => codes.collect(),
            (Version::V311, Verb::Subscribe) => {
                codes.map(|code| code.min(Reason::UNSPECIFIED_ERROR.0)).collect()
            }
            (Version::V311, Verb::Unsubscribe) => Vec::new(),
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

fn subscription(item: Item<'_>) -> Result<Subscribe, Error> {
    let source = source(item.filter)?;
    if item.no_local && !matches!(source, Source::Filter(_)) {
        return Err(unsupported("No Local on a named queue or subscription"));
    }
    let acknowledged = item.qos != QoS::AtMostOnce && !matches!(source, Source::Subscription(_));
    Ok(Subscribe { source, acknowledged, no_local: item.no_local, priority: 0 })
}

fn source(text: &str) -> Result<Source, Error> {
    match text.split_once('/') {
        Some(("$queue", rest)) if rest.contains('/') => Err(unsupported("$queue/NAME/FILTER")),
        Some(("$queue", level)) => name(Kind::Queue, level).map(Source::Queue),
        Some(("$subscription", level)) => name(Kind::Subscription, level).map(Source::Subscription),
        Some(("$stream", _)) => Err(unsupported("$stream/")),
        Some(("$share", _)) => Err(Error::new(
            Reason::SHARED_SUBSCRIPTIONS_NOT_SUPPORTED,
            "shared subscriptions ($share/) are not supported; use $queue/NAME",
        )),
        _ => {
            let filter = Filter::parse(text).map_err(|error| invalid(error.to_string()))?;
            if filter.levels().skip_while(|&level| level != Level::Any).nth(1).is_some() {
                return Err(invalid("`#` must be the last level"));
            }
            Ok(Source::Filter(filter))
        }
    }
}

fn name(kind: Kind, level: &str) -> Result<String, Error> {
    if level.contains(['/', '+', '#']) {
        return Err(invalid(format!(
            "in a {kind} name, write `/`, `+` and `#` as %2F, %2B and %23"
        )));
    }
    let name = String::from_utf8(unescape_level(level.as_bytes()).into_owned())
        .map_err(|_| invalid(format!("the {kind} name is not UTF-8")))?;
    kind.check_name(&name).map_err(|refusal| invalid(refusal.reason))?;
    Ok(name)
}

fn invalid(text: impl Into<String>) -> Error {
    Error::new(Reason::TOPIC_FILTER_INVALID, text)
}

fn unsupported(what: &str) -> Error {
    Error::new(Reason::IMPLEMENTATION_SPECIFIC, format!("{what} is not supported"))
}
