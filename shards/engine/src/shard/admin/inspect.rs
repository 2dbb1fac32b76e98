//! Requests that go to every shard: each answers with its share, and the asker joins the shares.

use std::cmp::Reverse;

use trifurca_model::{
    AdminReply, AdminRequest, CloseReason, NamespaceId, Page, Paged, Refusal, RefusalKind, Reply,
    RetainedReport, SessionReport, ShardMetrics, Topic, limits,
};

use super::explain;
use crate::IdMap;
use crate::ids::{ClientKey, ConnectionRef};
use crate::mesh::{Answer, Call, CallId, Caller};
use crate::shard::Shard;
use crate::shard::connection::Ending;
use crate::shard::tasks::{Requester, Work};

#[derive(Debug)]
pub struct Inspection {
    requester: Requester,
    request: AdminRequest,
    /// Each with its shard. One that has nothing to add sends none.
    pub shares: Vec<(u32, AdminReply)>,
}

impl Shard {
    pub(in crate::shard) fn inspect_all(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        request: AdminRequest,
    ) {
        let inspection = Inspection { requester, request: request.clone(), shares: Vec::new() };
        let task = self.start(Work::Inspect(inspection.into()));
        for to in self.outbox.everyone() {
            let call = Call::Inspect(namespace, request.clone().into());
            self.call_for(CallId { task, part: to.0.into() }, to, call);
        }
        self.step(task);
    }

    /// This shard's share. `None` means that it will follow.
    pub(in crate::shard) fn inspect(
        &mut self,
        caller: Caller,
        namespace: NamespaceId,
        request: AdminRequest,
    ) -> Option<Answer> {
        // One more than a page shows the asker whether there is another.
        let share = match request {
            AdminRequest::Metrics => AdminReply::Metrics(vec![self.read_metrics()]),
            AdminRequest::Drops => AdminReply::Drops(self.books[namespace].drops.all()),
            AdminRequest::Connections(Page { after, limit }) => {
                let after = after.as_deref().and_then(ConnectionRef::named);
                let is_later =
                    |id| after.is_none_or(|it| ConnectionRef { shard: self.me, id }.follows(it));
                let ids = self
                    .connections
                    .iter()
                    .filter(|it| it.1.entered() == Some(namespace) && is_later(it.0));
                let items = ids.take(limit + 1).map(|(id, _)| self.report_connection(id)).collect();
                AdminReply::Connections(Paged { items, next: None })
            }
            AdminRequest::Sessions(page) => {
                let later = self
                    .clients
                    .iter()
                    .filter(|it| it.1.namespace == namespace && page.reaches(it.1.client_id()));
                let mut first: Vec<_> =
                    later.map(|(key, client)| (client.client_id(), key)).collect();
                if first.len() > page.limit {
                    first.select_nth_unstable(page.limit);
                    first.truncate(page.limit + 1);
                }
                let items = first.into_iter().map(|(_, key)| self.report_session(key)).collect();
                AdminReply::Sessions(Paged { items, next: None })
            }
            AdminRequest::Retained(filter, Page { after, limit }) => {
                let found =
                    self.store.retained.reports((namespace, filter.as_ref()), after.as_deref());
                let is_shown = |it: &RetainedReport| {
                    filter.is_some() || !Topic::from_checked(it.topic.as_bytes()).is_brokers_own()
                };
                AdminReply::Retained(Paged {
                    items: found.filter(is_shown).take(limit + 1).collect(),
                    next: None,
                })
            }
            AdminRequest::Explain { topic, user, client_id } => {
                let publisher = (user.as_deref(), client_id.as_deref());
                AdminReply::Explanation(self.explain(caller, namespace, &topic, publisher))
            }
            AdminRequest::ClearRetained(filter) => {
                let task = self.start(Work::Answer(caller, answer(AdminReply::Cleared(0))));
                self.clear_retained(task, namespace, filter);
                self.step(task);
                return None;
            }
            AdminRequest::Disconnect(name) => {
                let here = ConnectionRef::named(&name).filter(|it| it.shard == self.me);
                let is_there = |&id: &_| {
                    self.connections.get(id).is_some_and(|it| it.entered() == Some(namespace))
                };
                let Some(id) = here.map(|it| it.id).filter(is_there) else {
                    return Some(Answer::Done);
                };
                self.close(id, Ending::Imposed(CloseReason::Evicted));
                AdminReply::Done
            }
            AdminRequest::EndSession(client_id) => {
                let Some(key) = self.clients.named((namespace, &client_id)) else {
                    return Some(Answer::Done);
                };
                self.evict_client(key, CloseReason::Evicted);
                self.answer_when_synced(caller, answer(AdminReply::Done));
                return None;
            }
            other => unreachable!("{other:?} is one shard's to answer"),
        };
        Some(answer(share))
    }

    pub(in crate::shard) fn finish_inspection(&mut self, inspection: Inspection) {
        let Inspection { requester, request, mut shares } = inspection;
        shares.sort_by_key(|&(shard, _)| shard);
        let missing = |what| Err(Refusal::new(RefusalKind::NotFound, what));
        let result = match (shares.into_iter().map(|it| it.1).reduce(join), request) {
            (None, AdminRequest::Disconnect(id)) => missing(format!("no connection {id:?}")),
            (None, AdminRequest::EndSession(id)) => {
                missing(format!("no session of client id {id:?}"))
            }
            (Some(AdminReply::Metrics(shards)), _) if matches!(requester, Requester::Counters) => {
                return self.publish_counters(shards);
            }
            (whole, request) => Ok(arrange(whole.expect("every shard has a share"), request)),
        };
        self.reply(requester, result.map(|reply| Reply::Admin(reply.into())));
    }

    fn read_metrics(&self) -> ShardMetrics {
        let tenants = &self.catalog.tenants;
        let mut statuses =
            IdMap::from_iter(tenants.all().map(|it| (it.id, self.books[it.id].status)));
        self.store.measure(&mut statuses);
        let namespaces = tenants.all().map(|it| (it.name().into(), statuses[&it.id])).collect();
        ShardMetrics { namespaces, memory: self.memory_use(), ..self.metrics }
    }

    fn report_session(&self, key: ClientKey) -> SessionReport {
        let client = &self.clients[key];
        let (mut subscriptions, counts) =
            (self.subscriptions_to(key, |_| true), self.store.queues.counts(client.id));
        subscriptions.truncate(limits::REPORTED_SOURCES);
        SessionReport {
            client_id: client.client_id().into(),
            user: client.terms.user.as_deref().map(Into::into),
            connection: client.connection.map(|id| ConnectionRef { shard: self.me, id }.name()),
            expiry_s: client.terms.expiry_s,
            subscriptions,
            backlog: counts.map_or(0, |it| it.ready + it.leased),
        }
    }
}

fn answer(share: AdminReply) -> Answer {
    Answer::Reply(Reply::Admin(share.into()))
}

fn join(mut whole: AdminReply, share: AdminReply) -> AdminReply {
    match (&mut whole, share) {
        (AdminReply::Metrics(all), AdminReply::Metrics(more)) => all.extend(more),
        (AdminReply::Drops(all), AdminReply::Drops(more)) => all.extend(more),
        (AdminReply::Connections(all), AdminReply::Connections(more)) => {
            all.items.extend(more.items)
        }
        (AdminReply::Sessions(all), AdminReply::Sessions(more)) => all.items.extend(more.items),
        (AdminReply::Retained(all), AdminReply::Retained(more)) => all.items.extend(more.items),
        (AdminReply::Cleared(all), AdminReply::Cleared(more)) => *all += more,
        (AdminReply::Explanation(all), AdminReply::Explanation(more)) => {
            all.denial = all.denial.take().or(more.denial);
            all.reached.extend(more.reached);
            all.is_cut_short |= more.is_cut_short;
        }
        (whole, share) => unreachable!("{share:?} is no share of {whole:?}"),
    }
    whole
}

/// Puts the joined shares in order, and cuts a list to its page.
fn arrange(whole: AdminReply, request: AdminRequest) -> AdminReply {
    match (whole, request) {
        (AdminReply::Connections(all), AdminRequest::Connections(page)) => {
            AdminReply::Connections(page.of(all.items, |it| &it.id))
        }
        (AdminReply::Sessions(all), AdminRequest::Sessions(page)) => {
            AdminReply::Sessions(page.of(all.items, |it| &it.client_id))
        }
        (AdminReply::Retained(Paged { mut items, .. }), AdminRequest::Retained(_, page)) => {
            items.sort_by(|a, b| a.topic.split('/').cmp(b.topic.split('/')));
            let next = (items.len() > page.limit).then(|| items[page.limit - 1].topic.clone());
            items.truncate(page.limit);
            AdminReply::Retained(Paged { items, next })
        }
        (AdminReply::Drops(mut all), _) => {
            all.reverse();
            all.sort_by_key(|run| Reverse(run.last_at_ms));
            AdminReply::Drops(all)
        }
        (AdminReply::Explanation(it), _) => AdminReply::Explanation(explain::tidy(it)),
        (whole, _) => whole,
    }
}
