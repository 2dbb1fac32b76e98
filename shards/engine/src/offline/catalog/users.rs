//! Seeing to it that no lost record lets anybody in.
//!
//! The lost record may have made the first user, deleted one, or changed a password. So the broker
//! asks for logins unless it is known never to have had a user, and a user keeps its rights only
//! if they are stated after the last hole that could have changed them.

use std::collections::BTreeMap;

use trifurca_model::{ANONYMOUS_USER, NamespaceId, Role, Rules, User};

use super::Salvage;
use super::history::{Event, last_doubt_of_users};
use crate::catalog::Change;
use crate::offline::lane::Lane;
use crate::offline::report::{Consequence, Report, Subject};
use crate::offline::{Options, subject};

/// The broker-admin that a repair makes if it leaves no other.
pub const ADMIN: &str = "repair-admin";

/// Keeps from other users what the locked ones have owned.
const OWNER: &str = "repair-owner";

impl Salvage {
    pub(super) fn guard_users(&mut self, lanes: &[Lane], options: &Options, report: &mut Report) {
        if !self.holes().any(|hole| hole.may_be_of_users()) {
            return;
        }
        let clients = lanes.iter().flat_map(|lane| lane.contents.residents.clients.values());
        let logins =
            Vec::from_iter(clients.filter_map(|it| Some((it.namespace, it.user.clone()?))));
        let (doubt, found) = (last_doubt_of_users(&self.events), &mut report.consequences);
        let has_had_users = self.catalog.tenants.is_secured() || !logins.is_empty();
        if options.never_had_users && has_had_users {
            report.obstacles.push("intact records show that the broker has had users".into());
        } else if !has_had_users {
            let mut certain = self.events[doubt.map_or(0, |at| at + 1)..].iter();
            if options.never_had_users
                || certain.any(|it| matches!(it, Event::Change(Change::Past { .. })))
            {
                return;
            }
            found.push(Consequence::Secured);
        }
        found.push(Consequence::UsersUncertain);
        if let Some(doubt) = doubt.filter(|_| !options.keep_users) {
            self.lock_users_before(doubt, found);
        }
        for (namespace, name) in logins {
            let tenants = &self.catalog.tenants;
            if tenants.get(namespace).is_some()
                && tenants.member_or_guest(namespace, &name).is_none()
            {
                found.push(Consequence::UserAdopted {
                    of: self.put_user(namespace, powerless(&name)),
                });
            }
        }
        if self.catalog.tenants.member(NamespaceId::DEFAULT, ANONYMOUS_USER).is_none() {
            self.put_user(NamespaceId::DEFAULT, powerless(ANONYMOUS_USER));
            found.push(Consequence::AnonymousDenied);
        }
        let mut members = self.catalog.tenants.all().flat_map(|tenant| tenant.users.values());
        let has_admin = members.any(|it| it.user.role == Role::BrokerAdmin);
        drop(members);
        if !has_admin {
            let (role, secret) = (Role::BrokerAdmin, options.admin_secret.clone());
            self.put_user(NamespaceId::DEFAULT, User { role, secret, ..powerless(ADMIN) });
            found.push(Consequence::AdminCreated { name: ADMIN });
        }
    }

    fn lock_users_before(&mut self, doubt: usize, found: &mut Vec<Consequence>) {
        let users = self.users.iter().filter_map(|((namespace, name), &at)| {
            Some((
                at < doubt,
                *namespace,
                self.catalog.tenants.member(*namespace, name)?.user.clone(),
            ))
        });
        let (stale, trusted): (Vec<_>, Vec<_>) = users.partition(|&(is_stale, ..)| is_stale);
        let mut owned = BTreeMap::<NamespaceId, Rules>::new();
        for (_, namespace, user) in stale {
            let all = owned.entry(namespace).or_default();
            all.owns_topics.extend_from_slice(&user.rules.owns_topics);
            all.owns_queues.extend_from_slice(&user.rules.owns_queues);
            let of = self.put_user(namespace, powerless(&user.name));
            found.push(Consequence::UserLocked {
                of,
                role: user.role,
                rules: user.rules.clone().into(),
            });
        }
        // One of these may own what a stale one did, and has just lost it with that one.
        for (_, namespace, user) in trusted {
            self.catalog.apply(Change::User(namespace, user));
        }
        for (namespace, mut rules) in owned {
            let tenant = self.catalog.tenants.get(namespace).expect("it has users");
            let is_free = |claim: Rules| tenant.owners.conflict(OWNER, &claim).is_none();
            rules
                .owns_topics
                .retain(|it| is_free(Rules { owns_topics: vec![it.clone()], ..Rules::default() }));
            rules
                .owns_queues
                .retain(|it| is_free(Rules { owns_queues: vec![it.clone()], ..Rules::default() }));
            if rules != Rules::default() {
                if let Some(earlier) = tenant.users.get(OWNER) {
                    rules.owns_topics.extend_from_slice(&earlier.user.rules.owns_topics);
                    rules.owns_queues.extend_from_slice(&earlier.user.rules.owns_queues);
                }
                let of = self.put_user(namespace, User { rules, ..powerless(OWNER) });
                found.push(Consequence::OwnerCreated { of });
            }
        }
    }

    fn put_user(&mut self, namespace: NamespaceId, user: User) -> Subject {
        let of = subject(&self.catalog, namespace, "user", &user.name);
        self.catalog.apply(Change::User(namespace, user.into()));
        of
    }
}

/// It has no password, and a certificate in its name allows nothing.
fn powerless(name: &str) -> User {
    User { name: name.into(), ..User::default() }
}
