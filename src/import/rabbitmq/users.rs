//! RabbitMQ's users, who are global there, and here belong to each namespace that they may enter.

use std::collections::{BTreeMap, HashSet};

use trifurca_logins::{RabbitHash, check_secret, rabbitmq_secret};
use trifurca_model::{Role, Rules};

use super::document::User;
use super::permissions;
use super::vhost::Vhost;
use crate::api::definitions::NamespaceDefinitions;
use crate::api::json::{Hidden, NewUser};
use crate::import::Problems;
use crate::import::users::{self, Credential};

const ALGORITHMS: [(&str, RabbitHash); 3] = [
    ("rabbit_password_hashing_sha256", RabbitHash::Sha256),
    ("rabbit_password_hashing_sha512", RabbitHash::Sha512),
    ("rabbit_password_hashing_md5", RabbitHash::Md5),
];

pub struct Users<'a> {
    /// `None` for one who is left out, or is a broker-admin and so needs no place in a namespace.
    by_name: BTreeMap<&'a str, Option<(Role, Credential)>>,
    broker_admins: Vec<NewUser>,
}

impl<'a> Users<'a> {
    /// Unless the import `is_whole`, an administrator is one of its namespace alone.
    pub fn new(
        all: &'a [User],
        vhosts: &[(String, Vhost)],
        is_whole: bool,
        problems: &mut Problems,
    ) -> Self {
        let permissions = vhosts.iter().flat_map(|(_, vhost)| &vhost.permissions);
        let permitted: HashSet<_> = permissions.map(|it| &it.user).collect();
        let mut users = Self { by_name: BTreeMap::new(), broker_admins: Vec::new() };
        for user in all {
            let (what, role) = (format!("user {:?}", user.name), role(user, is_whole));
            let placed = if role == Role::BrokerAdmin || permitted.contains(&user.name) {
                users.add(user, role).inspect(|_| note_losses(user, role, &what, problems))
            } else if is_whole {
                Err("it has permissions in no vhost that is imported".into())
            } else {
                continue;
            };
            let placed = placed.inspect_err(|why| problems.skip(what, why));
            users.by_name.insert(&user.name, placed.ok().flatten());
        }
        users
    }

    fn add(&mut self, user: &User, role: Role) -> Result<Option<(Role, Credential)>, String> {
        users::check_name(&user.name)?;
        if user.name == "guest" {
            return Err("RabbitMQ lets it in from its own host alone, and no rule can".into());
        }
        let credential = credential(user)?;
        if role != Role::BrokerAdmin {
            return Ok(Some((role, credential)));
        }
        self.broker_admins.push(users::define(&user.name, role, Rules::default(), credential)?);
        Ok(None)
    }

    /// Those who have permissions in a virtual host, which has become `namespace`.
    pub fn of(
        &self,
        vhost: &Vhost,
        namespace: &NamespaceDefinitions,
        problems: &mut Problems,
    ) -> Vec<NewUser> {
        let mut defined = Vec::new();
        for permission in &vhost.permissions {
            let what = vhost.item("user", &permission.user);
            let Some(user) = self.by_name.get(&*permission.user) else {
                problems.skip(what, "the file has its permissions, but not the user");
                continue;
            };
            let Some((role, credential)) = user.clone() else { continue };
            let rules = match role.is_admin() {
                true => Rules::default(),
                false => permissions::rules(permission, vhost, namespace, problems),
            };
            match users::define(&permission.user, role, rules, credential) {
                Ok(user) => defined.push(user),
                Err(why) => problems.skip(what, why),
            }
        }
        defined
    }

    pub fn into_broker_admins(self) -> Vec<NewUser> {
        self.broker_admins
    }
}

fn role(user: &User, is_whole: bool) -> Role {
    let has = |tag| user.tags.iter().any(|it| it == tag);
    match (has("administrator"), has("monitoring")) {
        (true, _) if is_whole => Role::BrokerAdmin,
        (true, _) => Role::Admin,
        (false, true) => Role::Monitor,
        (false, false) => Role::Client,
    }
}

fn credential(user: &User) -> Result<Credential, String> {
    let is_given = |it: &&Hidden| !it.0.is_empty();
    let Some(hash) = user.password_hash.as_ref().filter(is_given) else {
        let password = user.password.as_ref().filter(is_given).cloned();
        return Ok(password.map_or(Credential::Certificate, Credential::Password));
    };
    // Old files name no algorithm, but the length of the hash tells.
    let is_named = |name| user.hashing_algorithm.as_deref().is_none_or(|it| it == name);
    let secrets = ALGORITHMS.iter().filter(|it| is_named(it.0));
    let mut secrets = secrets.map(|it| rabbitmq_secret(it.1, &hash.0));
    let secret = secrets.find(|secret| check_secret(secret).is_ok());
    let secret = secret.ok_or("its password hash is not one of SHA-256, SHA-512 or MD5")?;
    Ok(Credential::Hash(Hidden(secret.0)))
}

fn note_losses(user: &User, role: Role, what: &str, problems: &mut Problems) {
    let is_kept = |tag: &str| match tag {
        "administrator" | "monitoring" => true,
        "management" => role != Role::Client,
        "policymaker" => role.is_admin(),
        _ => false,
    };
    for tag in user.tags.iter().filter(|tag| !is_kept(tag)) {
        problems
            .add(what, format_args!("no role matches the tag {tag:?}, so it has the role {role}"));
    }
    for limit in user.limits.keys() {
        problems.add(what, format_args!("the limit {limit:?} has no effect"));
    }
}
