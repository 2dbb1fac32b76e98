//! Mosquitto's password and ACL files, as the users of one namespace.

mod acl;
mod passwords;
mod rights;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use trifurca_model::{ANONYMOUS_USER, Role, Rules};

pub use self::acl::Acl;
pub use self::passwords::Passwords;
use super::users::{self, Credential};
use super::{Problems, Translation};
use crate::api::definitions::NamespaceDefinitions;

/// With no passwords, the ACL's users log in by certificate. With no ACL, they may use any topic.
pub fn translate(passwords: Option<Passwords>, acl: Option<Acl>, namespace: &str) -> Translation {
    let named = || acl.iter().flat_map(|acl| acl.users.keys());
    let (credentials, mut problems): (BTreeMap<_, _>, _) = match passwords {
        Some(Passwords { hashes, mut problems }) => {
            for name in named().filter(|name| !hashes.contains_key(*name)) {
                problems
                    .skip(format_args!("user {name:?}"), "it has rules, but no usable password");
            }
            (hashes.into_iter().map(|(name, it)| (name, Credential::Hash(it))).collect(), problems)
        }
        None => {
            let by_certificate = |name: &String| (name.clone(), Credential::Certificate);
            (named().map(by_certificate).collect(), Problems::default())
        }
    };

    let mut users = Vec::new();
    let mut add = |name: Option<&str>, credential, problems: &mut Problems| {
        let user = name.map_or(Ok(()), users::check_name).and_then(|()| {
            let rules = match &acl {
                Some(acl) => rights::rules(acl, name, problems)?,
                None => every_topic(),
            };
            users::define(name.unwrap_or(ANONYMOUS_USER), Role::Client, rules, credential)
        });
        match user {
            Ok(user) => users.push(user),
            Err(why) => {
                problems.skip(format_args!("user {:?}", name.unwrap_or(ANONYMOUS_USER)), why)
            }
        }
    };
    for (name, credential) in credentials {
        add(Some(&name), credential, &mut problems);
    }
    // Even with no rules: where there is no such user, anonymous clients may do anything.
    if acl.is_some() {
        add(None, Credential::Certificate, &mut problems);
    }
    problems.dedup();
    let namespace = NamespaceDefinitions { name: namespace.into(), users, ..Default::default() };
    Translation { namespaces: vec![namespace], problems, is_foreign: true }
}

fn every_topic() -> Rules {
    let subscribe = vec!["#".into(), "$SYS/#".into()];
    Rules { publish: vec!["#".into()], subscribe, ..Rules::default() }
}
