//! What the catalog holds of a destination, and the changes that lead from one catalog to the next.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trifurca_model::{
    Binding, Definition, DestinationId, ExchangeSettings, Filter, Kind, Namespace, NamespaceId,
    QueueSettings, REPLY_QUEUE_PREFIX, Settings, StreamSettings, User,
};

use crate::ids::{ConnectionRef, Growth, LaneId};

/// A destination.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub id: DestinationId,
    pub namespace: NamespaceId,
    pub definition: Definition,
    /// One for a queue or a replay log, and one for each partition of a stream.
    pub lanes: Vec<LaneId>,
    /// The settings that it was created with, if they have been changed. Its applications go on
    /// declaring those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Settings>,
    /// The user whose [scratch](super::is_scratch) queue it is, and who needs no rule for it.
    #[serde(skip)]
    pub creator: Option<Arc<str>>,
    /// The connection that an exclusive queue belongs to, unless it is in its grace period.
    #[serde(skip)]
    pub owner: Option<ConnectionRef>,
    /// Each time that a stream has gained partitions in this run, with how many it had before.
    #[serde(skip)]
    pub grown: Vec<(Growth, u32)>,
}

impl Entry {
    pub fn new(id: DestinationId, namespace: NamespaceId, definition: Definition) -> Self {
        let (lanes, grown) = Default::default();
        Self { id, namespace, definition, lanes, declared: None, creator: None, owner: None, grown }
    }

    pub fn kind(&self) -> Kind {
        self.definition.settings.kind()
    }

    pub fn as_queue(&self) -> Option<&QueueSettings> {
        if let Settings::Queue(queue) = &self.definition.settings { Some(queue) } else { None }
    }

    #[inline]
    pub fn as_stream(&self) -> Option<&StreamSettings> {
        if let Settings::Stream(it) = &self.definition.settings { Some(it) } else { None }
    }

    /// How many partitions a stream had when the catalog was at `growth`.
    #[inline]
    pub fn partitions_at(&self, growth: Growth) -> u32 {
        let later = self.grown.partition_point(|&(at, _)| at <= growth);
        self.grown.get(later).map_or(self.lanes.len() as u32, |&(_, before)| before)
    }

    pub fn as_exchange(&self) -> Option<&ExchangeSettings> {
        if let Settings::Exchange(it) = &self.definition.settings { Some(it) } else { None }
    }

    /// Whether it survives a restart.
    pub fn is_durable(&self) -> bool {
        self.as_queue().is_none_or(|queue| queue.durable && !queue.exclusive)
            && self.as_exchange().is_none_or(|exchange| exchange.durable)
    }

    /// Whether it is an exclusive queue that waits for its client to come back.
    pub fn is_orphan(&self) -> bool {
        self.owner.is_none() && self.as_queue().is_some_and(|queue| queue.exclusive)
    }

    /// Whether it stands behind a direct reply-to, and so is left out of lists.
    pub fn is_reply_queue(&self) -> bool {
        self.kind() == Kind::Queue && self.definition.name.starts_with(REPLY_QUEUE_PREFIX)
    }

    pub fn is_topic_endpoint(&self) -> bool {
        self.as_queue().is_some_and(|queue| queue.topic_endpoint)
    }

    /// Whether it is a topic endpoint that has a filter, and another than this.
    pub fn is_replaced_by(&self, filter: &Filter) -> bool {
        self.is_topic_endpoint() && self.definition.filters.first().is_some_and(|has| has != filter)
    }

    /// Its bindings from one exchange.
    pub fn bindings_from<'a>(&'a self, exchange: &'a str) -> impl Iterator<Item = &'a Binding> {
        let first = Binding { exchange: exchange.into(), key: String::new(), arguments: [].into() };
        self.definition.bindings.range(first..).take_while(move |it| it.exchange == exchange)
    }
}

/// One step from a catalog to the next. The catalog's journal is a series of these, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The broker has started.
    Boot {
        epoch: u64,
        lanes: u16,
    },
    /// How many namespaces there have been, and whether there has been a user.
    Past {
        namespaces: u32,
        is_secured: bool,
    },
    /// Creates a namespace, with the built-in exchanges, or changes it.
    Namespace {
        id: NamespaceId,
        #[serde(flatten)]
        definition: Namespace,
    },
    /// It has no destination any more. Its users go with it.
    DeleteNamespace(NamespaceId),
    /// Creates a user, or replaces it.
    User(NamespaceId, Arc<User>),
    DeleteUser(NamespaceId, String),
    Put(Box<Entry>),
    /// Removes filters that the destination has, and then adds filters that it has not.
    Rebind {
        id: DestinationId,
        add: Vec<Filter>,
        remove: Vec<Filter>,
    },
    /// Adds a binding that the destination has not, or removes one that it has.
    Bind {
        id: DestinationId,
        binding: Binding,
        is_wanted: bool,
    },
    Configure {
        id: DestinationId,
        settings: Settings,
    },
    /// Gives a stream a further partition in each of these lanes.
    Grow {
        id: DestinationId,
        lanes: Vec<LaneId>,
    },
    /// Gives an exclusive queue another owner, or none.
    #[serde(skip)]
    Own(DestinationId, Option<ConnectionRef>),
    /// No binding leads from it any more.
    Delete(DestinationId),
}
