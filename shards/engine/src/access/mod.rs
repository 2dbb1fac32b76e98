//! What a user's rules and its namespace's owners allow.

mod owners;
mod patterns;

use std::fmt;
use std::sync::Arc;

use trifurca_model::{
    Filter, GENERATED_QUEUE_PREFIX, Kind, Level, NamePattern, NamespaceId, REPLY_QUEUE_PREFIX,
    Refusal, RefusalKind, Resource, Topic, User,
};

pub use self::owners::Owners;
use self::patterns::{Patterns, covers, parts_of, respell};

/// A user's role and rules, compiled. Its connections and client sessions share one. The default
/// allows nothing.
#[derive(Debug, Default)]
pub struct Rights {
    /// `None` is a client with no login, in a namespace that has no user for those.
    pub user: Option<Arc<str>>,
    /// The user's own namespace.
    pub home: NamespaceId,
    /// Only owners stand in its way.
    is_unlimited: bool,
    names_client: bool,
    narrows: bool,
    publish: Patterns,
    deny_publish: Patterns,
    subscribe: Patterns,
    deny_subscribe: Patterns,
    consume: Vec<NamePattern>,
    manage: Vec<NamePattern>,
}

impl Rights {
    pub fn of(home: NamespaceId, User { name, role, rules, .. }: &User) -> Self {
        let [publish, deny_publish, subscribe, deny_subscribe] =
            [&rules.publish, &rules.deny_publish, &rules.subscribe, &rules.deny_subscribe]
                .map(|rules| Patterns::new(rules, name));
        let [consume, manage] = [&rules.consume, &rules.manage].map(|rules| {
            let patterns = rules.iter().filter_map(|text| NamePattern::parse(text).ok());
            patterns.map(|pattern| pattern.for_user(name)).collect()
        });
        let names_client = [&publish, &deny_publish, &subscribe, &deny_subscribe]
            .into_iter()
            .any(Patterns::names_client);
        Self {
            user: Some(name.as_str().into()),
            home,
            is_unlimited: role.is_admin(),
            names_client,
            narrows: rules.narrow_subscriptions,
            publish,
            deny_publish,
            subscribe,
            deny_subscribe,
            consume,
            manage,
        }
    }

    pub fn of_nobody_in_particular() -> Self {
        Self { is_unlimited: true, ..Self::default() }
    }

    /// Whether a [`Judge`] needs to be told the client id.
    #[inline]
    pub fn names_client(&self) -> bool {
        self.names_client
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.user {
            Some(user) => write!(f, "user {user:?}"),
            None => f.write_str("an anonymous client"),
        }
    }
}

/// How much of a filter a user may subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    Whole,
    /// Each message has to be judged by its topic.
    Part,
    Nothing,
}

/// Judges what one client does in one namespace.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub rights: &'a Rights,
    pub namespace: NamespaceId,
    pub owners: &'a Owners,
    pub client_id: Option<&'a str>,
}

impl Judge<'_> {
    #[inline]
    pub fn may_publish(&self, topic: Topic<'_>) -> bool {
        match topic.is_hidden().then(|| respell(topic)).flatten() {
            Some(usual) => self.may_publish_as_spelled(Topic::from_checked(&usual)),
            None => self.may_publish_as_spelled(topic),
        }
    }

    /// The topic that stands in the way of a publish: one that it has `named`, or one that it is
    /// `relayed` to. A binding between exchanges may lead anywhere but to what another user owns.
    pub fn forbidden<'t>(
        &self,
        named: impl IntoIterator<Item = Topic<'t>>,
        relayed: &'t [Box<[u8]>],
    ) -> Option<Topic<'t>> {
        let mut relayed = relayed.iter().map(|topic| Topic::from_checked(topic));
        let unallowed = named.into_iter().find(|&topic| !self.may_publish(topic));
        unallowed.or_else(|| relayed.find(|&topic| self.is_foreign(topic)))
    }

    fn is_foreign(&self, topic: Topic<'_>) -> bool {
        let usual = respell(topic);
        let owner = self.owners.of_topic(usual.as_deref().map_or(topic, Topic::from_checked));
        owner.is_some_and(|owner| !self.is(owner))
    }

    /// Whether it may publish to every topic of `area`.
    pub fn may_feed(&self, area: &[Level<'_>]) -> bool {
        let Self { rights, client_id, .. } = *self;
        let is_allowed =
            rights.publish.cover(area, client_id) && !rights.deny_publish.overlap(area, client_id);
        (rights.is_unlimited || is_allowed) && !self.has_foreign_in(area)
    }

    /// Whether another user owns any topic of `area`.
    pub fn has_foreign_in(&self, area: &[Level<'_>]) -> bool {
        self.owners.within(area).any(|owner| !self.is(owner))
    }

    /// Whether it may publish or subscribe to any topic of `area`.
    pub fn has_business_in(&self, area: &[Level<'_>]) -> bool {
        let Self { rights, client_id, .. } = *self;
        rights.is_unlimited
            || rights.publish.overlap(area, client_id)
            || rights.subscribe.overlap(area, client_id)
            || self.owners.within(area).any(|owner| self.is(owner))
    }

    /// Whether a filter of its own may bring it a message on `topic`.
    #[inline]
    pub fn may_receive(&self, topic: Topic<'_>) -> bool {
        let Self { rights, client_id, .. } = *self;
        rights.is_unlimited
            || (rights.subscribe.matches(topic, client_id)
                && !rights.deny_subscribe.matches(topic, client_id))
    }

    pub fn grant(&self, filter: &Filter) -> Grant {
        let (Self { rights, client_id, .. }, area) = (*self, Vec::from_iter(filter.levels()));
        let is_covered = rights.subscribe.cover(&area, client_id);
        if rights.is_unlimited || (is_covered && !rights.deny_subscribe.overlap(&area, client_id)) {
            Grant::Whole
        } else if (is_covered || (rights.narrows && rights.subscribe.overlap(&area, client_id)))
            && !rights.deny_subscribe.cover(&area, client_id)
        {
            Grant::Part
        } else {
            Grant::Nothing
        }
    }

    pub fn may_consume(&self, resource: Resource, name: &str) -> bool {
        match self.owner_of(resource, name) {
            Some(owner) => self.is(owner),
            None => self.is_named_by(&self.rights.consume, resource, name),
        }
    }

    /// Whoever manages a queue could empty it, so an owned one is closed to others.
    pub fn may_manage(&self, resource: Resource, name: &str) -> bool {
        match self.owner_of(resource, name) {
            Some(owner) => self.is(owner),
            None => self.is_named_by(&self.rights.manage, resource, name),
        }
    }

    /// Whether it is that user of this namespace, and not an administrator from outside.
    pub fn is(&self, user: &str) -> bool {
        self.rights.home == self.namespace && self.rights.user.as_deref() == Some(user)
    }

    /// The refusal of a `deed`, such as `publish to "a/b"`.
    pub fn denial(&self, deed: impl fmt::Display) -> Refusal {
        Refusal::new(RefusalKind::Denied, format!("{} may not {deed}", self.rights))
    }

    /// Why it may not publish to `topic`.
    pub fn publish_denial(&self, topic: Topic<'_>) -> Refusal {
        let why = if self.is_foreign(topic) {
            "another user owns it"
        } else if self.rights.deny_publish.matches(topic, self.client_id) {
            "a rule denies it"
        } else {
            "no rule allows it"
        };
        self.denial(format_args!("publish to {topic:?}: {why}"))
    }

    #[inline]
    fn may_publish_as_spelled(&self, topic: Topic<'_>) -> bool {
        let Self { rights, client_id, .. } = *self;
        let is_reply = || topic.queue_name().is_some_and(|name| is_named_by_broker(&name));
        let is_allowed = match self.owners.of_topic(topic) {
            Some(owner) => self.is(owner),
            None => rights.is_unlimited || rights.publish.matches(topic, client_id) || is_reply(),
        };
        is_allowed && (rights.is_unlimited || !rights.deny_publish.matches(topic, client_id))
    }

    fn owner_of(&self, resource: Resource, name: &str) -> Option<&Arc<str>> {
        self.owners.of_queue(name).filter(|_| resource == Resource::Destination(Kind::Queue))
    }

    fn is_named_by(&self, patterns: &[NamePattern], resource: Resource, name: &str) -> bool {
        self.rights.is_unlimited || patterns.iter().any(|it| it.matches(resource, name))
    }
}

/// Those who have been told the name of such a queue are asked to answer to it.
fn is_named_by_broker(queue: &[u8]) -> bool {
    [GENERATED_QUEUE_PREFIX, REPLY_QUEUE_PREFIX].iter().any(|it| queue.starts_with(it.as_bytes()))
}

/// Whether `filter` matches `topic`. This is for the few; the router is for the many.
pub fn filter_matches(filter: &Filter, topic: Topic<'_>) -> bool {
    covers(&parts_of(filter.levels()), topic.levels().map(Level::Literal), None)
}
