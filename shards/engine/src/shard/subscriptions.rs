//! A client session's subscriptions: to filters, named queues, named subscriptions and streams.

use trifurca_model::{
    Consume, ConsumerId, ReadTerms, Refusal, RefusalKind, Reply, Source, Subscribe, limits,
};

use super::Shard;
use super::connection::{Attachment, Consumer};
use super::filters::announce;
use super::readers::Bookmark;
use super::tasks::{Requester, Work};
use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::mesh::{CallId, Terms};
use crate::routing::Target;
use crate::store::{ClientRecord, Pin};

#[derive(Debug)]
pub struct Subscription {
    acknowledged: bool,
    no_local: bool,
    priority: i32,
    pin: Option<Pin>,
    /// For a stream. Boxed, as most subscriptions are to filters.
    pub place: Option<Box<Place>>,
    /// For a named source, while the client is connected.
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
    Opening(Reply),
    /// The session has just been opened. The client is told only of a failure.
    Opened,
}

/// A request to subscribe that waits for its sync and for the other shards.
#[derive(Debug)]
pub struct Subscribing {
    connection: ConnectionId,
    client: ClientKey,
    occasion: Occasion,
    items: Vec<(Source, Result<(), Refusal>)>,
}

impl Subscribing {
    pub fn refuse(&mut self, item: usize, refusal: Refusal) {
        self.items[item].1 = Err(refusal);
    }
}

impl Shard {
    pub(super) fn subscribe(
        &mut self,
        id: ConnectionId,
        wanted: Vec<Subscribe>,
        occasion: Occasion,
    ) {
        let key = self.client_of(id);
        let items = wanted.iter().map(|subscribe| (subscribe.source.clone(), Ok(()))).collect();
        let task = self.start(Work::Subscribe(Subscribing {
            connection: id,
            client: key,
            occasion,
            items,
        }));
        for (part, subscribe) in (0..).zip(wanted) {
            let call = CallId { task, part };
            if let (Err(refusal), Work::Subscribe(subscribing)) =
                (self.subscribe_to(call, id, subscribe), &mut self.tasks[task].work)
            {
                subscribing.refuse(part as usize, refusal);
            }
        }
        self.await_change(task, key);
    }

    pub(super) fn finish_subscribe(&mut self, subscribing: Subscribing) {
        let Subscribing { connection, client, occasion, items } = subscribing;
        if self.clients.get(client).is_none_or(|client| client.connection != Some(connection)) {
            return;
        }
        let mut lost = None;
        for (source, result) in &items {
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
                let results = items.into_iter().map(|(_, result)| result).collect();
                self.reply_to_connection(connection, Ok(Reply::Each(results)));
            }
            Occasion::Opening(reply) => self.reply_to_connection(connection, Ok(reply)),
            Occasion::Opened => {}
        }
        if let Some(reason) = lost.filter(|_| self.connections.get(connection).is_some()) {
            self.report_cancellation(connection, ConsumerId::SESSION, &reason);
        }
    }

    pub(super) fn unsubscribe(&mut self, id: ConnectionId, sources: &[Source]) {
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
    pub(super) fn subscriptions_to(
        &self,
        key: ClientKey,
        pick: impl Fn(&Source) -> bool,
    ) -> Vec<Subscribe> {
        let picked = self.clients[key].subscriptions.iter().filter(|(source, _)| pick(source));
        let restate = |(source, it): (&Source, &Subscription)| Subscribe {
            source: source.clone(),
            acknowledged: it.acknowledged,
            no_local: it.no_local,
            priority: it.priority,
            reading: ReadTerms::default(),
        };
        picked.map(restate).collect()
    }

    /// Starts the flow from queues and streams to a client that has just been told that its session
    /// is open.
    pub(super) fn resume_consumers(&mut self, id: ConnectionId) {
        let key = self.client_of(id);
        self.attach_session_queue(key);
        let stored =
            self.subscriptions_to(key, |it| matches!(it, Source::Queue(_) | Source::Stream(_)));
        if !stored.is_empty() {
            self.subscribe(id, stored, Occasion::Opened);
        }
    }

    /// Ends the subscription, if any, that a cancelled consumer was attached for.
    pub(super) fn forget_subscription_of(&mut self, id: ConnectionId, consumer: ConsumerId) {
        let Some(key) = self.connections[id].client else { return };
        let found =
            self.clients[key].subscriptions.iter().find(|(_, it)| it.consumer == Some(consumer));
        if let Some(source) = found.map(|(source, _)| source.clone()) {
            self.remove_subscription(key, &source);
        }
    }

    /// Puts a subscription in force. A named source still needs its consumer.
    pub(super) fn install_subscription(
        &mut self,
        key: ClientKey,
        subscribe: Subscribe,
        pin: Option<Pin>,
        bookmark: Bookmark,
    ) {
        let Subscribe { source, acknowledged, no_local, priority, reading: terms } = subscribe;
        let place = matches!(source, Source::Stream(_)).then(|| Place { terms, bookmark }.into());
        let client = &self.clients[key];
        if let Source::Filter(filter) = &source {
            let target = Target::Client { key, acknowledged, no_local };
            announce(&mut self.router, &mut self.outbox, (client.namespace, filter), target, true);
            if acknowledged && !self.store.queues.contains(client.id) {
                self.store.queues.create(client.id, client.namespace, client.slot);
                self.attach_session_queue(key);
            }
        }
        self.uninstall_subscription(key, &source);
        self.clients[key].subscriptions.insert(
            source,
            Subscription { acknowledged, no_local, priority, pin, place, consumer: None },
        );
    }

    /// Undoes [`install_subscription`](Self::install_subscription), if there is one to undo.
    pub(super) fn uninstall_subscription(&mut self, key: ClientKey, source: &Source) -> bool {
        let client = &mut self.clients[key];
        let Some(Subscription { acknowledged, no_local, pin, place, consumer, .. }) =
            client.subscriptions.remove(source)
        else {
            return false;
        };
        let pages = place.into_iter().flat_map(|place| place.bookmark.into_pins());
        pages.chain(pin).for_each(|pin| self.store.lanes[client.slot].unpin(pin));
        if let Source::Filter(filter) = source {
            let target = Target::Client { key, acknowledged, no_local };
            announce(&mut self.router, &mut self.outbox, (client.namespace, filter), target, false);
        }
        if let Some((id, consumer)) = client.connection.zip(consumer) {
            self.drop_consumer(id, consumer);
        }
        true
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
    ) -> Result<(), Refusal> {
        let (key, source) = (self.client_of(id), subscribe.source.clone());
        let Subscribe { acknowledged, no_local, priority, .. } = subscribe;
        let client = &self.clients[key];
        let (present, window) = (client.subscriptions.get(&source), client.window);
        let had = present.and_then(|it| it.place.as_ref()).map(|place| &place.terms);
        if let Source::Stream(_) = source {
            subscribe.reading = terms_in_force(subscribe.reading, had);
        }
        let (reading, is_rewound) =
            (subscribe.reading.clone(), had.is_some_and(|had| *had != subscribe.reading));
        let attachment = match source {
            Source::Filter(_) => None,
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
        if is_rewound
            || present.is_none_or(|it| {
                (it.acknowledged, it.no_local, it.priority) != (acknowledged, no_local, priority)
                    || is_unplaced(it)
            })
        {
            if is_rewound {
                self.remove_subscription(key, &source);
            }
            let (bookmark, client) = (self.take_bookmark(id, &source), &self.clients[key]);
            let record = ClientRecord::Subscribed(client.id, subscribe.clone());
            let pin = self.store.write_client(client.slot, client.namespace, &record);
            self.install_subscription(key, subscribe, pin, bookmark);
        }
        let subscription =
            self.clients[key].subscriptions.get_mut(&source).expect("it is installed");
        if let (Some(attachment), None) = (attachment, subscription.consumer) {
            let consumer = *subscription.consumer.insert(self.connections[id].next_consumer_id());
            self.attach_consumer(
                call,
                id,
                attachment,
                &Consume {
                    consumer,
                    source,
                    acknowledged,
                    window,
                    exclusive: false,
                    priority,
                    ack_timeout_ms: None,
                    reading,
                },
            );
        }
        Ok(())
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

    pub(super) fn remove_subscription(&mut self, key: ClientKey, source: &Source) -> bool {
        let was_there = self.uninstall_subscription(key, source);
        if was_there {
            let client = &self.clients[key];
            self.store.write_client(
                client.slot,
                client.namespace,
                &ClientRecord::Unsubscribed(client.id, source.clone()),
            );
        }
        was_there
    }

    /// Makes the client's connection the consumer of its queue, if it has both.
    fn attach_session_queue(&mut self, key: ClientKey) {
        let client = &self.clients[key];
        if let Some(id) = client.connection
            && self
                .store
                .queues
                .attach(
                    client.id,
                    self.consumer_ref(id, ConsumerId::SESSION),
                    Terms { window: client.window, ..Terms::default() },
                )
                .is_ok()
        {
            let consumer = Consumer::new(Attachment::Queue(client.id, self.me), true);
            self.connections[id].consumers.insert(ConsumerId::SESSION, consumer);
        }
    }

    fn client_of(&self, id: ConnectionId) -> ClientKey {
        self.connections[id].client.expect("a protocol opens its session before it subscribes")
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
