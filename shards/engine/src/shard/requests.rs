//! Where every request starts, whether a protocol or the admin API makes it.

use trifurca_model::{
    DestinationId, Filter, Kind, NamespaceId, Refusal, RefusalKind, Reply, Request, Resource,
    Settings, Source,
};

use super::Shard;
use super::clients::Occasion;
use super::describe::Showing;
use super::tasks::{Requester, Work};
use crate::catalog::{Action, Entry, Proposal, WRITER, just_deleted};
use crate::host::AdminTicket;
use crate::ids::{ConnectionId, ConnectionRef};
use crate::mesh::{Call, Fate};

impl Shard {
    /// Takes a request of the admin API. Its result goes to [`Host::answer`](crate::Host::answer).
    pub fn on_admin(&mut self, ticket: AdminTicket, namespace: &str, request: Request) {
        let requester = Requester::Admin(ticket);
        let namespace = self.catalog.tenants.named(namespace).map(|tenant| tenant.id);
        let started = namespace.and_then(|id| match request {
            Request::Admin(request) => self.administer(requester, id, *request),
            request => self.start_request(requester, id, request),
        });
        started.unwrap_or_else(|refusal| self.reply(requester, Err(refusal)));
    }

    /// Takes a request of a connection, which reads no more until it has the reply.
    pub(super) fn on_request(&mut self, id: ConnectionId, request: Request) {
        let started = match request {
            Request::Login(login) if self.connections[id].entered().is_none() => {
                return self.log_in(id, login);
            }
            request => {
                let namespace = self.connections[id].namespace();
                self.let_stream_stand_in(namespace, request).and_then(|request| {
                    self.judge_request(id, &request)?;
                    self.start_request(Requester::Connection(id), namespace, request)
                })
            }
        };
        started.unwrap_or_else(|refusal| self.reply_to_connection(id, Err(refusal)));
    }

    /// Turns a request about a queue that does not exist to the stream of that name, if any.
    fn let_stream_stand_in(
        &self,
        namespace: NamespaceId,
        mut request: Request,
    ) -> Result<Request, Refusal> {
        let is_stream = |name: &str| self.catalog.is_only_a_stream(namespace, name);
        match &mut request {
            Request::Show(kind @ Kind::Queue, name)
            | Request::Bind { kind: kind @ Kind::Queue, name, .. }
            | Request::Delete { kind: kind @ Kind::Queue, name, .. }
                if is_stream(name) =>
            {
                *kind = Kind::Stream
            }
            Request::Consume(consume) => {
                if let Source::Queue(name) = &consume.source
                    && is_stream(name)
                {
                    consume.source = Source::Stream(name.clone());
                }
            }
            Request::Get { queue } | Request::Purge { queue } if is_stream(queue) => {
                let reason = format!("{queue:?} is a stream");
                return Err(Refusal::new(RefusalKind::Invalid, reason));
            }
            _ => {}
        }
        Ok(request)
    }

    /// Either sees to it that the requester gets a reply, or returns the refusal.
    fn start_request(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        request: Request,
    ) -> Result<(), Refusal> {
        let user = match requester {
            Requester::Connection(id) => Some(ConnectionRef { shard: self.me, id }),
            _ => None,
        };
        let connection = || {
            let refusal = || {
                Refusal::new(RefusalKind::Invalid, "only a client's connection can ask for that")
            };
            user.map(|user| user.id).ok_or_else(refusal)
        };
        let propose = |action| Call::Propose(Proposal { namespace, user, action });
        let done = Work::Reply(requester, Ok(Reply::Done));
        let locate = |queue: &str| {
            let entry = self.catalog.find(namespace, Kind::Queue, queue, user)?;
            Ok((entry.id, self.catalog.shard_of(entry, 0)))
        };

        match request {
            Request::Login(_) | Request::Admin(_) => {
                return Err(Refusal::new(RefusalKind::Invalid, "that is not for this requester"));
            }
            Request::OpenSession(terms) => self.open_session(connection()?, terms),
            Request::Subscribe(items) => self.subscribe(connection()?, items, Occasion::Request),
            Request::Unsubscribe(sources) => self.unsubscribe(connection()?, &sources),
            Request::Consume(consume) => match self.orphan_at(namespace, &consume.source) {
                None => self.consume(connection()?, &consume)?,
                Some(queue) => {
                    self.connections[connection()?].owns_queues = true;
                    let retry = Work::Retry(connection()?, Request::Consume(consume));
                    self.start_call(retry, WRITER, propose(Action::Adopt(queue)));
                }
            },
            Request::Cancel { consumers, requeue } => {
                let (id, task) = (connection()?, self.start(done));
                requeue.into_iter().for_each(|lease| self.outbox.settle(id, lease, Fate::Requeue));
                consumers.into_iter().for_each(|consumer| self.detach_consumer(task, id, consumer));
                self.step(task);
            }
            Request::Get { queue } => {
                let (queue, shard) = locate(&queue)?;
                self.start_call(done, shard, Call::Get(queue, connection()?));
            }
            Request::Commit(publications, settlements) => {
                self.commit(connection()?, publications, settlements)
            }
            Request::Purge { queue } => {
                let (queue, shard) = locate(&queue)?;
                self.start_call(done, shard, Call::Purge(queue));
            }
            Request::Peek { queue, skip, count } => {
                let (queue, shard) = locate(&queue)?;
                self.start_call(done, shard, Call::Peek { queue, skip, count });
            }
            Request::Redrive { queue, to, count } => {
                let (queue, shard) = locate(&queue)?;
                if to.as_deref().map(locate).transpose()?.is_some_and(|(to, _)| to == queue) {
                    return Err(Refusal::new(
                        RefusalKind::Invalid,
                        "a queue cannot be redriven to itself",
                    ));
                }
                self.start_call(
                    done,
                    shard,
                    Call::Redrive { queue, to, count: count.unwrap_or(u64::MAX) },
                );
            }
            Request::Replay(replay) => {
                let (queue, shard) = locate(&replay.queue)?;
                self.start_call(done, shard, Call::Replay(queue, replay));
            }
            Request::CancelReplay { queue } => {
                let (queue, shard) = locate(&queue)?;
                self.start_call(done, shard, Call::CancelReplay(queue));
            }
            Request::Create(definition, if_exists) => {
                if let (Settings::Queue(queue), Some(user)) = (&definition.settings, user) {
                    self.connections[user.id].owns_queues |= queue.exclusive;
                }
                let rights = user.and_then(|user| self.connections[user.id].rights.as_ref());
                let create =
                    Action::Create(definition, if_exists, rights.and_then(|it| it.user.clone()));
                self.start_call(
                    Work::Create(requester, Err(just_deleted())),
                    WRITER,
                    propose(create),
                );
            }
            Request::Rebind { kind, name, add, remove } => {
                self.start_call(done, WRITER, propose(Action::Rebind { kind, name, add, remove }));
            }
            Request::Bind { kind, name, binding, is_wanted } => {
                self.start_call(
                    done,
                    WRITER,
                    propose(Action::Bind { kind, name, binding, is_wanted }),
                );
            }
            Request::Aim { queue, filter, or_bind } => {
                if let Some(user) = user {
                    self.prepare_to_aim(user.id, &queue, &filter);
                }
                self.start_call(done, WRITER, propose(Action::Aim { queue, filter, or_bind }));
            }
            Request::Configure(name, settings) => {
                self.start_call(done, WRITER, propose(Action::Configure(name, settings)));
            }
            Request::AlterStream { name, from, to } => {
                self.start_call(done, WRITER, propose(Action::AlterStream { name, from, to }));
            }
            Request::Delete { kind, name, if_unused, if_empty } => {
                let id = self.catalog.find(namespace, kind, &name, user)?.id;
                self.delete(requester, id, if_unused, if_empty);
            }
            Request::Show(kind, name) => {
                let id = self.catalog.find(namespace, kind, &name, user)?.id;
                self.survey(requester, vec![id], Showing::One);
            }
            Request::List(kind) => {
                let is_shown = |it: &&Entry| {
                    !it.is_reply_queue()
                        && self.may_see(requester, Resource::Destination(kind), &it.definition.name)
                };
                let ids = self
                    .catalog
                    .list(namespace, kind)
                    .filter(is_shown)
                    .map(|entry| entry.id)
                    .collect();
                self.survey(requester, ids, Showing::All);
            }
            Request::Status => self.gather_status(requester, namespace),
            Request::FindStreams { names, create } => {
                self.find_streams(requester, namespace, names, create)
            }
            Request::NewProducerId => {
                let id = self.ids.next() as i64;
                self.reply(requester, Ok(Reply::ProducerId(id)));
            }
            Request::Fetch(fetch) => self.fetch(requester, namespace, fetch),
            Request::Seek(parts) => self.seek(requester, namespace, parts),
            Request::Trim(parts) => self.trim(requester, namespace, parts),
            Request::Group(request) => self.on_group_request(requester, namespace, request)?,
        }
        Ok(())
    }

    /// The queue that `source` names, if it is an exclusive one in its grace period.
    fn orphan_at(&self, namespace: NamespaceId, source: &Source) -> Option<DestinationId> {
        let Source::Queue(name) = source else { return None };
        self.catalog.named(namespace, Kind::Queue, name).filter(|it| it.is_orphan()).map(|it| it.id)
    }

    /// A client session that gives an endpoint a new filter leaves the endpoint first. Else its
    /// consumer would be cancelled, and that would end the connection that is asking.
    fn prepare_to_aim(&mut self, id: ConnectionId, queue: &str, filter: &Filter) {
        let connection = &mut self.connections[id];
        let Some(entry) = self.catalog.named(connection.namespace(), Kind::Queue, queue) else {
            return;
        };
        connection.owns_queues |= entry.is_orphan();
        if let Some(client) = connection.client.filter(|_| entry.is_replaced_by(filter)) {
            self.remove_subscription(client, &Source::Queue(queue.into()));
        }
    }
}
