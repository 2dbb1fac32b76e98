//! A client session's subscriptions: to filters, named queues and named subscriptions.

use trifurca_model::{Consume, ConsumerId, Refusal, RefusalKind, Reply, Source, Subscribe, limits};

use super::Shard;
use super::connection::{Attachment, Consumer};
use super::filters::announce;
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
    /// For a named source, while the client is connected.
    pub consumer: Option<ConsumerId>,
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
        };
        picked.map(restate).collect()
    }

    /// Starts the flow from queues to a client that has just been told that its session is open.
    pub(super) fn resume_queues(&mut self, id: ConnectionId) {
        let key = self.client_of(id);
        self.attach_session_queue(key);
        let queues = self.subscriptions_to(key, |source| matches!(source, Source::Queue(_)));
        if !queues.is_empty() {
            self.subscribe(id, queues, Occasion::Opened);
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
    ) {
        let Subscribe { source, acknowledged, no_local, priority } = subscribe;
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
        self.clients[key]
            .subscriptions
            .insert(source, Subscription { acknowledged, no_local, priority, pin, consumer: None });
    }

    /// Undoes [`install_subscription`](Self::install_subscription), if there is one to undo.
    pub(super) fn uninstall_subscription(&mut self, key: ClientKey, source: &Source) -> bool {
        let client = &mut self.clients[key];
        let Some(Subscription { acknowledged, no_local, pin, consumer, .. }) =
            client.subscriptions.remove(source)
        else {
            return false;
        };
        pin.into_iter().for_each(|pin| self.store.lanes[client.slot].unpin(pin));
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
        subscribe: Subscribe,
    ) -> Result<(), Refusal> {
        let (key, source) = (self.client_of(id), subscribe.source.clone());
        let Subscribe { acknowledged, no_local, priority, .. } = subscribe;
        let attachment = match source {
            Source::Filter(_) => None,
            Source::Queue(_) | Source::Subscription(_) => Some(self.find_source(id, &source)?),
        };
        let client = &self.clients[key];
        let (present, window) = (client.subscriptions.get(&source), client.window);
        if present.is_none() && client.subscriptions.len() >= limits::SUBSCRIPTIONS {
            let reason = format!("a session has at most {} subscriptions", limits::SUBSCRIPTIONS);
            return Err(Refusal::new(RefusalKind::Limit, reason));
        }
        if present.is_none_or(|it| {
            (it.acknowledged, it.no_local, it.priority) != (acknowledged, no_local, priority)
        }) {
            let record = ClientRecord::Subscribed(client.id, subscribe.clone());
            let pin = self.store.write_client(client.slot, client.namespace, &record);
            self.install_subscription(key, subscribe, pin);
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
                },
            );
        }
        Ok(())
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
