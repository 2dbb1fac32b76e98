//! Bringing live connections and client sessions in line with a change of users or namespaces.
//!
//! Publishes and requests are judged as they come. What needs a review is what goes on by itself:
//! consumers, subscriptions, and the bindings and dead-lettering of temporary queues.

use std::sync::Arc;

use trifurca_model::{ANONYMOUS_USER, CloseReason, NamespaceId, Refusal, Reply, Source};

use crate::access::{Grant, Judge, Rights};
use crate::catalog::{Change, Entry, Member};
use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::shard::Shard;
use crate::shard::connection::Ending;
use crate::shard::tasks::{Requester, Work};

impl Shard {
    /// Applies a change to the namespaces or their users. `task` waits for what that starts.
    pub(in crate::shard) fn apply_tenancy(&mut self, change: Change, task: TaskKey) {
        let tenants = &self.catalog.tenants;
        // An import creates thousands of users, most of whom concern no live client.
        let concerns_clients = match &change {
            Change::User(namespace, user) => match tenants.member(*namespace, &user.name) {
                Some(was) => (was.user.role, &was.user.rules) != (user.role, &user.rules),
                None => {
                    !tenants.is_secured()
                        || user.name == ANONYMOUS_USER
                        || !user.rules.owns_queues.is_empty()
                        || !user.rules.owns_topics.is_empty()
                }
            },
            Change::Namespace { .. } => false,
            _ => true,
        };
        let (configured, deleted) = match change {
            Change::Namespace { id, .. } => (Some(id), None),
            Change::DeleteNamespace(id) => (Some(id), Some(id)),
            _ => (None, None),
        };
        self.catalog.apply(change);
        configured.into_iter().for_each(|namespace| self.adopt_quotas(namespace));
        if concerns_clients {
            self.review_sessions();
            self.review_connections();
            self.review_scratch_queues(task);
        }
        if let Some(namespace) = deleted {
            self.discard_stray_groups();
            self.books[namespace].drops = Default::default();
            self.clear_retained(task, namespace, None);
        }
    }

    /// Finishes what a crash has cut short, and gives the recovered sessions their rights.
    pub(in crate::shard) fn review_recovered(&mut self) {
        self.review_sessions();
        self.discard_stray_groups();
        let task = self.start(Work::Reply(Requester::Nobody, Ok(Reply::Done)));
        let is_stray = |&id: &NamespaceId| self.catalog.tenants.get(id).is_none();
        for namespace in Vec::from_iter(self.store.retained.namespaces().filter(is_stray)) {
            self.clear_retained(task, namespace, None);
        }
        self.step(task);
        for namespace in Vec::from_iter(self.catalog.tenants.all().map(|tenant| tenant.id)) {
            self.adopt_quotas(namespace);
        }
    }

    /// Renews a connection's rights, or closes it. Tells whether it is still open.
    pub(in crate::shard) fn review_connection(&mut self, id: ConnectionId) -> bool {
        let (connection, tenants) = (&mut self.connections[id], &self.catalog.tenants);
        let Some(namespace) = connection.entered() else { return true };
        let is_let_in = match &mut connection.rights {
            None => !tenants.is_secured() && tenants.get(namespace).is_some(),
            Some(rights) => {
                tenants.renew(namespace, rights).map(|new| *rights = new.clone()).is_some()
            }
        };
        connection.pass = connection.rights.as_ref().map(|_| self.next_pass.issue());
        let may_go_on =
            is_let_in && self.judge(id).is_none_or(|it| self.check_consumers(id, it).is_ok());
        if !may_go_on {
            self.close(id, Ending::Imposed(CloseReason::Revoked));
        }
        may_go_on
    }

    /// Has a session go by `rights`, and ends the subscriptions that those forbid. Tells whether
    /// there were any.
    pub(in crate::shard) fn give_rights(
        &mut self,
        key: ClientKey,
        rights: Option<Arc<Rights>>,
    ) -> bool {
        self.clients[key].rights = rights;
        let (client, mut is_screened, mut lost) = (&self.clients[key], false, Vec::<Source>::new());
        let Some(judge) = client.judge(&self.catalog.tenants) else { return false };
        for (source, _) in client.subscriptions.iter() {
            match self.grant(judge, source) {
                Ok(grant) => is_screened |= grant == Grant::Part,
                Err(_) => lost.push(source.clone()),
            }
        }
        self.clients[key].is_screened = is_screened;
        lost.iter().for_each(|source| _ = self.remove_subscription(key, source));
        !lost.is_empty()
    }

    fn review_sessions(&mut self) {
        for key in Vec::from_iter(self.clients.iter().map(|(key, _)| key)) {
            let (client, tenants) = (&self.clients[key], &self.catalog.tenants);
            let renewed = match (&client.rights, &client.terms.user) {
                _ if tenants.get(client.namespace).is_none() => None,
                (Some(rights), _) => tenants.renew(client.namespace, rights),
                (None, Some(user)) => {
                    tenants.member_or_guest(client.namespace, user).map(|it| &it.rights)
                }
                // It is from before the first user, and waits for whoever resumes it.
                (None, None) => continue,
            };
            match (renewed.cloned(), client.connection) {
                (None, _) => {
                    // Not even its will is let through.
                    self.clients[key].rights = Some(Arc::default());
                    self.evict_client(key, CloseReason::Revoked);
                }
                (rights, connection) => {
                    // MQTT has no other way to tell a client that a subscription has ended.
                    if let (true, Some(id)) = (self.give_rights(key, rights), connection) {
                        self.close(id, Ending::Imposed(CloseReason::Revoked));
                    }
                }
            }
        }
    }

    fn review_connections(&mut self) {
        for id in self.connections.ids() {
            // A fetch that waits would bring what comes from now on.
            self.connections[id].last_fetch.into_iter().for_each(|fetch| self.hurry(fetch));
            self.review_connection(id);
        }
        let is_forbidden =
            |id, queue| self.judge(id).is_some_and(|it| self.check_wiring(it, queue).is_err());
        let exclusive = self.catalog.exclusive_queues().filter(|it| it.0.shard == self.me);
        let forbidden = exclusive.filter(|&(owner, queue)| is_forbidden(owner.id, queue));
        for id in Vec::from_iter(forbidden.map(|(owner, _)| owner.id)) {
            if self.connections.get(id).is_some() {
                self.close(id, Ending::Imposed(CloseReason::Revoked));
            }
        }
    }

    /// Deletes those that outlive a connection, and that their creators could not set up any more.
    fn review_scratch_queues(&mut self, task: TaskKey) {
        let tenants = &self.catalog.tenants;
        let is_forbidden = |queue: &&Entry| {
            let Some(creator) = queue.creator.as_ref().filter(|_| queue.owner.is_none()) else {
                return false;
            };
            let judge = |it: &Member| {
                self.check_wiring(tenants.judge(queue.namespace, &it.rights, || None), queue)
            };
            self.catalog.shard_of(queue, 0) == self.me
                && tenants
                    .member_or_guest(queue.namespace, creator)
                    .is_none_or(|it| judge(it).is_err())
        };
        let forbidden = self.catalog.entries().filter(is_forbidden).map(|it| (it.namespace, it.id));
        for (namespace, id) in Vec::from_iter(forbidden) {
            self.propose_deletion(task, namespace, id, false);
        }
    }

    fn check_consumers(&self, id: ConnectionId, judge: Judge<'_>) -> Result<(), Refusal> {
        self.connections[id].consumers().try_for_each(|(_, consumer)| {
            let Some(source) = self.source_of(consumer.attachment) else { return Ok(()) };
            self.check_source(judge, &source)
        })
    }
}
