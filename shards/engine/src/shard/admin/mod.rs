//! What only an operator asks.
//!
//! | Module | Job |
//! |---|---|
//! | `inspect` | what every shard has a share of: clients, retained messages, drops, metrics |
//! | `explain` | where a message would go |
//! | `sweep` | clearing retained messages |

mod explain;
mod inspect;
mod sweep;

use std::ops::Bound;

use trifurca_model::{
    AdminReply, AdminRequest, Filter, Level, NamespaceId, Outcome, OwnedMessage, Publication,
    Refusal, RefusalKind, Reply, User,
};

pub use self::inspect::Inspection;
pub use self::sweep::Sweep;
use super::Shard;
use super::describe::Showing;
use super::tasks::{Requester, Work};
use crate::catalog::{Action, Proposal, Tenancy, WRITER, namespace_deleted};
use crate::ids::LaneId;
use crate::mesh::Call;
use crate::routing::Passage;
use crate::store::{Errand, LaneSlot};

impl Shard {
    /// Either sees to it that the requester gets a reply, or returns the refusal.
    pub(super) fn administer(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        request: AdminRequest,
    ) -> Result<(), Refusal> {
        let tenants = &self.catalog.tenants;
        let tenant = tenants.get(namespace).ok_or_else(namespace_deleted)?;
        let user = |name: &str| AdminReply::User(tenant.users.get(name).map(|it| it.user.clone()));
        let tenancy = match request {
            AdminRequest::CreateNamespace(it) => Tenancy::CreateNamespace(it),
            AdminRequest::UpdateNamespace(it) => Tenancy::UpdateNamespace(it),
            AdminRequest::DeleteNamespace => Tenancy::DeleteNamespace,
            AdminRequest::CreateUser(user) => Tenancy::CreateUser(user),
            AdminRequest::UpdateUser { name, role, rules, secret } => {
                Tenancy::UpdateUser { name, role, rules, secret }
            }
            AdminRequest::DeleteUser(name) => Tenancy::DeleteUser(name),

            AdminRequest::Identify(claim) => {
                return self.tell(requester, AdminReply::Identity(self.identify_claim(&claim)));
            }
            AdminRequest::Namespaces => {
                let all = tenants.all().map(|it| it.definition.clone()).collect();
                return self.tell(requester, AdminReply::Namespaces(all));
            }
            AdminRequest::Namespace => {
                return self
                    .tell(requester, AdminReply::Namespaces(vec![tenant.definition.clone()]));
            }
            AdminRequest::Users(page) => {
                let from = page.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
                let rest = tenant.users.range::<str, _>((from, Bound::Unbounded));
                let some = rest.take(page.limit + 1).map(|(_, it)| User::clone(&it.user));
                return self.tell(requester, AdminReply::Users(page.of(some, |it| &it.name)));
            }
            AdminRequest::User(name) => return self.tell(requester, user(&name)),
            AdminRequest::OwnerOf(queue) => {
                let owner = tenant.owners.of_queue(&queue);
                return self.tell(requester, owner.map_or(AdminReply::User(None), |it| user(it)));
            }
            AdminRequest::Destinations(kind, page) => {
                let rest = self.catalog.list_after((namespace, kind), page.after.as_deref());
                let mut ids = rest.filter(|it| !it.is_reply_queue()).map(|entry| entry.id);
                let (shown, has_more) =
                    (ids.by_ref().take(page.limit).collect(), ids.next().is_some());
                drop(ids);
                self.survey(requester, shown, Showing::Page { has_more });
                return Ok(());
            }
            AdminRequest::Backup(step) => {
                self.back_up(requester, step);
                return Ok(());
            }
            AdminRequest::Publish { message, user } => {
                return self.publish_for(requester, (namespace, user), message);
            }
            AdminRequest::Retained(Some(filter), _) | AdminRequest::ClearRetained(Some(filter))
                if has_inner_any(&filter) =>
            {
                let reason = format!("in {filter:?}, `#` must be the last level");
                return Err(Refusal::new(RefusalKind::Invalid, reason));
            }
            AdminRequest::Explain { user: Some(user), .. }
                if tenants.member(namespace, &user).is_none() =>
            {
                return Err(Refusal::new(RefusalKind::NotFound, format!("no user {user:?}")));
            }
            request => {
                self.inspect_all(requester, namespace, request);
                return Ok(());
            }
        };
        let proposal = Proposal { namespace, user: None, action: Action::Tenancy(tenancy.into()) };
        let done = Work::Reply(requester, Ok(Reply::Admin(AdminReply::Done.into())));
        self.start_call(done, WRITER, Call::Propose(proposal));
        Ok(())
    }

    fn tell(&mut self, requester: Requester, reply: AdminReply) -> Result<(), Refusal> {
        self.reply(requester, Ok(Reply::Admin(reply.into())));
        Ok(())
    }

    /// Publishes for an administrator, who is bound by nothing but owners.
    fn publish_for(
        &mut self,
        requester: Requester,
        (namespace, user): (NamespaceId, Option<String>),
        message: OwnedMessage,
    ) -> Result<(), Refusal> {
        let view = message.view();
        let (relayed, tenants) =
            (self.relayed_topics(namespace, &view, &[]), &self.catalog.tenants);
        let member = user.as_ref().and_then(|name| tenants.member(namespace, name));
        let judge = member.map_or(tenants.judge_by_owners(namespace), |it| {
            tenants.judge(namespace, &it.rights, || None)
        });
        if let Some(topic) = judge.forbidden([view.topic], &relayed).filter(|_| user.is_some()) {
            return Err(judge.publish_denial(topic));
        }
        if self.router.route(&self.catalog, namespace, view.topic).passage == Passage::Internal {
            let reason = format!("no client may publish to {:?}", view.topic);
            return Err(Refusal::new(RefusalKind::Denied, reason));
        }
        if self.books[namespace].messages.is_asking {
            return Err(Refusal::new(RefusalKind::Busy, "the namespace is at its publish rate"));
        }
        if self.is_short_of_space() && self.may_store(namespace, &view) {
            let reason = "the broker is low on disk space; try again when some is free";
            return Err(Refusal::new(RefusalKind::Busy, reason));
        }
        self.spend(namespace, 1, view.size());
        let publication = Publication { message, copies: Vec::new() };
        let task = self.start(Work::Published(requester, Outcome::Unroutable));
        let slot = LaneSlot::of(LaneId(self.me.0), self.config.shards);
        self.take_on((slot, task), namespace, publication, Errand::Commit);
        Ok(())
    }
}

fn has_inner_any(filter: &Filter) -> bool {
    filter.levels().skip_while(|&level| level != Level::Any).count() > 1
}
