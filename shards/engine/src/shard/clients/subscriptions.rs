//! A client session's subscriptions: to filters of its own or shared, named queues, named
//! subscriptions and streams.

use trifurca_model::{
    Consume, ConsumerId, DestinationId, ReadTerms, Refusal, RefusalKind, Reply, SendRetained,
    Source, Subscribe, SubscriptionOptions, limits,
};

use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::mesh::{Call, CallId};
use crate::routing::Target;
use crate::shard::Shard;
use crate::shard::connection::{Attachment, Consumer};
use crate::shard::filters::announce;
use crate::shard::readers::Bookmark;
use crate::shard::tasks::{Requester, Work};
use crate::store::{ClientRecord, Pin};

#[derive(Debug)]
pub struct Subscription {
    pub options: SubscriptionOptions,
    priority: i32,
    pin: Option<Pin>,
    /// For a stream. Boxed, as most subscriptions are to filters.
    pub place: Option<Box<Place>>,
    /// For any source but a filter, while the client is connected.
    pub consumer: Option<ConsumerId>,
}

/// What a subscription has asked of its stream, and where it has come to since.
#[derive(Debug)]
pub struct Place {
    terms: ReadTerms,
    pub bookmark: Bookmark,
}

/// Why subscriptions are being made, which decides what the client is told at the end.
#[derive(Debug)]
pub enum Occasion {
    /// The client has asked, and gets a result for each.
    Request,
    /// A resumed client sends no request, so it may count on them once it has this reply.
    Opening(Box<Reply>),
    /// The session has just been opened. The client is told only of a failure.
    Opened,
}

/// A request to subscribe that waits for its sync and for the other shards.
#[derive(Debug)]
pub struct Subscribing {
    connection: ConnectionId,
    client: ClientKey,
    occasion: Occasion,
    items: Vec<Item>,
}

#[derive(Debug)]
struct Item {
    source: Source,
    result: Result<(), Refusal>,
    wants_retained: bool,
    joining: Option<Joining>,
}

/// A consumer that waits to hear which queue its shared subscription has.
#[derive(Clone, Copy, Debug)]
struct Joining {
    consumer: ConsumerId,
    /// The one that it replaces stays until then, or messages could find no member.
    replaced: Option<ConsumerId>,
}

impl Subscribing {
    pub fn refuse(&mut self, item: usize, refusal: Refusal) {
        self.items[item].result = Err(refusal);
    }
}

impl Shard {
    pub(in crate::shard) fn subscribe(
        &mut self,
        id: ConnectionId,
        wanted: Vec<Subscribe>,
        occasion: Occasion,
    ) {
        let key = self.client_of(id);
        let items = Vec::with_capacity(wanted.len());
        let task = self.start(Work::Subscribe(Subscribing {
            connection: id,
            client: key,
            occasion,
            items,
        }));
        for (part, subscribe) in (0..).zip(wanted) {
            let source = subscribe.source.clone();
            let wants_retained = match subscribe.retained {
                SendRetained::Always => true,
                SendRetained::IfNew => self.clients[key].subscriptions.get(&source).is_none(),
                SendRetained::Never => false,
            };
            let begun = self.subscribe_to(CallId { task, part }, id, subscribe);
            let (joining, result) = (begun.clone().unwrap_or(None), begun.map(drop));
            self.subscribing(task).items.push(Item { source, result, wants_retained, joining });
        }
        self.await_change(task, key);
    }

    pub(in crate::shard) fn finish_subscribe(&mut self, subscribing: Subscribing) {
        let Subscribing { connection, client, occasion, items } = subscribing;
        if self.clients.get(client).is_none_or(|client| client.connection != Some(connection)) {
            return;
        }
        let mut lost = None;
        for Item { source, result, .. } in &items {
            let consumer =
                self.clients[client].subscriptions.get(source).and_then(|it| it.consumer);
            match (result, &occasion) {
                (Ok(()), _) => {
                    consumer.into_iter().for_each(|it| self.start_listening(connection, it))
                }
                // Nothing was changed, and the subscription that it had keeps its position.
                (Err(_), Occasion::Request) if matches!(source, Source::Stream(_)) => {}
                (Err(_), Occasion::Request) => _ = self.remove_subscription(client, source),
                (Err(refusal), _) => {
                    // A source that is only busy may be free when the client comes again.
                    if refusal.kind == RefusalKind::NotFound {
                        self.remove_subscription(client, source);
                    }
                    lost = Some(format!("the session cannot resume a subscription: {refusal}"));
                }
            }
        }
        match occasion {
            Occasion::Request => {
                let granted = items.iter().filter(|it| it.wants_retained && it.result.is_ok());
                let filters = granted.filter_map(|it| match &it.source {
                    Source::Filter(filter) => Some(filter.clone()),
                    _ => None,
                });
                let filters = filters.collect();
                let reply = Reply::Each(items.into_iter().map(|it| it.result).collect());
                self.backfill((connection, client), filters, reply);
            }
            Occasion::Opening(reply) => self.reply_to_connection(connection, Ok(*reply)),
            Occasion::Opened => {}
        }
        if let Some(reason) = lost.filter(|_| self.connections.get(connection).is_some()) {
            self.report_cancellation(connection, ConsumerId::SESSION, &reason);
        }
    }

    pub(in crate::shard) fn unsubscribe(&mut self, id: ConnectionId, sources: &[Source]) {
        let key = self.client_of(id);
        let results = sources.iter().map(|source| {
            let missing =
                || Refusal::new(RefusalKind::NotFound, "the session has no such subscription");
            self.remove_subscription(key, source).then_some(()).ok_or_else(missing)
        });
        let reply = Reply::Each(results.collect());
        let task = self.start(Work::Reply(Requester::Connection(id), Ok(reply)));
        self.await_change(task, key);
    }

    /// A session's subscriptions to the sources that `pick` picks.
    pub(in crate::shard) fn subscriptions_to(
        &self,
        key: ClientKey,
        pick: impl Fn(&Source) -> bool,
    ) -> Vec<Subscribe> {
        let picked = self.clients[key].subscriptions.iter().filter(|(source, _)| pick(source));
        let restate = |(source, it): (&Source, &Subscription)| Subscribe {
            source: source.clone(),
            options: it.options,
            priority: it.priority,
            reading: ReadTerms::default(),
            retained: SendRetained::Never,
        };
        picked.map(restate).collect()
    }

    /// Attaches a member to the queue of its shared subscription, unless it has left meanwhile.
    pub(in crate::shard) fn attach_to_share(&mut self, call: CallId, queue: DestinationId) {
        let Subscribing { connection: id, client, items, .. } = self.subscribing(call.task);
        let Item { source, joining, .. } = &items[call.part as usize];
        let (id, key, source, joining) =
            (*id, *client, source.clone(), joining.expect("it has asked"));
        if let Some(client) = self.clients.get(key).filter(|it| it.connection == Some(id))
            && let Some(it) =
                client.subscriptions.get(&source).filter(|it| it.consumer == Some(joining.consumer))
            && let Source::Shared(share) = &source
        {
            let attachment = Attachment::Queue(queue, self.owner_of(share));
            let attached = Consumer::of_share(attachment, it.options);
            self.attach_subscriber(call, (id, attached), source, ReadTerms::default());
        }
        joining.replaced.into_iter().for_each(|consumer| self.drop_consumer(id, consumer));
    }

    /// Ends the subscription, if any, that a cancelled consumer was attached for.
    pub(in crate::shard) fn forget_subscription_of(
        &mut self,
        id: ConnectionId,
        consumer: ConsumerId,
    ) {
        let Some(key) = self.connections[id].client else { return };
        let found =
            self.clients[key].subscriptions.iter().find(|(_, it)| it.consumer == Some(consumer));
        if let Some(source) = found.map(|(source, _)| source.clone()) {
            self.remove_subscription(key, &source);
        }
    }

    /// Puts a subscription in force. A named source still needs its consumer.
    pub(in crate::shard) fn install_subscription(
        &mut self,
        key: ClientKey,
        subscribe: Subscribe,
        pin: Option<Pin>,
        bookmark: Bookmark,
    ) {
        let Subscribe { source, options, priority, reading: terms, .. } = subscribe;
        let place = matches!(source, Source::Stream(_)).then(|| Place { terms, bookmark }.into());
        // Ahead of the one that it replaces, so that no message falls between the two.
        self.route_subscription(key, &source, options, true);
        self.uninstall_subscription(key, &source);
        self.books[self.clients[key].namespace].status.subscriptions += 1;
        let subscription = Subscription { options, priority, pin, place, consumer: None };
        self.clients[key].subscriptions.insert(source, subscription);
    }

    /// Undoes [`install_subscription`](Self::install_subscription), if there is one to undo.
    pub(in crate::shard) fn uninstall_subscription(
        &mut self,
        key: ClientKey,
        source: &Source,
    ) -> bool {
        let client = &mut self.clients[key];
        let Some(Subscription { options, pin, place, consumer, .. }) =
            client.subscriptions.remove(source)
        else {
            return false;
        };
        let pages = place.into_iter().flat_map(|place| place.bookmark.into_pins());
        pages.chain(pin).for_each(|pin| self.store.lanes[client.slot].unpin(pin));
        if let Some((id, consumer)) = client.connection.zip(consumer) {
            self.drop_consumer(id, consumer);
        }
        self.books[self.clients[key].namespace].status.subscriptions -= 1;
        self.route_subscription(key, source, options, false);
        true
    }

    fn route_subscription(
        &mut self,
        key: ClientKey,
        source: &Source,
        options: SubscriptionOptions,
        wanted: bool,
    ) {
        match source {
            Source::Filter(filter) => {
                let (filter, target) =
                    ((self.clients[key].namespace, filter), Target::Client { key, options });
                announce(&mut self.router, &mut self.outbox, filter, target, wanted);
            }
            Source::Shared(share) => self.report_membership(key, (share, options), wanted),
            Source::Queue(_) | Source::Subscription(_) | Source::Stream(_) => {}
        }
    }

    /// Lets `task` finish once the session's changes are durable and every shard knows them.
    fn await_change(&mut self, task: TaskKey, key: ClientKey) {
        self.await_peers(task);
        if self.clients[key].slot.is_durable() {
            self.await_sync(task);
        }
        self.step(task);
    }

    fn subscribe_to(
        &mut self,
        call: CallId,
        id: ConnectionId,
        mut subscribe: Subscribe,
    ) -> Result<Option<Joining>, Refusal> {
        let (key, source) = (self.client_of(id), subscribe.source.clone());
        self.judge_subscription(id, &source)?;
        let Subscribe { options, priority, .. } = subscribe;
        let client = &self.clients[key];
        let present = client.subscriptions.get(&source);
        let had = present.and_then(|it| it.place.as_ref()).map(|place| &place.terms);
        if let Source::Stream(_) = source {
            subscribe.reading = terms_in_force(subscribe.reading, had);
        }
        let (reading, is_rewound) =
            (subscribe.reading.clone(), had.is_some_and(|had| *had != subscribe.reading));
        let attachment = match source {
            Source::Filter(_) | Source::Shared(_) => None,
            _ => Some(self.find_source(id, &source, &reading)?),
        };
        if let Some(attachment) =
            attachment.filter(|_| present.is_none_or(|it| it.consumer.is_none()))
        {
            self.check_room_for(id, attachment)?;
        }
        if present.is_none() && client.subscriptions.len() >= limits::SUBSCRIPTIONS {
            let reason = format!("a session has at most {} subscriptions", limits::SUBSCRIPTIONS);
            return Err(Refusal::new(RefusalKind::Limit, reason));
        }
        // A resumed session may still be resolving its start, and this answer has to wait for that.
        let is_unplaced =
            |it: &Subscription| it.place.as_ref().is_some_and(|it| !it.bookmark.is_set());
        let mut replaced = None;
        if is_rewound
            || present.is_none_or(|it| {
                (it.options, it.priority) != (options, priority) || is_unplaced(it)
            })
        {
            if is_rewound {
                self.remove_subscription(key, &source);
            }
            if let Source::Shared(_) = source {
                replaced = self.clients[key]
                    .subscriptions
                    .get_mut(&source)
                    .and_then(|it| it.consumer.take());
            }
            let (bookmark, client) = (self.take_bookmark(id, &source), &self.clients[key]);
            let record = ClientRecord::Subscribed(client.id, subscribe.clone());
            let pin = self.store.write_client(client.slot, client.namespace, &record);
            self.install_subscription(key, subscribe, pin, bookmark);
        }
        let subscription =
            self.clients[key].subscriptions.get_mut(&source).expect("it is installed");
        if subscription.consumer.is_some() || matches!(source, Source::Filter(_)) {
            return Ok(None);
        }
        let consumer = *subscription.consumer.insert(self.connections[id].next_consumer_id());
        if let Source::Shared(share) = source {
            let (owner, namespace) = (self.owner_of(&share), self.clients[key].namespace);
            self.call_for(call, owner, Call::FindShare(namespace, share));
            return Ok(Some(Joining { consumer, replaced }));
        }
        let attached = Consumer::new(attachment.expect("a named source was found"), options);
        self.attach_subscriber(call, (id, attached), source, reading);
        Ok(None)
    }

    /// Attaches the consumer that a subscription has been given the id for.
    fn attach_subscriber(
        &mut self,
        call: CallId,
        (id, attached): (ConnectionId, Consumer),
        source: Source,
        reading: ReadTerms,
    ) {
        let client = &self.clients[self.client_of(id)];
        let subscription = client.subscriptions.get(&source).expect("it is installed");
        let consume = Consume {
            consumer: subscription.consumer.expect("it has one"),
            acknowledged: subscription.options.acknowledged,
            window: client.window.into(),
            exclusive: false,
            priority: subscription.priority,
            ack_timeout_ms: None,
            source,
            reading,
        };
        self.attach_consumer(call, id, attached, &consume);
    }

    fn subscribing(&mut self, task: TaskKey) -> &mut Subscribing {
        let Work::Subscribe(it) = &mut self.tasks[task].work else { unreachable!("it subscribes") };
        it
    }

    /// Takes the bookmark from a subscription that is about to be replaced, once its reader has left.
    fn take_bookmark(&mut self, id: ConnectionId, source: &Source) -> Bookmark {
        let key = self.client_of(id);
        let present = self.clients[key].subscriptions.get_mut(source);
        if let Some(consumer) =
            present.filter(|it| it.place.is_some()).and_then(|it| it.consumer.take())
        {
            self.drop_consumer(id, consumer);
        }
        let place = self.clients[key].subscriptions.get_mut(source).and_then(|it| it.place.take());
        place.map(|place| place.bookmark).unwrap_or_default()
    }

    pub(in crate::shard) fn remove_subscription(
        &mut self,
        key: ClientKey,
        source: &Source,
    ) -> bool {
        let was_there = self.uninstall_subscription(key, source);
        if was_there {
            if let Source::Filter(filter) = source {
                self.backfills.cancel(key, filter);
            }
            let client = &self.clients[key];
            self.store.write_client(
                client.slot,
                client.namespace,
                &ClientRecord::Unsubscribed(client.id, source.clone()),
            );
        }
        was_there
    }
}

/// The terms on which a stream is read when `asked` follows those that the subscription `had`.
fn terms_in_force(asked: ReadTerms, had: Option<&ReadTerms>) -> ReadTerms {
    match had {
        Some(had) if asked.is_empty() => had.clone(),
        _ => {
            let start = asked.start.or(had.and_then(|had| had.start)).unwrap_or_default();
            ReadTerms { start: Some(start), ..asked }
        }
    }
}
