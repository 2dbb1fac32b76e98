//! Fits a translation to what the broker has already, and sends it.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use trifurca_model::{ANONYMOUS_USER, DEFAULT_NAMESPACE, Role};
use ureq::http::Method;

use super::{Problems, Translation};
use crate::api::definitions::{Applied, Definitions, NamespaceDefinitions};
use crate::api::json::{NewUser, Session};
use crate::cli::{Client, Exit};

/// The broker syncs each definition, and may have to hash a password for it.
const TIME_PER_DEFINITION: Duration = Duration::from_millis(200);

pub fn submit(client: &Client, translation: Translation, replaces_users: bool) -> Result<Applied> {
    let Translation { mut namespaces, mut problems, is_foreign } = translation;
    // Only the broker's own route can create a namespace.
    let may_create = client.session.role.is_broker_wide() && client.session.confined_to.is_none();
    let path = if may_create { "definitions".into() } else { client.within("definitions") };
    let present: Definitions = client.call(Method::GET, &path)?;

    for namespace in &mut namespaces {
        let old = present.namespaces.iter().find(|it| it.name == namespace.name);
        let users = old.iter().flat_map(|old| &old.users).map(|user| &*user.name).collect();
        if is_foreign {
            keep_quotas(namespace, old);
            keep_users(namespace, &users, &client.session, replaces_users, &mut problems);
        } else {
            note_missing_passwords(namespace, &users, &mut problems);
        }
    }
    if client.session.is_open {
        check_first_user(&namespaces)?;
    }

    let count: usize = namespaces.iter().flat_map(super::report::counts).map(|it| it.1).sum();
    let time = TIME_PER_DEFINITION.saturating_mul(count.try_into().unwrap_or(u32::MAX));
    let definitions = Definitions::new(namespaces);
    let mut applied: Applied = client.send_patiently(time, Method::POST, &path, &definitions)?;
    applied.problems.splice(..0, problems.0);
    Ok(applied)
}

/// Another broker's limit on connections must not lift the other quotas.
fn keep_quotas(namespace: &mut NamespaceDefinitions, old: Option<&NamespaceDefinitions>) {
    if let (Some(new), Some(old)) = (&mut namespace.quotas, old.and_then(|old| old.quotas)) {
        (new.storage_bytes, new.publish_rate) = (old.storage_bytes, old.publish_rate);
    }
}

fn keep_users(
    namespace: &mut NamespaceDefinitions,
    present: &HashSet<&str>,
    session: &Session,
    replaces: bool,
    problems: &mut Problems,
) {
    let NamespaceDefinitions { name, users, .. } = namespace;
    users.retain(|user| {
        let why = if session.namespace == *name && session.user.as_ref() == Some(&user.name) {
            "it would replace the user who is importing"
        } else if !replaces && present.contains(&*user.name) {
            "the broker has a user of that name, whom --replace-users would replace"
        } else {
            return true;
        };
        problems.skip(describe(user, name), why);
        false
    });
}

fn note_missing_passwords(
    namespace: &NamespaceDefinitions,
    present: &HashSet<&str>,
    problems: &mut Problems,
) {
    let is_new = |user: &&NewUser| !present.contains(&*user.name);
    let needs_one = |user: &&NewUser| user.name != ANONYMOUS_USER;
    for user in namespace.users.iter().filter(is_new).filter(needs_one) {
        if !has_password(user) {
            let advice = "an export has no passwords; `trifurca user password` sets one";
            problems.add(describe(user, &namespace.name), advice);
        }
    }
}

/// The first user closes an open broker, so it must be one who can log in and go on from there.
fn check_first_user(namespaces: &[NamespaceDefinitions]) -> Result<()> {
    let can_be_first = |user: &NewUser| user.role == Some(Role::BrokerAdmin) && has_password(user);
    let default = namespaces.iter().filter(|it| it.name == DEFAULT_NAMESPACE);
    if namespaces.iter().all(|it| it.users.is_empty())
        || default.flat_map(|it| &it.users).any(can_be_first)
    {
        return Ok(());
    }
    Err(Exit::Conflict.error(
        "the broker has no user yet, and this has no broker-admin with a password to be the first; \
         run `trifurca user create admin --role broker-admin`, then import with `--user admin`",
    ))
}

fn has_password(user: &NewUser) -> bool {
    user.password.is_some() || user.password_hash.is_some()
}

fn describe(user: &NewUser, namespace: &str) -> String {
    format!("user {:?} in namespace {namespace:?}", user.name)
}
